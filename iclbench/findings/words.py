"""Estimates as they stand in a sentence."""

from ..stats.intervals import Estimate


def percent(share: Estimate) -> str:
    return "unknown" if share.value is None else f"{share.value:.0%}"


def points(change: Estimate) -> str:
    """A change in accuracy, such as `14 points (9 to 19)`."""
    if change.value is None:
        return "an unknown amount"
    size = round(100 * change.value)
    words = f"{size} point" if abs(size) == 1 else f"{size} points"
    if change.low is None or change.high is None:
        return words
    return f"{words} ({round(100 * change.low)} to {round(100 * change.high)})"
