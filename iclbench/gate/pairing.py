"""Pairs a candidate's models, tasks and episodes with a baseline's, and refuses what doesn't match."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import pandas as pd

from ..data.examples import fold
from ..errors import IclError
from ..models.requests import Mode
from ..runs.gate_results import Comparison, Edit
from ..runs.run import Run
from ..runs.task_facts import TaskFacts, retrieval_differences
from ..trials.settings import Settings
from .advice import advise
from .compare import Terms, compare
from .edits import partners, prompt_edits
from .fitness import unfit
from .looks import GateLook
from .side import Side, stored_sides, task_names

_GENERATION = {"judge", "max_tokens", "reasoning", "thinking"}
_DRAWING = {"seed", "sampling", "queries", "task_queries", "cap_factor", "rollouts", "shots"}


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


class Pairing:
    """Models and tasks go by the candidate's names, and `settings` are the candidate's."""

    def __init__(self, baseline: Run, settings: Settings, tasks: Sequence[str]) -> None:
        self.baseline, self.settings = baseline, settings
        stored = stored_sides(baseline, "baseline")
        self.sides: dict[tuple[str, str], Side] = {}
        for model, their_model in pair_names("model", baseline.settings.models, settings.models).items():
            for task, their_task in pair_names("task", task_names(baseline), tasks).items():
                self.sides[model, task] = stored[their_model, their_task]

    def check_method(self, model: str, task: str, mode: Mode | None, facts: TaskFacts) -> None:
        """Answers that were obtained or read in two ways can't be compared."""
        before = self.sides[model, task]
        if differences := retrieval_differences(before.facts, facts):
            self.refuse(differences)
        if mode not in (None, before.mode):
            raise IclError(
                f"The baseline {self.baseline.folder} answered {task} by {before.mode}, and the candidate by {mode}. "
                f"Use --icl-mode={before.mode}, or make a new baseline with --icl-mode={mode}."
            )
        if before.mode == "choice":
            return
        differences = self._differences(_GENERATION)
        if self.baseline.results.format > 1 and before.facts.scorer != facts.scorer:
            scorers = [scorer or "the default" for scorer in (before.facts.scorer, facts.scorer)]
            differences.append(f"the scorer is {scorers[0]} there and {scorers[1]} here")
        if differences:
            self.refuse(differences)

    def check_fitness(self, model: str, task: str, facts: TaskFacts) -> None:
        before = self.sides[model, task]
        reason = unfit(before.trials, max(before.facts.chance, facts.chance))
        clean_accuracy = before.trials[before.trials.condition == "clean"].correct.mean()
        if not reason and clean_accuracy <= self.settings.margin:
            reason = f"Its clean accuracy, {clean_accuracy:.2f}, is within the margin of zero."
        if reason:
            raise IclError(
                f"The baseline {self.baseline.folder} sets no standard on {task}. {reason} "
                "Make a baseline with a model that does the task, with more queries, or without this task."
            )

    def check_questions(self, model: str, task: str, asked: pd.DataFrame, facts: TaskFacts) -> None:
        """`asked` has the candidate's trials' `id`, `episode` and `answer`. Either side may have stopped early."""
        before = self.sides[model, task]
        wanted = askable(before, facts)
        if wanted.empty:
            raise IclError(
                f"The candidate was trained on every query of {task} that the baseline {self.baseline.folder} asked, "
                "or shows it as an example. Make a baseline with more queries."
            )
        episodes = set(wanted.episode)
        missing = episodes - set(facts.episodes)
        extra = set(facts.episodes) - set(before.facts.episodes)
        wanted, asked = wanted[wanted.episode.isin(asked.episode)], asked[asked.episode.isin(episodes)]
        problem = None
        if missing:
            query = min(missing).rpartition("#")[0]
            problem = f"the candidate lacks {len(missing)} of its {len(episodes)} episodes, such as {query[:60]!r}"
            if facts.fixed_prompt:
                problem += " (a row is set aside when no example shows its label)"
        elif extra or _answers(wanted) != _answers(asked):
            problem = "the queries or their answers differ"
        elif not has_other_prompt(before.facts, facts):
            shared = len(set(wanted.id) & set(asked.id))
            if shared < len(asked):
                problem = f"they share {shared} trials, of {len(wanted)} and {len(asked)}"
            elif None not in (before.facts.available, facts.available) and before.facts.available != facts.available:
                problem = f"there were {before.facts.available} usable rows, and now are {facts.available}"
        if problem:
            self.refuse([*(self.drawing_differences() or ["the task's data differ"]), f"on {task} {problem}"])

    def drawing_differences(self) -> list[str]:
        return self._differences(_DRAWING)

    def refuse(self, differences: list[str]) -> NoReturn:
        raise IclError(
            f"The baseline {self.baseline.folder} doesn't match: {'; '.join(differences)}. "
            "Use the baseline's settings and data, or make a new baseline."
        )

    def episodes(self, model: str, task: str, facts: TaskFacts) -> list[str]:
        """Those that the gate compares, in the order in which it asks them."""
        before = self.sides[model, task]
        wanted = set(askable(before, facts).episode)
        return [episode for episode in before.facts.episodes if episode in wanted]

    def compare(self, model: str, task: str, candidate: Side, look: GateLook) -> Comparison:
        before, facts = self.sides[model, task], candidate.facts
        wanted = askable(before, facts)
        episodes = self.episodes(model, task, facts)[: look.episodes]
        trials_before = wanted[wanted.episode.isin(episodes)]
        trials_now = candidate.trials[candidate.trials.episode.isin(episodes)]
        terms = Terms(self.settings.margin, len(self.sides), edits=prompt_edits(before.facts, facts))
        if facts.is_sample:
            terms = replace(terms, unit="rows", inputs={**before.facts.inputs, **facts.inputs})
        elif self.settings.sampling == "episodes":
            terms = replace(terms, unit="episodes")
        if has_other_prompt(before.facts, facts) and set(trials_before.id) != set(trials_now.id):
            edits = terms.edits or [Edit(what="The examples, or the wrong answers given to them, differ")]
            terms = replace(terms, edits=edits, partners=partners(before.facts, facts))
        comparison = compare(trials_before, trials_now, terms, look)
        comparison.baseline_id = self.baseline.results.id
        comparison.left_out = before.trials.query_id.nunique() - wanted.query_id.nunique()
        available = (facts.available or before.facts.available) if facts.is_sample else None
        share_used, queries = len(wanted) / len(before.trials), before.trials.query_id.nunique()
        comparison.advice = advise(comparison, self.baseline, share_used, queries, available)
        return comparison

    def _differences(self, names: set[str]) -> list[str]:
        before, now = self.baseline.settings.model_dump(include=names), self.settings.model_dump(include=names)
        return [f"{name} is {before[name]} there and {now[name]} here" for name in before if before[name] != now[name]]


def askable(baseline: Side, candidate: TaskFacts) -> pd.DataFrame:
    """The baseline's trials, less the queries whose answers the candidate has been given."""
    trials = baseline.trials
    shown = {fold(example.input) for example in candidate.examples}
    given = set(candidate.trained_on)
    for query in trials.query_id.unique():
        if fold(baseline.facts.inputs.get(query, query)) in shown:
            given.add(query)
    asked = {episode.rpartition("#")[0] for episode in candidate.episodes}
    return trials[~trials.query_id.isin(given - asked)]


def _answers(trials: pd.DataFrame) -> dict[str, str]:
    """By episode. A label takes its spelling from the examples, so an edit may change that."""
    return dict(zip(trials.episode, trials.answer.map(fold), strict=True))


def has_other_prompt(before: TaskFacts, now: TaskFacts) -> bool:
    """Whether trials may pair by test row, and not by content. Format 1 doesn't say what its examples were."""
    if not before.fixed_prompt or not now.fixed_prompt:
        return False
    return not before.examples or before.examples != now.examples or before.prompt_parts != now.prompt_parts
