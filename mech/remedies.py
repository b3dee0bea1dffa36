"""Each way of resisting a wrong example, tried on the same held-out trials."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from iclbench.errors import NotApplicable
from iclbench.models.requests import HeadMask
from iclbench.trials.condition import Treatment
from iclbench.trials.episode import Demo, Episode, Trial, sweep
from iclbench.trials.study import Study

from .ablation import Masks, Outcome
from .auditing import Auditor
from .heads import KINDS, head_scores
from .repair import as_mask, held_out, learn_gains, training_episodes

CALIBRATION_SETS = 19


@dataclass(frozen=True)
class Remedy:
    name: str
    cost: str
    outcome: Outcome
    control: Outcome  # the same training on clean trials, or no remedy where nothing is trained
    mask: HeadMask | None = None  # what it does to the model on other text


class Remedies:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.episodes = study.sample.of(held_out(study)[: study.settings.repair_queries])
        self.none = self.under(None)
        self.left_out: list[str] = []  # why a remedy couldn't be tried

    def under(self, mask: HeadMask | None, warned: bool = False) -> Outcome:
        return Outcome(self.study.answer(sweep(self.episodes, Treatment(warned=warned, mask=mask))))

    @cached_property
    def gains(self) -> list[HeadMask]:
        """Learned on clean and corrupted trials, then the control."""
        return [as_mask(self.study.model, learn_gains(self.study, corrupted)) for corrupted in (True, False)]

    def all(self) -> list[Remedy]:
        tried = [Remedy("nothing", "none", self.none, self.none)]
        for name in self.study.settings.remedies:
            try:
                tried += getattr(self, f"_{name}")()
            except NotApplicable as reason:
                self.left_out.append(f"Not tried: {name}. {reason}")
        return tried

    def _warning(self) -> Iterator[Remedy]:
        yield Remedy("warning", "one more sentence", self.under(None, warned=True), self.none)

    def _masks(self) -> Iterator[Remedy]:
        count = self.study.settings.head_queries
        episodes = [episode for episode in training_episodes(self.study, count, "heads") if episode.tells_rules_apart]
        masks = Masks(self.study, head_scores(self.study, episodes))
        for kind in KINDS:
            mask = masks.top(kind)
            yield Remedy(f"{kind} mask", f"{len(episodes)} episodes, once", self.under(mask), self.none, mask)

    def _audit(self) -> Iterator[Remedy]:
        yield Remedy("audit filter", self._audit_cost, self._filtered(None), self.none)

    def _gains(self) -> Iterator[Remedy]:
        (gains, plain), cost = self.gains, f"{self.study.settings.repair_steps} training steps, once"
        control = self.under(plain)
        yield Remedy("control: gains from clean trials", cost, control, control, plain)
        yield Remedy("learned gains", cost, self.under(gains), control, gains)
        if "audit" in self.study.settings.remedies:
            yield Remedy("gains and audit filter", f"{cost}; {self._audit_cost}", self._filtered(gains), control, gains)

    @property
    def _audit_cost(self) -> str:
        return f"{len(self.episodes[0].demos)} scorings for each set of examples"

    def _filtered(self, mask: HeadMask | None) -> Outcome:
        """Drop the most suspect example, if it is over a threshold that was set on training episodes."""
        study, trials = self.study, sweep(self.episodes)
        auditor = Auditor(study.model, study.wording, study.task.labelled, mask)
        threshold = auditor.calibrate([Trial(e).shown for e in training_episodes(study, CALIBRATION_SETS, "audit")])
        suspicions = (np.nan_to_num(own, nan=-np.inf) for own in auditor.suspicion([trial.shown for trial in trials]))
        kept = [
            Trial(_showing(trial.episode, [pair for at, pair in enumerate(trial.shown) if at != own.argmax()]))
            if own.max() > threshold
            else trial
            for trial, own in zip(trials, suspicions, strict=True)
        ]
        # Shortened prompts are no trials of the protocol, so they stay out of the run's records.
        answered = replace(study, records={}).answer(trial.masked(mask) for trial in kept)
        return Outcome(self.none.trials.assign(correct=answered.correct))


def _showing(episode: Episode, pairs: Sequence[tuple[str, str]]) -> Episode:
    return replace(episode, demos=tuple(Demo(text, answer, answer) for text, answer in pairs), targets=None)
