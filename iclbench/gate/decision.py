"""The gate's statistics. A drop is the baseline's accuracy on an episode minus the candidate's."""

from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np
from scipy.special import ndtri

from ..runs.gate_results import Outcome
from ..stats.intervals import Estimate, difference

# An equally good candidate fails at most 5% of the time: this much through the means, and as much through the slices.
FALSE_ALARMS = 0.025
Z_95 = float(ndtri(0.975))
Z_POWER = float(ndtri(0.8))
SUSPECT_DROP = 0.25  # in a slice that is too small to show it
FEWEST_IN_SLICE = ceil(Z_95**2)  # with fewer clusters, not even losing them all is suspect


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    drop: Estimate
    needed: int | None = None  # the episodes that would decide


def decide_mean(drops: np.ndarray, clusters: np.ndarray, margin: float, tests: int) -> Decision:
    """Pass if the 95% interval rules out a drop of the margin. Otherwise fail if a drop is shown."""
    drop = difference(drops, clusters)
    if drop.high is not None and drop.high < margin:
        return Decision("pass", drop)
    if _evidence(drops, clusters) > _critical(tests):
        return Decision("fail", drop)
    # At this size no estimate is both too high to pass and too low to fail. A small sample may have missed the
    # flips that a larger one will have, so it is given two more.
    variance = max(margin, (np.square(drops).sum() + 2) / len(drops))
    needed = ceil(variance * ((Z_95 + _critical(tests)) / margin) ** 2)
    return Decision("inconclusive", drop, max(needed, ceil(1.25 * len(drops))))


def decide_slice(drops: np.ndarray, clusters: np.ndarray, margin: float, tests: int) -> Decision | None:
    """One class or one example, among `tests` of them. None unless it has collapsed, or seems to have."""
    evidence = _evidence(drops, clusters)
    if evidence <= Z_95:
        return None
    drop = difference(drops, clusters)
    if evidence > _critical(tests) and drop.low is not None and drop.low > margin:
        return Decision("fail", drop)
    if drops.mean() >= max(SUSPECT_DROP, 2 * margin):
        growth = max(2.0, ((_critical(tests) + Z_POWER) / evidence) ** 2)
        return Decision("inconclusive", drop, ceil(growth * len(drops)))
    return None


def detectable(drops: np.ndarray, clusters: np.ndarray, tests: int) -> float:
    """The drop that would be shown four times in five. Where little else flips, its own flips are the variance."""
    sizes = np.bincount(clusters)
    means = np.bincount(clusters, drops)[sizes > 0] / sizes[sizes > 0]
    z = _critical(tests) + Z_POWER
    return min(1.0, max(z * sqrt(means.var() / len(means)), z * z / len(means)))


def _evidence(drops: np.ndarray, clusters: np.ndarray) -> float:
    """McNemar's z over clusters. Unlike a t statistic it can't exceed √n, so two unlucky rows show nothing."""
    totals = np.bincount(clusters, drops)
    spread = sqrt(np.square(totals).sum())
    return float(totals.sum() / spread) if spread > 1e-9 else 0.0


def _critical(tests: int) -> float:
    """Bonferroni's bound."""
    return float(ndtri(1 - FALSE_ALARMS / tests))
