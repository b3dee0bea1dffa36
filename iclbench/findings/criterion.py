"""A claim has one or more criteria. Each holds a measurement's interval against bounds fixed beforehand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

from ..runs.results import Verdict, label
from ..stats.intervals import Estimate, show
from ..trials.accuracy import SMALLEST_EFFECT


@dataclass(frozen=True)
class Known:
    """Stands for a parameter or a bound's origin that depends on the task. The finding has it in `known`."""

    name: str


@dataclass(frozen=True)
class Criterion:
    """Refuted if the interval lies wholly outside `least` to `most`. Otherwise met if within `floor` to `ceiling`."""

    metric: str
    params: dict[str, Any] = field(default_factory=dict)
    floor: float = -inf
    ceiling: float = inf
    least: float = -inf
    most: float = inf
    origin: Known | float = 0.0  # what the bounds are counted from
    is_test: bool = False  # a p-value, which has no interval
    words: str = ""  # what the metric is, for reasons

    @property
    def label(self) -> str:
        return label(self.metric, self.params)

    @property
    def name(self) -> str:
        where = ", ".join(f"{key} {value}" for key, value in self.params.items())
        return self.words or self.metric.replace("_", " ") + (f" with {where}" if where else "")

    @property
    def only_refutes(self) -> bool:
        return self.floor == -inf and self.ceiling == inf

    def named(self, words: str) -> Criterion:
        return replace(self, words=words)

    def counted_from(self, origin: Known | float) -> Criterion:
        return replace(self, origin=origin)

    def given(self, known: Mapping[str, float]) -> Criterion:
        """The criterion with a number in place of everything `Known`, and its bounds counted from zero."""
        params = {key: known[value.name] if isinstance(value, Known) else value for key, value in self.params.items()}
        origin = known[self.origin.name] if isinstance(self.origin, Known) else self.origin
        return replace(
            self,
            params=params,
            floor=origin + self.floor,
            ceiling=origin + self.ceiling,
            least=origin + self.least,
            most=origin + self.most,
            origin=0.0,
        )

    def __str__(self) -> str:
        if self.only_refutes:
            return f"not ruled out at {_number(self.least)}"
        if self.is_test:
            return f"at most {_number(self.ceiling)}"
        if self.floor == -self.ceiling:
            return f"within ±{self.ceiling:g}"
        return f"above {_number(self.floor)}" if self.ceiling == inf else f"below {_number(self.ceiling)}"

    def verdict(self, estimate: Estimate) -> Verdict:
        low, high = (estimate.value, estimate.value) if self.is_test else (estimate.low, estimate.high)
        if low is None or high is None:
            return "reproduced" if self.only_refutes else "inconclusive"
        if high < self.least or low > self.most:
            return "not reproduced"
        return "reproduced" if self.floor < low and high < self.ceiling else "inconclusive"

    def is_met(self, estimate: Estimate) -> bool:
        return self.verdict(estimate) == "reproduced"

    def is_refuted(self, estimate: Estimate) -> bool:
        return self.verdict(estimate) == "not reproduced"

    def explain(self, estimate: Estimate) -> str:
        """One sentence."""
        verdict = self.verdict(estimate)
        if verdict == "reproduced":
            outcome = f"which is {self}"
        elif self.is_test:
            outcome = f"and must be {self}"
        elif estimate.low is None or estimate.high is None:
            outcome = "on too little data for an interval"
        elif estimate.high < self.least:
            outcome = f"which rules out {_number(self.least)} or more"
        elif estimate.low > self.most:
            outcome = f"which rules out {_number(self.most)} or less"
        elif -inf < self.floor < self.least:
            outcome = f"which leaves both {_number(self.floor)} and {_number(self.least)} possible"
        elif self.most < self.ceiling < inf:
            outcome = f"which leaves both {_number(self.ceiling)} and {_number(self.most)} possible"
        else:
            outcome = f"which is not clearly {self}"
        return f"{self.name[0].upper()}{self.name[1:]} is {estimate}, {outcome}."


def _number(bound: float) -> str:
    return show(bound) if bound else "0"


def positive(metric: str, smallest: float = SMALLEST_EFFECT, **params: Any) -> Criterion:
    """An effect. Refuted if its interval lies below the smallest one of interest, and otherwise met if above zero."""
    return Criterion(metric, params, floor=0, least=smallest)


def negative(metric: str, smallest: float = SMALLEST_EFFECT, **params: Any) -> Criterion:
    """The mirror image of `positive`. `smallest` is a size, and so above zero."""
    return Criterion(metric, params, ceiling=0, most=-smallest)


def not_ruled_out(metric: str, smallest: float = SMALLEST_EFFECT, **params: Any) -> Criterion:
    """Refutes as `positive` does, and is otherwise met, even if it was not measured."""
    return Criterion(metric, params, least=smallest)


def above(metric: str, bound: float = SMALLEST_EFFECT, **params: Any) -> Criterion:
    """A threshold. Unlike `positive`, it stays open at any sample size if the truth is at the bound."""
    return Criterion(metric, params, floor=bound, least=bound)


def below(metric: str, bound: float, **params: Any) -> Criterion:
    return Criterion(metric, params, ceiling=bound, most=bound)


def within(metric: str, bound: float, **params: Any) -> Criterion:
    return Criterion(metric, params, floor=-bound, ceiling=bound, least=-bound, most=bound)


def significant(metric: str, level: float = 0.05, **params: Any) -> Criterion:
    """A p-value of at most `level`. Missing it refutes nothing, and leaves the claim open."""
    return Criterion(metric, params, ceiling=level + 1e-12, is_test=True)


def decide(verdicts: Sequence[Verdict]) -> Verdict:
    """One refuted criterion refutes the claim, and it is reproduced only if all are met."""
    if "not reproduced" in verdicts:
        return "not reproduced"
    return "inconclusive" if "inconclusive" in verdicts else "reproduced"
