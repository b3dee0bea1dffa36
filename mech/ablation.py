"""Masking heads: chosen on some queries, measured on others, and set against random masks."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

from iclbench.models.requests import Head, HeadMask, Intervention
from iclbench.trials.episode import Episode, Trial, corruptions, sweep
from iclbench.trials.study import Study

from .heads import KINDS, HeadScores, Kind, head_scores
from .treated import TreatedTrials, answer_together

Masking = Intervention | Sequence[Intervention] | None  # one, one for each position of the wrong example, or none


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
        mask = self.scores.mask(heads, settings.mask_fill)
        name = f"top {_counted(heads, kind)}"
        self.study.mask_names.setdefault(str(mask), name if position is None else f"a position's {name}")
        return mask

    def per_position(self, kind: Kind, count: int) -> list[HeadMask]:
        """As in paper A, each for the wrong example at one position."""
        return [self.top(kind, count, position) for position in range(self.scores.allocation.shape[1])]

    def random(self, kind: Kind, count: int | None = None, draws: int | None = None) -> list[HeadMask]:
        """Controls for the top mask: as many heads from the same layers."""
        return self._like(self.top(kind, count), draws or self.study.settings.random_masks)

    def controls(self, masking: HeadMask | Sequence[HeadMask]) -> list[Masking]:
        """The same for any mask, or for a mask at each position."""
        draws = self.study.settings.random_masks
        if isinstance(masking, HeadMask):
            return [*self._like(masking, draws)]
        return [*zip(*(self._like(mask, draws) for mask in masking), strict=True)]

    def _like(self, mask: HeadMask, draws: int) -> list[HeadMask]:
        settings, heads = self.study.settings, mask.heads
        avoid = {head for kind in KINDS for head in self.scores.top(kind, len(heads))}
        random = Random(repr((settings.seed, heads)))
        masks = []
        for _ in range(draws):
            drawn = matched_by_layer(heads, self.scores.heads, avoid, random)
            masks.append(self.scores.mask(drawn, settings.mask_fill))
            self.study.mask_names.setdefault(str(masks[-1]), _counted(drawn, "random"))
        return masks


def _counted(heads: Sequence[Head], kind: str) -> str:
    return f"{kind} head" if len(heads) == 1 else f"{len(heads)} {kind} heads"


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


def ablate(
    study: Study, ways: Sequence[Masking], clean: bool = True, episodes: Sequence[Episode] | None = None
) -> list[TreatedTrials]:
    """The held-out queries under each way of masking. Without `clean`, only their corrupted trials."""
    episodes = study.sample.held_out() if episodes is None else episodes
    return answer_together(study, [masked_trials(episodes, way, clean) for way in ways])


def masked_trials(episodes: Sequence[Episode], way: Masking, clean: bool = True) -> list[Trial]:
    if way is None or isinstance(way, Intervention):
        return [trial.masked(way) for trial in (sweep(episodes) if clean else corruptions(episodes))]
    trials = [trial.masked(way[trial.condition.wrong[0]]) for trial in corruptions(episodes)]
    if clean:  # a clean trial has no position, so the masks take turns
        trials += [Trial(episode).masked(way[number % len(way)]) for number, episode in enumerate(episodes)]
    return trials


@dataclass(frozen=True)
class Race:
    """A chosen mask against random ones, drawn until one does as well."""

    beaten: int
    rival: Masking  # the one that did, if any

    @property
    def p(self) -> float:
        """Besag and Clifford's sequential p-value: one over the masks tried, the chosen one standing in for a rival."""
        return 1 / (self.beaten + 1)

    def __str__(self) -> str:
        if self.rival is None:
            return f"It beats all {self.beaten} random masks from the same layers."
        return f"Random mask number {self.beaten + 1}, from the same layers, does as well."


def race(masks: Masks, chosen: HeadMask | Sequence[HeadMask], merit: Callable[[Masking, list[Episode]], float]) -> Race:
    """On fresh episodes, because the luck that made the chosen mask worth testing must not count for it again."""
    study = masks.study
    episodes = study.sample.held_out(study.settings.control_queries, fresh=True)
    controls, to_beat = masks.controls(chosen), merit(chosen, episodes)
    for beaten, control in enumerate(controls):
        if merit(control, episodes) >= to_beat - 1e-12 and not study.dry_run:
            return Race(beaten, control)
    return Race(len(controls), None)
