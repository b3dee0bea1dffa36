"""Position bias: how much the accuracy drop varies with where the wrong demonstration stands."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtri, ndtr

from .intervals import Estimate, critical_z, jackknife

PERMUTATIONS = 1999


def drop_matrix(corrupted: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """[episode, position] drops, and each episode's cluster."""
    table = corrupted.pivot(index=["cluster", "episode"], columns="position", values="drop")
    return table.to_numpy(float), table.index.get_level_values("cluster").to_numpy()


def excess_variance(drops: np.ndarray, clusters: Any) -> Estimate:
    """The variance over positions of the mean drop, less its mean under permutation within episodes.

    That mean is exact: each episode adds its own variance / episodes². The statistic is quadratic, so its error grows
    with its true value θ, as a + bθ. The interval is every θ within z such errors of the estimate.
    """
    centred = drops - drops.mean(1, keepdims=True)
    episodes, positions = centred.shape
    profile = centred.mean(0)
    value = np.square(profile).mean() - np.square(centred).mean() / episodes
    residuals = pd.DataFrame(centred - profile).groupby(np.asarray(clusters)).sum().to_numpy()
    n = len(residuals)
    if n < 3:
        return Estimate(value, n=n)
    # One more episode that flips at one position keeps the interval open when none did.
    flip = (np.eye(positions) - 1 / positions) / positions
    covariance = (residuals.T @ residuals * n / (n - 1) + flip) / episodes**2
    along = profile @ covariance @ profile / (profile @ profile) if profile.any() else np.trace(covariance) / positions
    a, b = 2 * np.square(covariance).sum() / positions**2, 4 * along / positions
    z = critical_z()
    centre = value + z * z * b / 2
    high = centre + np.sqrt(max(centre**2 - value**2, 0) + z * z * a)
    # With no bias the statistic is a sum of squares, whose upper tail is longer than a normal one (Satterthwaite).
    freedom = np.trace(covariance) ** 2 / np.square(covariance).sum()
    z_at_zero = (fdtri(freedom, freedom * (n - 1), ndtr(z)) - 1) * np.sqrt(freedom / 2)
    if value <= z_at_zero * np.sqrt(a):
        return Estimate(value, value - z_at_zero * np.sqrt(a), high, n)
    return Estimate(value, centre - np.sqrt(centre**2 - value**2 + z_at_zero**2 * a), high, n)


def fall_in_variance(before: np.ndarray, after: np.ndarray) -> Estimate:
    """Of the mean accuracy over positions, between two paired [cluster, position] tables."""
    n, positions = before.shape
    fall = jackknife(lambda rows: before[rows].mean(0).var() - after[rows].mean(0).var(), n)
    if fall.value is None or fall.low is None or fall.high is None:
        return fall
    # Up to z² / n of the clusters may flip although none did here. That keeps the interval open when few flip.
    unseen = critical_z() ** 2 / n
    profile = (before + after).mean(0)
    floor = unseen * (np.abs(profile - profile.mean()).max() + unseen) / positions
    half = np.hypot(fall.high - fall.value, floor)
    return Estimate(fall.value, fall.value - half, fall.value + half, n)


def permutation_p(drops: np.ndarray) -> float:
    """How often shuffling positions within episodes gives a variance at least as large."""
    varied = drops[drops.std(1) > 0]  # the others add the same to every position
    random, observed = np.random.default_rng(0), varied.sum(0).var()
    larger = sum(random.permuted(varied, axis=1).sum(0).var() >= observed - 1e-9 for _ in range(PERMUTATIONS))
    return (1 + larger) / (1 + PERMUTATIONS)
