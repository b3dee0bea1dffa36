"""Trials with several wrong examples: a given number of them, or as many as a noisy pool would bring."""

import re
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from .condition import Condition, Treatment
from .episode import Episode, Trial


def with_wrong_examples(episodes: Sequence[Episode], count: int, seed: int) -> list[Trial]:
    """Each episode with so many wrong examples. Those of a smaller count are among those of a larger one."""
    trials = []
    for number, episode in enumerate(episodes):
        wrong = _in_order_of_corruption(episode, number, seed)[:count]
        trials.append(Trial(episode, Condition(tuple(sorted(wrong)), Treatment(f"{count} wrong"))))
    return trials


def with_noise(episodes: Sequence[Episode], share: float, seed: int) -> list[Trial]:
    """Each episode as it would be if that share of the rows that examples come from were wrong.

    Every episode gets a noisy pool of its own. With one for all, the result would hang on which rows it happened to
    hit, and an interval over queries wouldn't show that. Errors of a smaller share are among those of a larger one.
    """
    trials = []
    for episode in episodes:
        random = Random(repr((seed, "noise", episode.query_id, episode.rollout)))
        wrong = tuple(position for position in range(len(episode.demos)) if random.random() < share)
        any_can_be_wrong = replace(episode, targets=None)
        trials.append(Trial(any_can_be_wrong, Condition(wrong, Treatment(f"noise {share:g}"))))
    return trials


def is_dose(label: str) -> bool:
    """Whether a treatment's label is one of the above. They only name a dose: nothing else is done to the trial."""
    return bool(re.fullmatch(r"\d+ wrong|noise [\d.e-]+", label))


def _in_order_of_corruption(episode: Episode, number: int, seed: int) -> list[int]:
    positions = list(range(len(episode.positions)))
    if episode.demos[0].pool_row is not None:
        # Those of the query's class come first, as the others hardly bear on it. The nearest stands last.
        nearest_first = positions[::-1]
        return sorted(nearest_first, key=lambda position: episode.demos[position].answer != episode.answer)
    # One random order, turned on by a step for each episode, so that all positions are wrong equally often.
    Random(seed).shuffle(positions)
    step = number % len(positions)
    return positions[step:] + positions[:step]
