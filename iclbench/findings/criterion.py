"""A claim has one or more criteria. Each holds a measurement's interval against a bound fixed beforehand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import ceil, inf
from typing import Any

from ..runs.results import Verdict, label
from ..stats.intervals import Estimate

SMALLEST_EFFECT = 0.03  # for accuracies


@dataclass(frozen=True)
class Known:
    """Stands for a parameter or a bound's origin that depends on the task. The finding has it in `known`."""

    name: str


@dataclass(frozen=True)
class Criterion:
    metric: str
    floor: float = -inf
    ceiling: float = inf
    params: dict[str, Any] = field(default_factory=dict)
    origin: Known | None = None  # what the bounds are counted from, if not zero
    # A test's result has no interval. Missing the bound then refutes nothing, and leaves the claim open.
    is_test: bool = False

    @property
    def label(self) -> str:
        return label(self.metric, self.params)

    def counted_from(self, origin: Known) -> "Criterion":
        return replace(self, origin=origin)

    def given(self, known: Mapping[str, float]) -> "Criterion":
        """The criterion with a number in place of everything `Known`."""
        params = {key: known[value.name] if isinstance(value, Known) else value for key, value in self.params.items()}
        origin = known[self.origin.name] if self.origin else 0
        return replace(self, floor=origin + self.floor, ceiling=origin + self.ceiling, params=params, origin=None)

    def __str__(self) -> str:
        if self.floor == -self.ceiling:
            return f"within ±{self.ceiling:g}"
        return f"above {self.floor:.2g}" if self.ceiling == inf else f"below {self.ceiling:.2g}"

    def verdict(self, estimate: Estimate) -> Verdict:
        low, high = (estimate.value, estimate.value) if self.is_test else (estimate.low, estimate.high)
        if low is None or high is None:
            return "inconclusive"
        if self.floor < low and high < self.ceiling:
            return "reproduced"
        if not self.is_test and (high < self.floor or low > self.ceiling):
            return "not reproduced"
        return "inconclusive"

    def clusters_needed(self, estimate: Estimate) -> int | None:
        """How many would clear the nearer bound, if the estimate stayed where it is."""
        value = estimate.value
        if value is None or estimate.low is None or estimate.high is None:
            return None
        bound = self.floor if abs(self.floor - value) <= abs(self.ceiling - value) else self.ceiling
        reach = value - estimate.low if value > bound else estimate.high - value
        distance = abs(value - bound)
        if distance <= 1e-9:
            return None
        return max(estimate.n + 1, ceil(estimate.n * (reach / distance) ** 2))


def above(metric: str, bound: float = SMALLEST_EFFECT, **params: Any) -> Criterion:
    return Criterion(metric, floor=bound, params=params)


def below(metric: str, bound: float, **params: Any) -> Criterion:
    return Criterion(metric, ceiling=bound, params=params)


def within(metric: str, bound: float, **params: Any) -> Criterion:
    return Criterion(metric, -bound, bound, params)


def significant(metric: str, level: float = 0.05, **params: Any) -> Criterion:
    """A p-value of at most `level`."""
    return Criterion(metric, ceiling=level + 1e-12, params=params, is_test=True)


# In order of precedence: one refuted criterion refutes the claim, and it is reproduced only if all are met.
_WORDING: dict[Verdict, str] = {"not reproduced": "is not", "inconclusive": "is not clearly", "reproduced": "is"}


def decide(
    evidence: Sequence[tuple[Criterion, Estimate]], available: int, unit: str = "queries"
) -> tuple[Verdict, str]:
    """The verdict and its reason. `available` is how many clusters the task has."""
    verdicts = {criterion.verdict(estimate) for criterion, estimate in evidence}
    verdict = next(candidate for candidate in _WORDING if candidate in verdicts)
    clauses, needed = [], 0
    for criterion, estimate in evidence:
        if criterion.verdict(estimate) == verdict:
            where = [f"({key} {value})" for key, value in criterion.params.items()]
            words = [criterion.metric.replace("_", " "), *where, str(estimate), _WORDING[verdict], str(criterion)]
            clauses.append(" ".join(words))
            needed = max(needed, criterion.clusters_needed(estimate) or 0)
    reason = "; ".join(clauses)
    reason = reason[0].upper() + reason[1:] + "."
    if verdict != "inconclusive" or not needed:
        return verdict, reason
    if needed <= available:
        return verdict, f"{reason} About {needed} {unit} would decide."
    return verdict, f"{reason} Even all {available} {unit} would not decide."
