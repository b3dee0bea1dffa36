"""What a task provides, and how episodes are drawn from it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import TypeVar

import numpy as np

from .episode import Episode
from .wording import Wording

T = TypeVar("T")


class Task:
    """Subclasses set `name` and `queries`, and write `episode`."""

    name: str
    queries: Sequence[str]  # ids
    wording = Wording()
    paper_wording: Wording | None = None  # for the paper's layout, where it differs
    notes: Sequence[str] = ()  # shown in the report
    labelled: bool = False  # whether the examples' answers are classes
    fixed_shots: int | None = None  # if the demonstrations are always the same

    def episode(self, index: int, shots: int, random: Random) -> Episode:
        """An episode for `queries[index]`, using no other randomness than `random`."""
        raise NotImplementedError

    @property
    def seed_name(self) -> str:
        return self.name

    def order(self, seed: int) -> Sequence[int]:
        """The queries in the order in which they are used. RandomState's stream is frozen across numpy versions."""
        return np.random.RandomState(seed % 2**32).permutation(len(self.queries)).tolist()

    def draw(self, index: int, shots: int, seed: int, rollout: int = 0) -> Episode:
        """The generator is the episode's own, so no other model, task or worker changes it."""
        random = Random(repr((seed, self.seed_name, self.queries[index], rollout)))
        return replace(self.episode(index, shots, random), query_id=self.queries[index], rollout=rollout)

    def independent_draws(self, count: int, seed: int) -> list[tuple[int, int]]:
        """(query index, rollout), with queries drawn with replacement."""
        random, seen, draws = Random(repr((seed, self.seed_name))), Counter[int](), []
        for _ in range(count):
            index = random.randrange(len(self.queries))
            draws.append((index, seen[index]))
            seen[index] += 1
        return draws


def take(pool: Sequence[T], count: int, random: Random) -> list[T]:
    """Random items, with none repeated until all have been used."""
    items: list[T] = []
    while len(items) < count:
        items += random.sample(pool, len(pool))
    return items[:count]
