"""Intervals for clustered data, at 95% unless `confidence` says otherwise. `n` always counts clusters."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from math import isfinite, sqrt
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

RESAMPLES = 400
LEVEL = 0.95
_level = ContextVar("level", default=LEVEL)


@contextmanager
def confidence(level: float) -> Iterator[None]:
    """Every interval made inside has this level. So a benchmark needn't know at which look it is estimated."""
    token = _level.set(level)
    try:
        yield
    finally:
        _level.reset(token)


def critical_z(level: float | None = None) -> float:
    return float(ndtri((1 + (level or _level.get())) / 2))


@dataclass(frozen=True, slots=True)
class Estimate:
    """Bounds are None where the data give none."""

    value: float | None
    low: float | None = None
    high: float | None = None
    n: int = 0

    def __post_init__(self) -> None:
        for name in ("value", "low", "high"):
            number = getattr(self, name)
            object.__setattr__(self, name, float(number) if number is not None and isfinite(number) else None)

    def __str__(self) -> str:
        interval = f" [{show(self.low)}, {show(self.high)}]" if None not in (self.low, self.high) else ""
        return show(self.value) + interval


def show(number: float | None) -> str:
    if number is None or not isfinite(number):
        return "–"
    if number == round(number) and abs(number) >= 10:
        return f"{number:.0f}"
    return f"{number + 0.0:.2f}" if abs(number) >= 0.0095 or abs(number) < 1e-9 else f"{number:.2g}"


def _totals(values: Any, clusters: Any) -> np.ndarray:
    codes = np.arange(len(values)) if clusters is None else pd.factorize(np.asarray(clusters))[0]
    return np.bincount(codes, np.asarray(values, dtype=float))


def _t(n: int, level: float | None = None) -> float:
    return float(stdtrit(n - 1, (1 + (level or _level.get())) / 2))


def ratio(numerators: Any, denominators: Any, clusters: Any = None, level: float | None = None) -> Estimate:
    """Sum over sum, with the linearised cluster-robust error and Student's t."""
    if not len(numerators):
        return Estimate(None)
    top, bottom = _totals(numerators, clusters), _totals(denominators, clusters)
    n = len(top)
    if not bottom.sum():
        return Estimate(None, n=n)
    value = top.sum() / bottom.sum()
    if n < 2:
        return Estimate(value, n=n)
    half = _t(n, level) * sqrt(n / (n - 1) * np.square(top - value * bottom).sum()) / abs(bottom.sum())
    return Estimate(value, value - half, value + half, n)


def mean(values: Any, clusters: Any = None, level: float | None = None) -> Estimate:
    return ratio(values, np.ones(len(values)), clusters, level)


def fieller(numerators: Any, denominators: Any) -> Estimate:
    """A ratio of means over paired, independent rows. It has no interval unless its denominator is clearly not zero."""
    top, bottom, n = np.mean(numerators), np.mean(denominators), len(numerators)
    if n < 2 or not bottom:
        return Estimate(top / bottom if bottom else None, n=n)
    spread = _t(n) ** 2 * np.cov(numerators, denominators) / n
    # The ratios r for which a t-test accepts that numerators − r × denominators has mean zero.
    a, b, c = bottom**2 - spread[1, 1], top * bottom - spread[0, 1], top**2 - spread[0, 0]
    if a <= 0:
        return Estimate(top / bottom, n=n)
    root = sqrt(max(b * b - a * c, 0))
    return Estimate(top / bottom, (b - root) / a, (b + root) / a, n)


def _wilson(share: float, n: float, z: float) -> tuple[float, float]:
    centre, half = share + z * z / (2 * n), z * sqrt(share * (1 - share) / n + z * z / (4 * n * n))
    return max(0.0, (centre - half) / (1 + z * z / n)), min(1.0, (centre + half) / (1 + z * z / n))


def proportion(hits: Any, clusters: Any = None) -> Estimate:
    """Wilson's interval, on the number of independent trials that would be as variable as these (Kish)."""
    plain = mean(hits, clusters)
    if plain.value is None:
        return plain
    effective = float(plain.n)
    if plain.high is not None and plain.high > plain.value + 1e-12:
        error = (plain.high - plain.value) / _t(plain.n)
        effective = float(np.clip(plain.value * (1 - plain.value) / error**2, plain.n, len(hits)))
    return Estimate(plain.value, *_wilson(plain.value, effective, critical_z()), plain.n)


