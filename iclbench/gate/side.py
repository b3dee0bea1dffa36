"""One side of a comparison: a model's main sweep on a task, and the method behind it."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

import pandas as pd

from ..errors import IclError
from ..models.requests import Mode
from ..runs.run import Run
from ..runs.task_facts import TaskFacts, facts_of_run
from .integrity import alteration


@dataclass(frozen=True)
class Side:
    facts: TaskFacts  # its episodes are all that the run might have asked
    trials: pd.DataFrame  # of the first of those episodes

    @property
    def mode(self) -> Mode:
        return "choice" if self.trials.logprobs.notna().any() else "generate"


def sweep_of(run: Run, trials: pd.DataFrame, model: str, task: str) -> pd.DataFrame:
    """A stored run's main sweep. Findings add treated trials, other shot counts and held-out queries."""
    facts = run.results.provenance["tasks"][task]
    plain = trials[(trials.model == model) & (trials.task == task) & trials.treatment.isna()]
    plain = plain[(plain.condition == "clean") | plain.position.notna()]
    return plain[(plain.shots == facts["shots"]) & plain.episode.isin(facts["episodes"])]


def stored_sides(run: Run, role: Literal["baseline", "candidate"]) -> dict[tuple[str, str], Side]:
    """By model and task."""
    if not run.results.complete:
        raise IclError(f"The {role} {run.folder} is incomplete. Run its command again to finish it.")
    stops = _early_stops(run)
    if stops and role == "baseline":
        raise IclError(
            f"The baseline {run.folder} failed its own gate and stopped early, so it holds only a part of its trials. "
            "To make its model the standard, run it in full: give --icl-preset=gate and --icl-compare=none."
        )
    trials, sides = run.trials, {}
    for task in task_names(run):
        facts = facts_of_run(run, task)
        for model in run.settings.models:
            sweep = sweep_of(run, trials, model, task)
            episodes = facts.episodes
            if run.results.format > 1:  # where a checksum shows that no trial was removed
                episodes = _asked_in_full(sweep, facts)[: stops.get((model, task))]
                sweep = sweep[sweep.episode.isin(episodes)]
            if not (sweep.condition == "corrupted").any():
                raise IclError(
                    f"The {role} {run.folder} has no corrupted trials of {model} on {task}. "
                    "Make it again, with the degradation finding."
                )
            if problem := alteration(sweep, facts.model_copy(update={"episodes": episodes}), run.results):
                raise IclError(
                    f"The {role} {run.folder} has been altered: for {model} on {task}, {problem}. "
                    "Restore it, or make it again."
                )
            side = Side(facts, sweep)
            sides[model, task] = _without_repeats(side) if facts.is_sample and run.results.format == 1 else side
    return sides


def task_names(run: Run) -> list[str]:
    return list(run.results.provenance.get("tasks", ()))


def _early_stops(run: Run) -> dict[tuple[str, str], int]:
    """By model and task, the episodes after which the run's own gate stopped. A user's tests may have asked more."""
    stops = {}
    for comparison in run.results.gate:
        if comparison.asked and comparison.stopped_early:
            first = comparison.checks[0]
            stops[first.model, first.task] = comparison.asked.episodes
    return stops


def _asked_in_full(sweep: pd.DataFrame, facts: TaskFacts) -> list[str]:
    """Findings stop once their claims are decided, so each model has its own number of the first episodes."""
    trials_of = sweep.episode.value_counts().to_dict()
    return list(takewhile(lambda episode: trials_of.get(episode, 0) >= 1 + facts.shots, facts.episodes))


def _without_repeats(side: Side) -> Side:
    """Format 1 drew a user's rows with replacement, and so asked some prompts many times."""
    trials = side.trials
    clean = trials[trials.condition == "clean"].sort_values("rollout", kind="stable")
    distinct = set(clean.drop_duplicates(["query_id", "prompt"]).episode)
    episodes = [episode for episode in side.facts.episodes if episode in distinct]
    return Side(side.facts.model_copy(update={"episodes": episodes}), trials[trials.episode.isin(distinct)])
