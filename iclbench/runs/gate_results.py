"""The gate's and the limits' part of results.json. Older runs lack the fields that have defaults."""

from collections.abc import Iterable
from typing import Literal

from .stored import Interval, Stored

Outcome = Literal["pass", "fail", "inconclusive"]
Accuracy = Literal["clean", "corrupted"]


def overall(outcomes: Iterable[Outcome]) -> Outcome:
    """The worst of them. With none at all, nothing has passed."""
    distinct = set(outcomes)
    if "fail" in distinct or not distinct:
        return "fail"
    return "inconclusive" if "inconclusive" in distinct else "pass"


class Flip(Stored):
    """A trial that the baseline got right and the candidate didn't."""

    query_id: str
    position: int | None
    prompt: str
    answer: str
    baseline: str | None
    candidate: str | None


class Check(Stored):
    """One accuracy of one model on one task, against the baseline's."""

    model: str
    task: str
    condition: Accuracy
    baseline: float
    candidate: float
    drop: Interval
    outcome: Outcome
    detectable: float
    needed: int | None  # the episodes of a baseline that is likely to decide
    lost: int
    gained: int
    flips: list[Flip]  # at most one for each query


class Collapse(Stored):
    """A class or an example at which accuracy fell. It is inconclusive where too few rows show it."""

    condition: Accuracy
    label: str | None = None  # the class
    position: int | None = None  # or the example that was made wrong, counted from 0
    baseline: float
    candidate: float
    drop: Interval
    outcome: Outcome
    needed: int | None


class Edit(Stored):
    """One difference between the baseline's prompt and the candidate's."""

    what: str  # in our words
    text: str = ""  # the user's text that it concerns


class Advice(Stored):
    """How to decide an inconclusive comparison."""

    queries: int
    available: int | None  # the usable rows of the user's file
    command: str  # makes a baseline of that size. It is empty if that would be too large to run.
    has_unasked_rows: bool = False  # the file has rows that the baseline didn't use


class Asked(Stored):
    """How much of the baseline the candidate was asked."""

    episodes: int
    trials: int
    of_trials: int


class Comparison(Stored):
    baseline_model: str
    margin: float
    tests: int  # how many mean accuracies the whole gate compares
    unit: str  # what the intervals count
    checks: list[Check]
    degradation: tuple[float, float]  # baseline, candidate; reported and never gated
    baseline_id: str | None = None
    rows: int | None = None  # distinct queries
    unchanged: bool = False  # every log-probability equals the baseline's
    collapses: list[Collapse] = []
    rare_classes: list[str] = []  # too small for even a total loss to be noticed
    edits: list[Edit] = []
    left_out: int = 0  # the baseline's queries that the candidate was trained on, or now shows as examples
    advice: Advice | None = None
    asked: Asked | None = None
    level: float = 0.95  # of the checks' intervals

    @property
    def stopped_early(self) -> bool:
        """If so it has failed, or else it is inconclusive: nothing passes on a part of the baseline."""
        return self.asked is not None and self.asked.trials < self.asked.of_trials

    @property
    def outcome(self) -> Outcome:
        outcomes = [check.outcome for check in self.checks]
        return overall(outcomes + [collapse.outcome for collapse in self.collapses])


class Limit(Stored):
    model: str
    task: str
    name: str
    limit: float
    measured: Interval
    outcome: Outcome
    reason: str = ""  # why it is inconclusive
