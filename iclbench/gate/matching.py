"""Checks that a baseline and a candidate asked the same questions, and pairs their models and tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from ..errors import IclError
from ..runs.gate_results import Comparison
from ..runs.run import Run
from ..trials.episode import sweep
from ..trials.sample import Sample
from ..trials.settings import Settings
from ..trials.study import Study
from .compare import compare, gated

_METHOD = ("mode",)
_GENERATION = ("judge", "max_tokens", "reasoning", "thinking")
_DRAWING = ("seed", "sampling", "queries", "task_queries", "rollouts", "shots", "examples")


def pair_names(kind: str, baseline: Sequence[str], candidate: Sequence[str]) -> dict[str, str]:
    """Candidate's name → baseline's. One against one pairs whatever the names."""
    if len(baseline) == len(candidate) == 1:
        return {candidate[0]: baseline[0]}
    if set(baseline) != set(candidate) or not baseline:
        raise IclError(
            f"The {kind}s differ. The baseline has {', '.join(baseline) or 'none'}; the candidate has "
            f"{', '.join(candidate) or 'none'}. Run the same ones, or one against one."
        )
    return {name: name for name in candidate}


def sweep_of(run: Run, trials: pd.DataFrame, model: str, task: str) -> pd.DataFrame:
    """A stored run's main sweep. Other findings add trials of other shot counts and of held-out queries."""
    design = run.results.provenance["tasks"][task]
    own = gated(trials, model, task)
    return own[(own.shots == design["shots"]) & own.episode.isin(design["episodes"])]


@dataclass
class _Pairing:
    baseline: Run
    settings: Settings  # the candidate's
    asked: Mapping[str, set[str]]  # the candidate's trial ids on each task

    def __post_init__(self) -> None:
        refuse_incomplete(self.baseline, "baseline")
        before = self.baseline.settings
        self.models = pair_names("model", before.models, self.settings.models)
        self.tasks = pair_names("task", list(self.baseline.results.provenance["tasks"]), list(self.asked))
        self._refuse(self._differences(_METHOD + (_GENERATION if before.mode == "generate" else ())))
        for task, ids in self.asked.items():
            for model in self.models:
                held = self._held(model, task)
                if not (held.condition == "corrupted").any():
                    raise IclError(
                        f"The baseline {self.baseline.folder} has no corrupted trials of {self.models[model]} on "
                        f"{self.tasks[task]}. Make it again, with the degradation finding."
                    )
                if set(held.id) != ids:
                    shared = f"on {task} they share {len(ids & set(held.id))} trials, of {len(held)} and {len(ids)}"
                    self._refuse([*(self._differences(_DRAWING) or ["the task's data differ"]), shared])

    @cached_property
    def _trials(self) -> pd.DataFrame:
        return self.baseline.trials

    def _held(self, model: str, task: str) -> pd.DataFrame:
        return sweep_of(self.baseline, self._trials, self.models[model], self.tasks[task])

    def _differences(self, names: Sequence[str]) -> list[str]:
        values = [(name, getattr(self.baseline.settings, name), getattr(self.settings, name)) for name in names]
        return [f"{name} is {before} there and {now} here" for name, before, now in values if before != now]

    def _refuse(self, differences: list[str]) -> None:
        if differences:
            raise IclError(
                f"The baseline {self.baseline.folder} doesn't match: {'; '.join(differences)}. "
                "Use the baseline's settings and data, or make a new baseline."
            )

    def check(self, model: str, task: str, trials: pd.DataFrame) -> Comparison:
        pairs, by_episode = len(self.models) * len(self.tasks), self.settings.sampling == "episodes"
        return compare(self._held(model, task), trials, self.settings.margin, pairs, by_episode)


class Gate:
    """A run's comparison with its baseline. Whatever can be refused is refused here, before any model loads."""

    def __init__(self, baseline: Run, settings: Settings, samples: Mapping[str, Sample]) -> None:
        asked = {name: {trial.id for trial in sweep(sample.episodes())} for name, sample in samples.items()}
        self._pairing = _Pairing(baseline, settings, asked)

    def prepared(self, study: Study) -> Study:
        """The study as it must be asked to be comparable with the baseline."""
        return study

    def check(self, study: Study) -> Comparison:
        return self._pairing.check(study.model.name, study.task.name, study.sweep())


def refuse_incomplete(run: Run, role: str) -> None:
    if not run.results.complete:
        raise IclError(f"The {role} {run.folder} is incomplete. Run its command again to finish it.")


def compare_runs(baseline: Run, candidate: Run, margin: float | None = None) -> list[Comparison]:
    """The gate on two stored runs. The margin defaults to the baseline's."""
    refuse_incomplete(candidate, "candidate")
    settings = candidate.settings.updated(margin=baseline.settings.margin if margin is None else margin)
    trials, tasks = candidate.trials, candidate.results.provenance["tasks"]
    sweeps = {(model, task): sweep_of(candidate, trials, model, task) for model in settings.models for task in tasks}
    for (model, task), swept in sweeps.items():
        if not (swept.condition == "corrupted").any():
            raise IclError(f"{candidate.folder} has no corrupted trials of {model} on {task}. Include degradation.")
    gate = _Pairing(baseline, settings, {task: set(swept.id) for (_, task), swept in sweeps.items()})
    return [gate.check(model, task, swept) for (model, task), swept in sweeps.items()]
