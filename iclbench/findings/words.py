"""Estimates as they stand in a sentence."""

from ..reports.costs import hundredths, in_hundredths
from ..stats.intervals import Estimate


def percent(share: Estimate) -> str:
    return "unknown" if share.value is None else f"{hundredths(share.value)}%"


def points(change: Estimate) -> str:
    """A change in accuracy, such as `14 points (9 to 19)`."""
    if change.value is None:
        return "an unknown amount"
    return in_hundredths(change, " point" if abs(hundredths(change.value)) == 1 else " points")
