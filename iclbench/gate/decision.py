"""The gate's statistics. A drop is the baseline's accuracy on an episode minus the candidate's."""

from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np
from scipy.special import ndtri

from ..runs.gate_results import Outcome
from ..stats.intervals import LEVEL, Estimate, difference
from .looks import GateLook, gate_looks

# An equally good candidate fails at most 5% of the time: this much through the means, and as much through the slices.
FALSE_ALARMS = 0.025
Z_95 = float(ndtri(0.975))
Z_POWER = float(ndtri(0.8))
SUSPECT_DROP = 0.25  # in a slice that is too small to show it
FEWEST_IN_SLICE = ceil(Z_95**2)  # with fewer clusters, not even losing them all is suspect
UNSEEN_FLIPS = 3  # a small sample may have missed the flips that a larger one will have
LAST_LOOK = gate_looks(10_000)[-1]  # of any large baseline


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    drop: Estimate
    needed: int | None = None  # the episodes of a baseline that is likely to decide


def decide_mean(drops: np.ndarray, clusters: np.ndarray, margin: float, tests: int, look: GateLook) -> Decision:
    """Pass if the 95% interval rules out a drop of the margin. Otherwise fail if a drop is shown."""
    drop = difference(drops, clusters)
    is_shown = _evidence(drops, clusters) > _critical(tests, look)
    if look.is_early:
        # A drop within the margin may yet pass, so only one beyond it fails now.
        outcome: Outcome = "fail" if is_shown and _exceeds(drop, margin) else "inconclusive"
        # A gate stops when its sample looks bad, and a 95% interval would then overstate the drop.
        return Decision(outcome, difference(drops, clusters, level_at(look)))
    if drop.high is not None and drop.high < margin:
        return Decision("pass", drop)
    if is_shown:
        return Decision("fail", drop)
    # At this size no estimate is both too high to pass and too low to fail.
    variance = max(margin, (np.square(np.bincount(clusters, drops)).sum() + UNSEEN_FLIPS) / len(drops))
    needed = ceil(variance * ((Z_95 + _critical(tests, LAST_LOOK)) / margin) ** 2)
    return Decision("inconclusive", drop, max(needed, ceil(1.25 * len(drops))))


def decide_slice(drops: np.ndarray, clusters: np.ndarray, margin: float, tests: int, look: GateLook) -> Decision | None:
    """One class or one example, among `tests` of them. None unless it has collapsed, or seems to have."""
    evidence = _evidence(drops, clusters)
    if evidence <= Z_95:
        return None
    drop = difference(drops, clusters)
    if evidence > _critical(tests, look) and _exceeds(drop, margin):
        return Decision("fail", drop)
    if drops.mean() >= max(SUSPECT_DROP, 2 * margin):
        growth = max(2.0, ((_critical(tests, LAST_LOOK) + Z_95) / evidence) ** 2)
        return Decision("inconclusive", drop, ceil(growth * len(drops)))
    return None


def level_at(look: GateLook) -> float:
    """Of the intervals of the means."""
    return 1 - (1 - LEVEL) * look.error_share if look.is_early else LEVEL


def detectable(drops: np.ndarray, clusters: np.ndarray, tests: int, look: GateLook) -> float:
    """The drop that would be shown four times in five. Where little else flips, its own flips are the variance."""
    sizes = np.bincount(clusters)
    means = np.bincount(clusters, drops)[sizes > 0] / sizes[sizes > 0]
    z = _critical(tests, look) + Z_POWER
    return min(1.0, max(z * sqrt(means.var() / len(means)), z * z / len(means)))


def _exceeds(drop: Estimate, margin: float) -> bool:
    return drop.low is not None and drop.low > margin


def _evidence(drops: np.ndarray, clusters: np.ndarray) -> float:
    """McNemar's z over clusters. Unlike a t statistic it can't exceed √n, so two unlucky rows show nothing."""
    totals = np.bincount(clusters, drops)
    spread = sqrt(np.square(totals).sum())
    return float(totals.sum() / spread) if spread > 1e-9 else 0.0


def _critical(tests: int, look: GateLook) -> float:
    """Bonferroni's bound, over the tests and the looks."""
    return float(ndtri(1 - FALSE_ALARMS * look.error_share / tests))
