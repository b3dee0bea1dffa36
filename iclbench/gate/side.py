"""One side of a comparison: a model's main sweep on a task, and the method behind it."""

from dataclasses import dataclass

import pandas as pd

from ..errors import IclError
from ..models.requests import Mode
from ..runs.run import Run
from ..runs.task_facts import TaskFacts, facts_of_run
from .integrity import alteration


@dataclass(frozen=True)
class Side:
    facts: TaskFacts
    trials: pd.DataFrame

    @property
    def mode(self) -> Mode:
        return "choice" if self.trials.logprobs.notna().any() else "generate"


def sweep_of(run: Run, trials: pd.DataFrame, model: str, task: str) -> pd.DataFrame:
    """A stored run's main sweep. Findings add treated trials, other shot counts and held-out queries."""
    facts = run.results.provenance["tasks"][task]
    plain = trials[(trials.model == model) & (trials.task == task) & trials.treatment.isna()]
    plain = plain[(plain.condition == "clean") | plain.position.notna()]
    return plain[(plain.shots == facts["shots"]) & plain.episode.isin(facts["episodes"])]


def stored_sides(run: Run, role: str) -> dict[tuple[str, str], Side]:
    """By model and task. `role` is "baseline" or "candidate"."""
    if not run.results.complete:
        raise IclError(f"The {role} {run.folder} is incomplete. Run its command again to finish it.")
    trials, sides = run.trials, {}
    for task in task_names(run):
        facts = facts_of_run(run, task)
        for model in run.settings.models:
            sweep = sweep_of(run, trials, model, task)
            if not (sweep.condition == "corrupted").any():
                raise IclError(
                    f"The {role} {run.folder} has no corrupted trials of {model} on {task}. "
                    "Make it again, with the degradation finding."
                )
            if problem := alteration(sweep, facts, run.results):
                raise IclError(
                    f"The {role} {run.folder} has been altered: for {model} on {task}, {problem}. "
                    "Restore it, or make it again."
                )
            sides[model, task] = Side(facts, _without_repeats(sweep) if facts.is_sample else sweep)
    return sides


def task_names(run: Run) -> list[str]:
    return list(run.results.provenance.get("tasks", ()))


def _without_repeats(sweep: pd.DataFrame) -> pd.DataFrame:
    """Format 1 drew a user's rows with replacement, and so asked some prompts many times."""
    clean = sweep[sweep.condition == "clean"].sort_values("rollout", kind="stable")
    return sweep[sweep.episode.isin(clean.drop_duplicates(["query_id", "prompt"]).episode)]
