"""Which examples share a prompt."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from random import Random
from typing import NamedTuple

import numpy as np

from iclbench.retrieval.search import Index, duplicate_key

from .verdicts import Pairs

GROUP = 24  # examples that are checked together. A longer list is cut into groups, so time grows only linearly.
HAND = 4  # examples of one class that stay together in a group
FEWEST_SHOWN = 6  # examples before the one that is asked about, if there are so many


class Fold(NamedTuple):
    """Rows that are asked about, one at a time, after the same other rows. A prompt's prefix is so computed once."""

    asked: list[int]
    shown: list[int]


@dataclass(frozen=True)
class Rows:
    """The audited examples, and then the trusted ones. A row is a place in this list."""

    inputs: list[str]
    answers: list[str]
    audited: int  # how many
    labelled: bool

    @classmethod
    def of(cls, examples: Pairs, trusted: Pairs, labelled: bool) -> Rows:
        """A trusted copy of an example is left out: the examples may have been drawn from those rows."""
        audited = {duplicate_key(text) for text, _ in examples}
        pairs = [*examples, *(pair for pair in trusted if duplicate_key(pair[0]) not in audited)]
        return cls([text for text, _ in pairs], [answer for _, answer in pairs], len(examples), labelled)

    def pairs(self, rows: Sequence[int]) -> Pairs:
        return [(self.inputs[row], self.answers[row]) for row in rows]

    def by_answer(self, rows: Sequence[int]) -> dict[str, list[int]]:
        members: dict[str, list[int]] = {}
        for row in rows:
            members.setdefault(self.answers[row], []).append(row)
        return members

    @cached_property
    def classes(self) -> dict[str, list[int]]:
        return self.by_answer(range(len(self.answers)))

    @cached_property
    def is_checkable(self) -> list[bool]:
        """By row. Nothing shows what a label means if no other row has it, or if it is the only label."""
        if not self.labelled:
            return [True] * len(self.answers)
        return [len(self.classes) > 1 and len(self.classes[answer]) > 1 for answer in self.answers]

    @cached_property
    def index(self) -> Index:
        return Index(self.inputs)

    def groups(self) -> list[list[int]]:
        """Each audited example is in one group. A group also gets the trusted rows that bear on its examples."""
        groups = self._dealt_out()
        trusted = range(self.audited, len(self.inputs))
        if not trusted:
            return groups
        by_answer = self.by_answer(trusted)
        for group in groups:
            for row in list(group):
                similarity = self.index.scores(self.inputs[row])
                similarity[group] = -np.inf  # so that each example brings another row
                nearest = self.audited + int(similarity[self.audited :].argmax())
                if nearest not in group:
                    group.append(nearest)
            if self.labelled:
                for answer, members in self.by_answer(group).items():
                    company = [row for row in by_answer.get(answer, [])[:2] if row not in members]
                    group += company[: max(2 - len(members), 0)]
        return groups

    def folds(self, group: Sequence[int], seed: int) -> list[Fold]:
        """As few as leave enough examples to show, with each class spread evenly over them."""
        count = 2
        while len(group) - ceil(len(group) / count) < min(FEWEST_SHOWN, len(group) - 1):
            count += 1
        random = Random(seed)
        order = random.sample(group, len(group))
        dealt = sorted(order, key=lambda row: self.answers[row]) if self.labelled else order
        folds = []
        for number in range(count):
            asked = dealt[number::count]
            others = [row for row in order if row not in asked]
            folds.append(Fold(asked, others))
        return folds

    def _dealt_out(self) -> list[list[int]]:
        """A class is dealt out in hands of 2 to 4, so that every example has company."""
        hands = [[row] for row in range(self.audited)]
        if self.labelled:
            hands = []
            for members in self.by_answer(range(self.audited)).values():
                hands += [hand.tolist() for hand in np.array_split(members, ceil(len(members) / HAND))]
        groups: list[list[int]] = [[] for _ in range(ceil(self.audited / GROUP))]
        for number, hand in enumerate(hands):
            groups[number % len(groups)] += hand
        return [sorted(group) for group in groups]
