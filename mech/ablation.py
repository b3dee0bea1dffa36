"""Masking heads: chosen on some queries, measured on others, and set against random masks."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

import numpy as np

from iclbench.models.requests import Head, HeadMask
from iclbench.trials.episode import Trial, corruptions, sweep
from iclbench.trials.study import Study

from .heads import KINDS, HeadScores, Kind, head_scores, susceptibility_under
from .treated import TreatedTrials, answer_together

Masking = HeadMask | Sequence[HeadMask] | None  # one mask, a mask for each position of the wrong example, or none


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
        heads = self.scores.top(kind, count or settings.verdict_heads, position)
        return self.scores.mask(heads, settings.mask_fill)

    def random(self, kind: Kind, count: int | None = None, draws: int | None = None) -> list[HeadMask]:
        """Controls for the top mask: as many heads from the same layers."""
        settings, heads = self.study.settings, self.top(kind, count).heads
        avoid = {head for either_kind in KINDS for head in self.top(either_kind, count).heads}
        random = Random(repr((settings.seed, kind, len(heads))))
        masks = []
        for _ in range(draws or settings.random_masks):
            drawn = matched_by_layer(heads, self.scores.heads, avoid, random)
            masks.append(self.scores.mask(drawn, settings.mask_fill))
        return masks

    def susceptibility(self) -> np.ndarray:
        """[mask, query, head] on held-out queries: with no mask, the vulnerability mask, then its random controls."""
        _, held_out = self.study.sample.split()
        masks = [None, self.top("vulnerability"), *self.random("vulnerability")]
        return susceptibility_under(self.study, held_out, masks)


def matched_by_layer(
    heads: Sequence[Head], among: Sequence[Head], avoid: Collection[Head], random: Random
) -> list[Head]:
    """As many heads from each layer, and those in `avoid` only where a layer has too few others."""
    chosen: list[Head] = []
    for layer, count in Counter(head.layer for head in heads).items():
        in_layer = [head for head in among if head.layer == layer]
        shuffled = random.sample(in_layer, len(in_layer))
        chosen += sorted(shuffled, key=lambda head: (head in heads, head in avoid))[:count]
    return chosen


def ablate(study: Study, ways: Sequence[Masking], clean: bool = True) -> list[TreatedTrials]:
    """The held-out queries under each way of masking. Without `clean`, only their corrupted trials."""
    _, held_out = study.sample.split()
    groups = []
    for way in ways:
        if way is None or isinstance(way, HeadMask):
            groups.append([trial.masked(way) for trial in (sweep(held_out) if clean else corruptions(held_out))])
            continue
        trials = [trial.masked(way[trial.condition.wrong[0]]) for trial in corruptions(held_out)]
        if clean:  # a clean trial has no position, so it comes under every mask
            trials += [Trial(episode).masked(mask) for episode in held_out for mask in way]
        groups.append(trials)
    return answer_together(study, groups)


def rank_p(value: float, controls: Sequence[float]) -> float:
    """The share of masks, the chosen one included, that do at least as well as it does."""
    return (1 + sum(control >= value - 1e-12 for control in controls)) / (1 + len(controls))
