"""How much clusters differ from one another."""

from math import exp, hypot

import numpy as np

from .intervals import Estimate, jackknife

# The jackknife takes its error from the sample's own tails, of which 20 skewed values show too little.
_WIDENING = 5


def mean_gap(values: np.ndarray) -> Estimate:
    """The mean absolute difference between two values (Gini), which an outlier moves less than it does a variance.

    The interval is made on the logarithm, where the error hardly depends on the size.
    """
    n = len(values)
    if n < 2:
        return Estimate(None, n=n)
    if np.ptp(values) == 0:
        return Estimate(0, 0, 0, n)
    ordered = np.sort(values)
    gap = _mean_gap(ordered)
    logarithm = jackknife(lambda kept: np.log(_mean_gap(ordered[kept])), n)
    if logarithm.low is None or logarithm.high is None:
        return Estimate(gap, n=n)
    centre, half = (logarithm.high + logarithm.low) / 2, (logarithm.high - logarithm.low) / 2 * (1 + _WIDENING / n)
    return Estimate(gap, exp(centre - half), exp(centre + half), n)


def _mean_gap(ordered: np.ndarray) -> float:
    n = len(ordered)
    below = np.arange(1, n)  # the step from one value to the next lies between `below` × `n - below` pairs
    return np.diff(ordered) @ (below * (n - below)) / (n * (n - 1) / 2)


def excess(first: Estimate, second: Estimate) -> Estimate:
    """The difference of two estimates with lopsided intervals (Zou and Donner). Too wide if they rise together."""
    n = min(first.n, second.n)
    if first.value is None or second.value is None:
        return Estimate(None, n=n)
    value = first.value - second.value
    if first.low is None or first.high is None or second.low is None or second.high is None:
        return Estimate(value, n=n)
    low = value - hypot(first.value - first.low, second.high - second.value)
    high = value + hypot(first.high - first.value, second.value - second.low)
    return Estimate(value, low, high, n)