def difference(changes: Any, clusters: Any = None, level: float | None = None, *, queries: Any = None) -> Estimate:
    """The mean of paired changes between −1 and 1.

    A t interval shrinks to nothing when few trials flip. But a true mean μ needs flips, which bring a variance of at
    least size × |μ| − μ², where size is a changed cluster's typical change. So the interval also holds every μ that a
    score test with that variance accepts. With no flips at all this is Wilson's bound, about 3.8 / n.
    Where a cluster holds several `queries`, each of them counts as a chance to flip.
    """
    plain = mean(changes, clusters, level)
    if plain.value is None or plain.low is None or plain.high is None:
        return plain
    queries = clusters if queries is None else queries
    means = _totals(changes, queries) / _totals(np.ones(len(changes)), queries)
    size = (np.square(means).sum() + 1) / (np.abs(means).sum() + 1)

    k, bounds = critical_z(level) ** 2 / len(means), [plain.low, plain.high]
    for sign in (1, -1):  # the μ of each sign with (μ − value)² = z² (size × |μ| − μ²) / n
        b = 2 * sign * plain.value + k * size
        if b > 0 and (root := b * b - 4 * (1 + k) * plain.value**2) >= 0:
            bounds += [sign * (b + side * sqrt(root)) / (2 * (1 + k)) for side in (1, -1)]
    low, high = min(bounds), max(bounds)
    return replace(plain, low=max(low, -1.0), high=min(high, 1.0))


def relative(changes: Any, baseline: Any, clusters: Any) -> Estimate:
    """Paired changes as a share of the baseline. The interval stays open when nothing flipped."""
    plain = ratio(changes, baseline, clusters)
    if plain.low is None or plain.high is None:
        return plain
    narrow, wide = (np.array([e.low, e.high]) for e in (mean(changes, clusters), difference(changes, clusters)))
    low, high = np.array([plain.low, plain.high]) + (wide - narrow) / np.mean(baseline)
    return replace(plain, low=min(low, plain.low), high=max(high, plain.high))


def jackknife(statistic: Callable[..., float], *sizes: int) -> Estimate:
    """For a smooth statistic that is no mean: its bias and error from leaving out one cluster at a time.

    `statistic` takes the indices of the clusters to use, one array for each independent sample in `sizes`.
    """
    samples, n = [np.arange(size) for size in sizes], min(sizes)
    with np.errstate(divide="ignore", invalid="ignore"):
        value = statistic(*samples)
        if n < 3:
            return Estimate(value, n=n)
        bias = variance = 0.0
        for place, sample in enumerate(samples):
            before, after = samples[:place], samples[place + 1 :]
            without = np.array([statistic(*before, np.delete(sample, cluster), *after) for cluster in sample])
            bias += (len(sample) - 1) * (without.mean() - value)
            variance += (len(sample) - 1) * without.var()
    if not isfinite(variance):
        return Estimate(value, n=n)
    half = _t(n) * sqrt(variance)
    return Estimate(value - bias, value - bias - half, value - bias + half, n)


def bootstrap(statistic: Callable[..., float], *sizes: int) -> Estimate:
    """A percentile interval, for statistics that are no mean.

    `statistic` takes the indices of the clusters to use, one array for each independent sample in `sizes`.
    """
    from scipy import stats  # slow to import, and most runs don't need it

    samples, n = [np.arange(size) for size in sizes], sum(sizes)
    with np.errstate(divide="ignore", invalid="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", stats.DegenerateDataWarning)
        value = statistic(*samples)
        if min(sizes) < 2:
            return Estimate(value, n=n)
        options = {"n_resamples": RESAMPLES, "batch": 1, "vectorized": False, "rng": np.random.default_rng(0)}
        result = stats.bootstrap(
            samples, lambda *rows: statistic(*(r.astype(int) for r in rows)), method="percentile", **options
        )
    if not np.isfinite(result.bootstrap_distribution).all():
        return Estimate(value, n=n)
    low, high = result.confidence_interval
    return Estimate(value, min(low, value), max(high, value), n)
