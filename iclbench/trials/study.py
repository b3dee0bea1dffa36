"""One model on one task: the object that benchmarks and notebooks work with."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from ..errors import NotApplicable
from ..models.model import Model
from ..models.requests import HeadMask
from ..stats.intervals import Estimate, proportion
from .asking import Asker
from .design import Design
from .episode import Episode, Trial, sweep
from .record import MISSING, Record
from .settings import Settings
from .task import Task

Assumption = Callable[[pd.DataFrame], pd.Series]  # from trials to what each is taken to have answered


@dataclass(frozen=True)
class Study:
    model: Model
    task: Task
    settings: Settings
    judge: Model | None = None
    peers: Sequence[Task] = ()  # all the run's tasks
    records: dict[Any, Record] = field(default_factory=dict)  # every trial answered so far
    assumption: Assumption | None = None  # stands in for missing answers
    label: str | None = None  # marks the records of a study that departs from the run's method
    planning: bool = False  # results are placeholders

    @cached_property
    def design(self) -> Design:
        return Design(self.task, self.settings)

    @cached_property
    def asker(self) -> Asker:
        return Asker(self.model, self.task, self.settings, self.judge)

    def on(self, task: Task) -> "Study":
        return replace(self, task=task)

    def answer(self, trials: Iterable[Trial], masks: Sequence[HeadMask | None] = (None,)) -> pd.DataFrame:
        """A row for each trial under each mask, with the fields of `Record`, and `condition` and `episode`."""
        return self.answer_each([(trial, mask) for trial in trials for mask in masks])

    def answer_each(self, work: Sequence[tuple[Trial, HeadMask | None]]) -> pd.DataFrame:
        records = self.asker.ask(work)
        for record in records if self.label else ():
            record.intervention = " + ".join(filter(None, [self.label, record.intervention]))
        self.records.update((record.key, record) for record in records)
        table = frame(records)
        if self.assumption:
            missing = table.status.isin(MISSING)
            table["prediction"] = table.prediction.astype(object).mask(missing, self.assumption(table))
            table["correct"] = table.correct.mask(missing, table.prediction == table.answer).astype(bool)
        return table

    def sweep(self, shots: int | None = None, warned: bool = False) -> pd.DataFrame:
        """Every episode, clean and corrupted at each position."""
        return self.answer(sweep(self.episodes(shots, warned), warned))

    def clean(self, shots: int | None = None) -> pd.DataFrame:
        """The clean trials alone."""
        return self.answer(map(Trial, self.episodes(shots)))

    def episodes(self, shots: int | None = None, warned: bool = False) -> list[Episode]:
        return self.design.episodes(shots, side=warned or shots not in (None, 0, self.design.shots[0]))

    def chance(self) -> float:
        """The best constant guess: a random candidate, always one answer, or always one rule."""
        episodes = self.episodes()
        guesses = [pd.Series([1 / len(episode.candidates) for episode in episodes]).mean()]
        guesses.append(pd.Series([episode.answer for episode in episodes]).value_counts(normalize=True).max())
        by_rule = pd.DataFrame([{rule: text == e.answer for rule, text in e.by_rule.items()} for e in episodes])
        return float(max([*guesses, *(by_rule.eq(True).mean())]))

    def require_competence(self) -> None:
        if reason := self.incompetence():
            raise NotApplicable(reason)

    def incompetence(self) -> str | None:
        """Why nothing can be said about corruption: the model doesn't do the task even when the prompt is clean."""
        trials = self.sweep()
        clean, chance = accuracy(trials[trials.condition == "clean"]), self.chance()
        if self.planning or (clean.low is not None and clean.low > chance):
            return None
        return f"Clean accuracy {clean} does not exceed chance, {chance:.2f}."


def frame(records: Iterable[Record]) -> pd.DataFrame:
    table = pd.DataFrame([vars(record) for record in records], columns=list(Record.model_fields))
    table["position"] = table.position.astype("Int64")
    table["condition"] = table.position.isna().map({True: "clean", False: "corrupted"})
    table["condition"] = table.condition.mask(table.control.astype(bool), "control")
    table["episode"] = table.query_id.astype(str) + "#" + table.rollout.astype(str)
    return table


def accuracy(trials: pd.DataFrame) -> Estimate:
    return proportion(trials.correct, trials.query_id)


def against_clean(trials: pd.DataFrame, condition: str = "corrupted") -> pd.DataFrame:
    """The trials of one condition, with `clean` (was their episode right when clean?) and `drop` (1, 0 or −1)."""
    clean = trials[trials.condition == "clean"].set_index("episode").correct
    changed = trials[trials.condition == condition].assign(clean=lambda t: t.episode.map(clean).astype(bool))
    return changed.assign(drop=changed.clean.astype(int) - changed.correct.astype(int))
