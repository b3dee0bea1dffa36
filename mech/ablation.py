"""Masking heads: chosen on some queries, measured on others, and set against random masks."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

import numpy as np
import pandas as pd

from iclbench.models.requests import Head, HeadMask
from iclbench.stats.intervals import Estimate, bootstrap, difference, relative
from iclbench.trials.accuracy import accuracy
from iclbench.trials.episode import Trial, sweep
from iclbench.trials.study import Study

from .heads import KINDS, HeadScores, Kind, head_scores, susceptibility_under


def matched_by_layer(
    heads: Sequence[Head], among: Sequence[Head], avoid: Collection[Head], random: Random
) -> list[Head]:
    """As many heads from each layer, and those in `avoid` only where a layer has too few others."""
    chosen: list[Head] = []
    for layer, count in Counter(head.layer for head in heads).items():
        own = [head for head in among if head.layer == layer]
        chosen += sorted(random.sample(own, len(own)), key=lambda head: (head in heads, head in avoid))[:count]
    return chosen


@dataclass(frozen=True)
class Masks:
    """The masks that ablation, synergy, entropy and repair share."""

    study: Study
    given: HeadScores | None = None  # in place of the scores on the usual queries

    @cached_property
    def scores(self) -> HeadScores:
        return self.given or head_scores(self.study)

    def top(self, kind: Kind, count: int | None = None, position: int | None = None) -> HeadMask:
        settings = self.study.settings
        return self.scores.mask(self.scores.top(kind, count or settings.verdict_heads, position), settings.mask_fill)

    def random(self, kind: Kind, count: int | None = None, draws: int | None = None) -> list[HeadMask]:
        settings, heads = self.study.settings, self.top(kind, count).heads
        avoid = {head for either in KINDS for head in self.top(either, count).heads}
        random = Random(repr((settings.seed, kind, len(heads))))
        drawn = [
            matched_by_layer(heads, self.scores.heads, avoid, random) for _ in range(draws or settings.random_masks)
        ]
        return [self.scores.mask(own, settings.mask_fill) for own in drawn]

    def susceptibility(self) -> np.ndarray:
        """[mask, query, head] on held-out queries: with no mask, the vulnerability mask, then its random controls."""
        masks = [None, self.top("vulnerability"), *self.random("vulnerability")]
        return susceptibility_under(self.study, self.study.sample.split()[1], masks)


@dataclass(frozen=True)
class Outcome:
    """The held-out trials under one way of masking, in the same order for every way."""

    trials: pd.DataFrame

    @cached_property
    def corrupted(self) -> pd.DataFrame:
        return self.trials[self.trials.condition == "corrupted"].reset_index(drop=True)

    @property
    def hits(self) -> np.ndarray:
        return self.corrupted.correct.to_numpy(float)

    def accuracy(self, condition: str) -> Estimate:
        return accuracy(self.trials[self.trials.condition == condition])

    def gain(self, over: np.ndarray) -> Estimate:
        return difference(self.hits - over, self.corrupted.query_id)

    def relative_gain(self, over: np.ndarray) -> Estimate:
        return relative(self.hits - over, over, self.corrupted.query_id)

    @cached_property
    def by_position(self) -> np.ndarray:
        """[query, position] accuracy. Its variance over positions is paper A's position bias."""
        return self.corrupted.pivot_table(index="query_id", columns="position", values="correct").to_numpy(float)

    def bias_fall(self, before: "Outcome") -> Estimate:
        def fall(rows: np.ndarray) -> float:
            # With no bias to begin with, none can fall.
            was, now = (outcome.by_position[rows].mean(0).var() for outcome in (before, self))
            return 1 - now / was if was > 1e-12 else 0.0

        return bootstrap(fall, len(self.by_position))


def ablate(study: Study, ways: Sequence[HeadMask | Sequence[HeadMask] | None], clean: bool = True) -> list[Outcome]:
    """The held-out queries under each way of masking: none, one mask, or a mask for each position."""
    trials = sweep(study.sample.split()[1])
    corrupted = [trial for trial in trials if trial.condition.position is not None]
    work: list[list[tuple[Trial, HeadMask | None]]] = []
    for way in ways:
        if way is None or isinstance(way, HeadMask):
            work.append([(trial, way) for trial in (trials if clean else corrupted)])
        else:
            work.append([(trial, way[trial.condition.position or 0]) for trial in corrupted])
            work[-1] += [
                (trial, mask) for trial in trials if clean and trial.condition.position is None for mask in way
            ]
    answered = study.answer(trial.masked(mask) for own in work for trial, mask in own)
    ends = np.cumsum([len(own) for own in work])
    return [Outcome(answered[end - len(own) : end]) for own, end in zip(work, ends, strict=True)]


def rank_p(value: float, controls: Sequence[float]) -> float:
    """The share of masks, the chosen one included, that do at least as well as it does."""
    return (1 + sum(control >= value - 1e-12 for control in controls)) / (1 + len(controls))
