"""A claim is one or more parts. Each part holds a measurement's interval against a bound fixed beforehand."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, inf
from typing import Any, Literal

from .intervals import Estimate

Verdict = Literal["reproduced", "not reproduced", "inconclusive", "not applicable"]
SMALLEST_EFFECT = 0.03  # for accuracies


def label(metric: str, params: dict[str, Any]) -> str:
    return f"{metric}[{', '.join(f'{key}={value}' for key, value in params.items())}]" if params else metric


@dataclass(frozen=True)
class Part:
    metric: str
    floor: float = -inf
    ceiling: float = inf
    params: dict[str, Any] = field(default_factory=dict)
    # A test's result has no interval. Missing the bound then refutes nothing, and leaves the claim open.
    is_test: bool = False

    @property
    def label(self) -> str:
        return label(self.metric, self.params)

    def matches(self, metric: str, params: dict[str, Any]) -> bool:
        return metric == self.metric and self.params.items() <= params.items()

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
        return "not reproduced" if not self.is_test and (high < self.floor or low > self.ceiling) else "inconclusive"

    def needed(self, estimate: Estimate) -> int | None:
        """How many clusters would clear the nearer bound, if the estimate stayed where it is."""
        if estimate.value is None or estimate.low is None or estimate.high is None:
            return None
        bound = min((self.floor, self.ceiling), key=lambda b: abs(b - estimate.value))  # type: ignore[operator]
        reach = estimate.value - estimate.low if estimate.value > bound else estimate.high - estimate.value
        distance = abs(estimate.value - bound)
        return max(estimate.n + 1, ceil(estimate.n * (reach / distance) ** 2)) if distance > 1e-9 else None


def above(metric: str, bound: float = SMALLEST_EFFECT, **params: Any) -> Part:
    return Part(metric, floor=bound, params=params)


def below(metric: str, bound: float, **params: Any) -> Part:
    return Part(metric, ceiling=bound, params=params)


def within(metric: str, bound: float, **params: Any) -> Part:
    return Part(metric, -bound, bound, params)


def significant(metric: str, level: float = 0.05, **params: Any) -> Part:
    """A p-value of at most `level`."""
    return Part(metric, ceiling=level + 1e-12, params=params, is_test=True)


def decide(parts: Sequence[tuple[Part, Estimate]], available: int | None, unit: str = "queries") -> tuple[Verdict, str]:
    """The verdict and its reason. `available` is how many queries the task has."""
    verdicts = [part.verdict(estimate) for part, estimate in parts]
    order: tuple[Verdict, ...] = ("not reproduced", "inconclusive", "reproduced")
    verdict = next(candidate for candidate in order if candidate in verdicts)
    deciding = [pair for pair, own in zip(parts, verdicts, strict=True) if own == verdict]
    link = {"reproduced": "is", "not reproduced": "is not", "inconclusive": "is not clearly"}[verdict]
    reason = "; ".join(
        f"{' '.join([part.metric.replace('_', ' '), *(f'({k} {v})' for k, v in part.params.items())])} "
        f"{estimate} {link} {part}"
        for part, estimate in deciding
    )
    reason = reason[0].upper() + reason[1:] + "."
    needs = [need for part, estimate in deciding if (need := part.needed(estimate))]
    if verdict == "inconclusive" and needs:
        if available is None or max(needs) <= available:
            return verdict, f"{reason} About {max(needs)} {unit} would decide."
        return verdict, f"{reason} Even all {available} {unit} would not decide."
    return verdict, reason
