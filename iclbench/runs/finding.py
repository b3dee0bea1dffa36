"""What a benchmark measures on one model and task: numbers, tables and descriptions of figures."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from ..errors import IclError
from ..stats.intervals import Estimate, mean
from ..stats.verdicts import Part
from .results import Figure, Table


class Finding:
    def __init__(self, inapplicable: str | None = None) -> None:
        """With a reason in `inapplicable`, the numbers are still shown but no claim is judged."""
        self.inapplicable = inapplicable
        self.measurements: list[dict[str, Any]] = []
        self.tables: list[Table] = []
        self.figures: list[Figure] = []
        self.notes: list[str] = []
        self.unmeasured: dict[str, str] = {}  # metric, or its label → why claims that need it are not applicable
        self.available: tuple[int | None, str] | None = None  # how many clusters exist, if they aren't queries

    def add(
        self,
        metric: str,
        estimate: Estimate | float,
        *,
        paper: float | None = None,
        headline: str | None = None,
        **params: Any,
    ) -> Estimate:
        estimate = estimate if isinstance(estimate, Estimate) else Estimate(estimate)
        holds = None
        if paper is not None and estimate.low is not None and estimate.high is not None:
            holds = estimate.low <= paper <= estimate.high
        extras = {"paper": paper, "holds_paper": holds, "headline": headline}
        self.measurements.append({"metric": metric, "params": params, **asdict(estimate), **extras})
        return estimate

    def has(self, part: Part) -> bool:
        return any(part.matches(found["metric"], found["params"]) for found in self.measurements)

    def find(self, part: Part) -> dict[str, Any]:
        """The first measurement of the part's metric with the part's parameters."""
        for found in self.measurements:
            if part.matches(found["metric"], found["params"]):
                return found
        raise IclError(
            f"A claim needs {part.metric} {part.params or ''}, which was not measured. Add it to the finding."
        )

    def table(self, name: str, table: pd.DataFrame, title: str | None = None) -> None:
        """Tables with a title are shown in the report. All are saved."""
        content = json.loads(table.to_json(orient="split", index=False, double_precision=6))
        self.tables.append(Table(name=name, title=title, columns=content["columns"], rows=content["data"]))

    def figure(self, kind: Any, name: str, table: pd.DataFrame, title: str, **roles: Any) -> None:
        """See `results.Figure` for the roles."""
        if len(table):
            self.table(name, table)
            self.figures.append(Figure(kind=kind, table=name, title=title, **roles))


def plotted(estimate: Estimate, name: str) -> dict[str, float | None]:
    """An estimate as the columns that a figure expects."""
    return {name: estimate.value, "low": estimate.low, "high": estimate.high}


def summarised(
    table: pd.DataFrame, by: list[str], value: str, cluster: str, bounds: tuple[float, float] = (-np.inf, np.inf)
) -> pd.DataFrame:
    """The mean of a column in each group, with its interval, ready for a figure."""
    groups = table.groupby(by, sort=False)[[value, cluster]]
    rows = [dict(zip(by, key, strict=True)) | plotted(mean(own[value], own[cluster]), value) for key, own in groups]
    means = pd.DataFrame(rows, columns=[*by, value, "low", "high"])
    return means.assign(**{name: means[name].astype(float).clip(*bounds) for name in ("low", "high")})
