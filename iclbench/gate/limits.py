"""Absolute limits, which need no baseline. They apply to the estimate; its interval is shown beside it."""

from collections.abc import Mapping
from dataclasses import asdict

import pandas as pd

from ..runs.gate_results import Limit
from ..runs.stored import Interval
from ..stats.intervals import difference
from ..trials.accuracy import accuracy, against_clean


def check_limits(trials: pd.DataFrame, limits: Mapping[str, float]) -> list[Limit]:
    corrupted = against_clean(trials)
    measured = {
        "min_corrupted_accuracy": (accuracy(corrupted), 1),
        "max_degradation": (difference(corrupted["drop"], corrupted.query_id), -1),
    }
    checked = []
    for name, limit in limits.items():
        estimate, sign = measured[name]
        met = estimate.value is not None and sign * (estimate.value - limit) >= -1e-12
        subject = {"model": trials.model.iloc[0], "task": trials.task.iloc[0], "name": name}
        checked.append(
            Limit(**subject, limit=limit, measured=Interval(**asdict(estimate)), outcome="pass" if met else "fail")
        )
    return checked
