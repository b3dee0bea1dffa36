"""What a benchmark finds on one model and task: numbers, tables and descriptions of figures."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from ..runs.results import Figure, Metric, Table
from ..stats.intervals import Estimate, mean


class Finding:
    def __init__(self, inapplicable: str | None = None) -> None:
        """With a reason in `inapplicable`, the numbers are still shown but no claim is judged."""
        self.inapplicable = inapplicable
        self.metrics: list[Metric] = []
        self.unmeasured: dict[str, str] = {}  # metric, or its label → why claims that need it are not applicable
        self.known: dict[str, float] = {}  # values that claims refer to by name, such as chance
        self.available: tuple[int, str] | None = None  # how many clusters exist, and what they are, if not queries

        self.summary: list[str] = []  # with a summary, the finding opens the report and the terminal's output
        self.notes: list[str] = []
        self.cautions: list[str] = []  # notes that the terminal shows too
        self.tables: list[Table] = []
        self.figures: list[Figure] = []

    def add(
        self,
        metric: str,
        estimate: Estimate | float,
        *,
        paper: float | None = None,
        headline: str | None = None,
        **params: Any,
    ) -> Estimate:
        """`paper` is the paper's value. A `headline` puts the number into the report's opening table."""
        if not isinstance(estimate, Estimate):
            estimate = Estimate(estimate)
        holds_paper = None
        if paper is not None and estimate.low is not None and estimate.high is not None:
            holds_paper = estimate.low <= paper <= estimate.high
        self.metrics.append(
            Metric(
                metric=metric,
                params=params,
                paper=paper,
                holds_paper=holds_paper,
                headline=headline,
                **asdict(estimate),
            )
        )
        return estimate

    def cannot_measure(self, *metrics: str, because: str) -> None:
        """Claims that need one of these metrics are not applicable. The first reason given stands."""
        for metric in metrics:
            self.unmeasured.setdefault(metric, because)

    def find(self, metric: str, **params: Any) -> Metric | None:
        """The first measurement of this metric that has these parameters."""
        for measured in self.metrics:
            if measured.metric == metric and params.items() <= measured.params.items():
                return measured
        return None

    def estimate(self, metric: str, **params: Any) -> Estimate:
        measured = self.find(metric, **params)
        return measured.estimate if measured else Estimate(None)

    def table(self, name: str, table: pd.DataFrame, title: str | None = None) -> None:
        """Tables with a title are shown in the report. All are saved, with each `Estimate` as three numbers."""
        columns: dict[str, Any] = {}
        intervals = []
        for column, cells in table.items():
            if cells.dtype != object or not any(isinstance(cell, Estimate) for cell in cells):
                columns[column] = cells
                continue
            intervals.append(column)
            estimates = [cell if isinstance(cell, Estimate) else Estimate(None) for cell in cells]
            columns[column] = [estimate.value for estimate in estimates]
            columns[f"{column} low"] = [estimate.low for estimate in estimates]
            columns[f"{column} high"] = [estimate.high for estimate in estimates]
        numbers = pd.DataFrame(columns, index=table.index)
        content = json.loads(numbers.to_json(orient="split", index=False, double_precision=6))
        self.tables.append(
            Table(name=name, title=title, columns=content["columns"], rows=content["data"], intervals=intervals)
        )

    def figure(self, kind: Any, name: str, table: pd.DataFrame, title: str, **roles: Any) -> None:
        """See `results.Figure` for the roles."""
        if len(table):
            self.table(name, table)
            self.figures.append(Figure(kind=kind, table=name, title=title, **roles))


def plotted(estimate: Estimate, name: str) -> dict[str, float | None]:
    """An estimate as the columns that a figure expects."""
    return {name: estimate.value, "low": estimate.low, "high": estimate.high}


def group_means(
    table: pd.DataFrame, by: list[str], value: str, cluster: str, bounds: tuple[float, float] = (-np.inf, np.inf)
) -> pd.DataFrame:
    """The mean of a column in each group, with its interval, ready for a figure."""
    rows = []
    for key, group in table.groupby(by, sort=False)[[value, cluster]]:
        rows.append(dict(zip(by, key, strict=True)) | plotted(mean(group[value], group[cluster]), value))
    means = pd.DataFrame(rows, columns=[*by, value, "low", "high"])
    for bound in ("low", "high"):
        means[bound] = means[bound].astype(float).clip(*bounds)
    return means
