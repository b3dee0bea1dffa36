"""When to look at a growing sample, and how wide each look's intervals must be for all of them to hold together."""

from dataclasses import dataclass
from functools import cache
from math import ceil, sqrt

import numpy as np
from scipy.special import ndtr

from .intervals import LEVEL

FEWEST_CLUSTERS = 20


@dataclass(frozen=True)
class Step:
    size: int
    level: float  # of its intervals


def schedule(cap: int, first: int = FEWEST_CLUSTERS) -> list[Step]:
    """Sizes that double up to the cap, none of them below `first`. A cap under twice that gives one ordinary look."""
    sizes = [cap]
    while ceil(cap / 2 ** len(sizes)) >= max(first, 2):
        sizes.insert(0, ceil(cap / 2 ** len(sizes)))
    if len(sizes) == 1:
        return [Step(cap, LEVEL)]
    return [Step(size, float(2 * ndtr(z) - 1)) for size, z in zip(sizes, bounds(len(sizes)), strict=True)]


@cache
def bounds(looks: int) -> list[float]:
    """The z of each look, such that by the share t of the cap a one-sided error of α·t² is spent (Kim and DeMets)."""
    alpha = (1 - LEVEL) / 2
    # The running sum is a Brownian motion. `mass` is its distribution over `sums`, among paths that have not crossed.
    sums, mass = np.zeros(1), np.ones(1)
    before, critical = 0.0, []
    for look in range(looks):
        share = 2.0 ** (look + 1 - looks)
        step = sqrt(share - before)
        candidates = np.linspace(0, 12, 1201)
        crossing = ndtr((sums - candidates[:, None] * sqrt(share)) / step) @ mass
        z = float(np.interp(-np.log(alpha * (share**2 - before**2)), -np.log(crossing), candidates))
        edges = np.linspace(-8, z, 401) * sqrt(share)
        mass = np.diff(ndtr((edges[:, None] - sums) / step) @ mass)
        sums, before = (edges[1:] + edges[:-1]) / 2, share
        critical.append(z)
    return critical
