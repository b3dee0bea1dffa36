"""Both sides' outcomes on the same episodes, and the tests that the gate makes of them."""

from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..runs.gate_results import Accuracy, Collapse
from ..runs.stored import Interval
from .decision import FEWEST_IN_SLICE, decide_slice
from .looks import GateLook

ACCURACIES: tuple[Accuracy, ...] = ("clean", "corrupted")


@dataclass(frozen=True)
class Hits:
    """One side's outcomes: 1.0 for a right answer and 0.0 for any other."""

    clean: np.ndarray  # [episode]
    by_position: np.ndarray  # [episode, the position of the wrong example]

    @cached_property
    def corrupted(self) -> np.ndarray:
        return self.by_position.mean(axis=1)

    def accuracy(self, condition: Accuracy) -> np.ndarray:
        """Of each episode."""
        return self.clean if condition == "clean" else self.corrupted


@dataclass(frozen=True)
class Slice:
    """The episodes of one class, or all episodes with one example wrong."""

    condition: Accuracy
    baseline: np.ndarray
    candidate: np.ndarray
    clusters: np.ndarray
    label: str | None = None
    position: int | None = None


@dataclass(frozen=True)
class Paired:
    baseline: Hits
    candidate: Hits
    clusters: np.ndarray  # [episode], numbered from 0
    classes: np.ndarray  # [episode]
    partners: list[int]  # for each of the candidate's positions, the baseline's that it is held against

    def drops(self, condition: Accuracy) -> np.ndarray:
        return self.baseline.accuracy(condition) - self.candidate.accuracy(condition)

    @cached_property
    def members(self) -> dict[str, np.ndarray]:
        """The episodes of each class."""
        codes, labels = pd.factorize(self.classes)
        ends = np.cumsum(np.bincount(codes))
        return dict(zip(map(str, labels), np.split(np.argsort(codes, kind="stable"), ends[:-1]), strict=True))

    def is_rare(self, label: str) -> bool:
        return len(np.unique(self.clusters[self.members[label]])) < FEWEST_IN_SLICE

    def collapses(self, margin: float, comparisons: int, look: GateLook) -> list[Collapse]:
        """The largest first. `comparisons` is how many share the gate's error rate."""
        slices = self._class_slices() + self._example_slices()
        tests = comparisons * len(slices)
        collapses = []
        for part in slices:
            decision = decide_slice(part.baseline - part.candidate, part.clusters, margin, tests, look)
            if decision is None:
                continue
            # The slice grows with the whole sample.
            needed = decision.needed and decision.needed * len(self.clusters) // len(part.clusters)
            collapses.append(
                Collapse(
                    condition=part.condition,
                    label=part.label,
                    position=part.position,
                    baseline=part.baseline.mean(),
                    candidate=part.candidate.mean(),
                    drop=Interval(**asdict(decision.drop)),
                    outcome=decision.outcome,
                    needed=needed,
                )
            )
        return sorted(collapses, key=lambda collapse: collapse.candidate - collapse.baseline)

    def _class_slices(self) -> list[Slice]:
        slices = []
        for label, episodes in self.members.items():
            if self.is_rare(label):
                continue
            clusters = np.unique(self.clusters[episodes], return_inverse=True)[1]  # numbered from 0 again
            for condition in ACCURACIES:
                before, now = self.baseline.accuracy(condition), self.candidate.accuracy(condition)
                slices.append(Slice(condition, before[episodes], now[episodes], clusters, label=label))
        return slices

    def _example_slices(self) -> list[Slice]:
        slices = []
        for position, partner in enumerate(self.partners):
            before, now = self.baseline.by_position[:, partner], self.candidate.by_position[:, position]
            slices.append(Slice("corrupted", before, now, self.clusters, position=position))
        return slices
