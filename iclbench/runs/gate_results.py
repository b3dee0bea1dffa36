"""The gate's and the limits' part of results.json."""

from collections.abc import Iterable
from typing import Literal

from .stored import Interval, Stored

Outcome = Literal["pass", "fail", "inconclusive"]


def overall(outcomes: Iterable[Outcome]) -> Outcome:
    """The worst of them. With none at all, nothing has passed."""
    distinct = set(outcomes)
    if "fail" in distinct or not distinct:
        return "fail"
    return "inconclusive" if "inconclusive" in distinct else "pass"


class Flip(Stored):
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
    condition: Literal["clean", "corrupted"]
    baseline: float
    candidate: float
    drop: Interval
    outcome: Outcome
    detectable: float
    needed: int | None
    lost: int
    gained: int
    flips: list[Flip]


class Comparison(Stored):
    baseline_model: str
    margin: float
    tests: int
    unit: str
    checks: list[Check]
    degradation: tuple[float, float]  # baseline, candidate; reported and never gated

    @property
    def outcome(self) -> Outcome:
        return overall(check.outcome for check in self.checks)


class Limit(Stored):
    model: str
    task: str
    name: str
    limit: float
    measured: Interval
    outcome: Outcome
