"""The gate itself: a pure function of two sets of trials."""

from dataclasses import asdict
from math import ceil, inf, sqrt
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..errors import IclError
from ..runs.gate_results import Check, Comparison, Flip, Outcome
from ..runs.stored import Interval
from ..stats.intervals import Estimate, difference

CONDITIONS = ("clean", "corrupted")
FLIPS_KEPT = 20


def gated(trials: pd.DataFrame, model: str, task: str) -> pd.DataFrame:
    """The trials that the gate reads: the unwarned, unmasked sweep."""
    plain = trials.treatment.isna()
    return trials[plain & (trials.model == model) & (trials.task == task)]


def decide(drops: Any, clusters: Any, margin: float, tests: int) -> tuple[Outcome, Estimate]:
    """Pass if the 95% interval rules out a drop of the margin; else fail if a drop is shown despite `tests` tries."""
    drop = difference(drops, clusters)
    if drop.high is not None and drop.high < margin:
        return "pass", drop
    corrected = difference(drops, clusters, level=1 - 0.05 / tests)
    return "fail" if corrected.low is not None and corrected.low > 0 else "inconclusive", drop


def compare(baseline: pd.DataFrame, candidate: pd.DataFrame, margin: float, pairs: int, by_episode: bool) -> Comparison:
    """Compare one model and task. `pairs` is how many such comparisons the whole gate makes."""
    if baseline.empty or candidate.empty:
        raise IclError(f"Nothing to compare: the {'baseline' if baseline.empty else 'candidate'} has no trials.")
    lone = set(baseline.id) ^ set(candidate.id)
    if lone or baseline.id.duplicated().any() or candidate.id.duplicated().any():
        raise IclError(f"{len(lone)} trials have no partner in the other run, or some have two. Rerun both alike.")
    if baseline.correct.isna().any() or candidate.correct.isna().any():
        raise IclError("Some trials have no outcome, so they can't be compared. Run them again.")
    paired = candidate.merge(baseline[["id", "correct", "prediction"]], on="id", suffixes=("", "_before"))
    paired["drop"] = paired.correct_before.astype(int) - paired.correct.astype(int)
    tests = pairs * len(CONDITIONS)
    clean, corrupted = checks = [
        _check(paired[paired.condition == condition], condition, margin, tests, "episode" if by_episode else "query_id")
        for condition in CONDITIONS
    ]
    return Comparison(
        baseline_model=baseline.model.iloc[0],
        margin=margin,
        tests=tests,
        unit="episodes" if by_episode else "queries",
        checks=checks,
        degradation=(clean.baseline - corrupted.baseline, clean.candidate - corrupted.candidate),
    )


def _check(paired: pd.DataFrame, condition: Any, margin: float, tests: int, cluster: str) -> Check:
    if paired.empty:
        raise IclError(f"Nothing to compare: the runs have no {condition} trials. Include the degradation finding.")
    outcome, drop = decide(paired["drop"], paired[cluster], margin, tests)
    variance = float(paired.groupby(cluster)["drop"].mean().var(ddof=0))
    lost = paired[paired["drop"] > 0].head(FLIPS_KEPT).astype(object).replace({np.nan: None, pd.NA: None})
    return Check(
        model=paired.model.iloc[0],
        task=paired.task.iloc[0],
        condition=condition,
        baseline=paired.correct_before.mean(),
        candidate=paired.correct.mean(),
        drop=Interval(**asdict(drop)),
        outcome=outcome,
        detectable=_detectable(variance, drop.n, tests),
        needed=_needed(drop.value or 0.0, variance, drop.n, margin, tests) if outcome == "inconclusive" else None,
        lost=(paired["drop"] > 0).sum(),
        gained=(paired["drop"] < 0).sum(),
        flips=[
            Flip(
                **{k: t[k] for k in ("query_id", "position", "prompt", "answer")},
                baseline=t.prediction_before,
                candidate=t.prediction,
            )
            for _, t in lost.iterrows()
        ],
    )


def _detectable(variance: float, n: int, tests: int) -> float:
    """The drop that would be shown four times in five. Where little else flips, its own flips are the variance."""
    z = float(ndtri(1 - 0.025 / tests) + ndtri(0.8))
    return min(1.0, max(z * sqrt(variance / n), z * z / (n + z * z)))


def _needed(value: float, variance: float, n: int, margin: float, tests: int) -> int:
    """Clusters until a pass or a fail, whichever comes first, if the estimate stays where it is."""
    to_pass = ndtri(0.975) ** 2 * max(variance, margin) / (margin - value) ** 2 if value < margin else inf
    to_fail = ndtri(1 - 0.025 / tests) ** 2 * variance / value**2 if value > 0 else inf
    return max(n + 1, ceil(min(to_pass, to_fail)))
