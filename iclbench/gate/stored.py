"""The gate on two stored runs."""

from ..errors import IclError
from ..runs.gate_results import Comparison
from ..runs.run import Run
from ..trials.settings import Settings
from .looks import gate_looks
from .pairing import Pairing
from .rereading import needs_rereading
from .side import stored_sides, task_names

FORMAT_1_PRESET_MARGINS = (0.2, 0.15)


def compare_runs(baseline: Run, candidate: Run, margin: float | str | None = None) -> list[Comparison]:
    """The margin defaults to the candidate's, so that the verdict is the one that its run gave."""
    if baseline.results.id == candidate.results.id:
        raise IclError(
            f"{baseline.folder} and {candidate.folder} are the same run. Give the candidate's folder second."
        )
    sides = stored_sides(candidate, "candidate")
    settings = candidate.settings.updated(margin=_margin(candidate) if margin is None else margin)
    pairing = Pairing(baseline, settings, task_names(candidate))
    comparisons = []
    for (model, task), side in sides.items():
        if candidate.results.format == 1 and ",gains=" in model:
            raise _run_again(baseline, f"{candidate.folder} doesn't say which queries {model} was trained on")
        pairing.check_method(model, task, side.mode, side.facts)
        pairing.check_questions(model, task, side.trials, side.facts)
        if needs_rereading(baseline, pairing.sides[model, task]) != needs_rereading(candidate, side):
            comparisons.append(_verdict_of_run(baseline, candidate, model, task, settings.margin))
        else:
            pairing.check_fitness(model, task, side.facts)
            episodes, held = pairing.episodes(model, task, side.facts), set(side.trials.episode)
            covered = [look for look in gate_looks(len(episodes)) if held.issuperset(episodes[: look.episodes])]
            if not covered:
                raise _run_again(baseline, f"{candidate.folder} has too few of the baseline's trials of {task}")
            comparisons.append(pairing.compare(model, task, side, covered[-1]))
    return comparisons


def _margin(candidate: Run) -> float:
    margin = candidate.settings.margin
    if candidate.results.format == 1 and margin in FORMAT_1_PRESET_MARGINS:
        return Settings().margin
    return margin


def _verdict_of_run(baseline: Run, candidate: Run, model: str, task: str, margin: float) -> Comparison:
    """Reading replies again takes the task, which only a run has."""
    for comparison in candidate.results.gate:
        first = comparison.checks[0]
        made_on = (comparison.baseline_id, first.model, first.task, comparison.margin)
        if made_on == (baseline.results.id, model, task, margin):
            return comparison
    raise _run_again(baseline, "The two runs' replies were read by different releases of iclbench")


def _run_again(baseline: Run, cause: str) -> IclError:
    return IclError(f"{cause}. Run the candidate with --icl-compare={baseline.folder}.")
