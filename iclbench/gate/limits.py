"""Absolute limits, which need no baseline. They apply to the estimate; its interval is shown beside it."""

from collections.abc import Mapping
from dataclasses import asdict

import pandas as pd

from ..runs.gate_results import Limit, Outcome
from ..runs.stored import Interval
from ..stats.intervals import difference
from ..trials.accuracy import accuracy, against_clean
from .fitness import unfit

ROUNDING = 1e-12
STOPPED = "It is not checked, as the gate stopped early."


def check_limits(trials: pd.DataFrame, limits: Mapping[str, float], stopped_early: bool = False) -> list[Limit]:
    """`trials` are the sweep of one model on one task, or as much of it as a failed gate asked."""
    corrupted = against_clean(trials)
    checked = []
    for name, limit in limits.items():
        reason = None
        if name == "min_corrupted_accuracy":
            estimate = accuracy(corrupted)
            met = estimate.value is not None and estimate.value >= limit - ROUNDING
        else:
            estimate = difference(corrupted["drop"], corrupted.query_id)
            met = estimate.value is not None and estimate.value <= limit + ROUNDING
            if met and (unfitness := unfit(trials)):
                reason = f"The model has nothing to lose. {unfitness}"
        if stopped_early:
            reason = STOPPED
        outcome: Outcome = "pass" if met else "fail"
        checked.append(
            Limit(
                model=trials.model.iloc[0],
                task=trials.task.iloc[0],
                name=name,
                limit=limit,
                measured=Interval(**asdict(estimate)),
                outcome="inconclusive" if reason else outcome,
                reason=reason or "",
            )
        )
    return checked
