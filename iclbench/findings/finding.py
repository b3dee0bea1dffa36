"""What a benchmark finds on one model and task: numbers, tables and descriptions of figures."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import NotApplicable, NotRun
from ..runs.results import Figure, Metric, Table, Verdict
from ..stats.intervals import Estimate, mean


@dataclass(frozen=True)
class Obstacle:
    """Why a claim gets no verdict."""

    reason: str
    verdict: Verdict = "not applicable"
    may_lift: bool = False  # with more data, so sampling goes on


class Finding:
    def __init__(self, inapplicable: str | None = None) -> None:
        """With a reason in `inapplicable`, the numbers are still shown but no claim is judged."""
        self.inapplicable = inapplicable
        self.is_left_out = False  # that reason lies in the settings
        self.metrics: list[Metric] = []
        self.unmeasured: dict[str, Obstacle] = {}  # by metric, or by its label
        self.remarks: dict[str, str] = {}  # likewise: words for the reason of every claim that needs it
        self.known: dict[str, float] = {}  # values that claims refer to by name, such as chance

        self.answer = ""  # the result, in plain sentences
        self.summary: list[str] = []  # with a summary, the finding opens the report and the terminal's output
        self.notes: list[str] = []
        self.cautions: list[str] = []  # notes that the terminal shows too
        self.tables: list[Table] = []
        self.figures: list[Figure] = []

    @classmethod
    def stopped_by(cls, reason: NotApplicable) -> Finding:
        finding = cls(str(reason))
        finding.is_left_out = isinstance(reason, NotRun)
        return finding

    @property
    def obstacle(self) -> Obstacle:
        return Obstacle(self.inapplicable or "", "not run" if self.is_left_out else "not applicable")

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

    def cannot_measure(self, *metrics: str, because: str, yet: bool = False) -> None:
        """Claims that need one of these metrics are not applicable. The first reason given stands.

        With `yet`, more data may change that, so it becomes the verdict only at the cap.
        """
        for metric in metrics:
            self.unmeasured.setdefault(metric, Obstacle(because, may_lift=yet))

    def not_run(self, *metrics: str, because: str) -> None:
        """The settings leave these metrics out. The reason names the option that would measure them."""
        for metric in metrics:
            self.unmeasured.setdefault(metric, Obstacle(because, "not run"))

    def fooled(self, metric: str, words: str) -> None:
        """Say, in the reason of each claim that needs this metric, that a control shows the pattern too."""
        self.remarks[metric] = words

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
