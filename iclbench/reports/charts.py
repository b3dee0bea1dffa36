"""A run's figures, ready to draw. Those of one name share their scales, and all share their colours."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ..runs.results import Figure, Results, Section
from .colours import assign_colours

Range = tuple[float, float]


@dataclass(frozen=True)
class Chart:
    figure: Figure
    table: pd.DataFrame
    subtitle: str
    colours: dict[str, str]  # by label
    ranges: dict[Any, Range]  # what the value axis must hold, for each row of panels

    @classmethod
    def alone(cls, figure: Figure, table: pd.DataFrame, subtitle: str = "") -> Chart:
        return cls(figure, table, subtitle, assign_colours([_legend(figure, table)]), _ranges(figure, table))


@dataclass(frozen=True)
class Placed:
    """A chart, and where in the run it belongs."""

    section: Section
    chart: Chart

    @property
    def name(self) -> str:
        """That of its table in `Run.tables`."""
        return f"{self.section.finding}-{self.chart.figure.table}"


def charts_of(results: Results) -> list[Placed]:
    separate = []
    for section in results.sections:
        tables = {table.name: table for table in section.tables}
        for figure in section.figures:
            table = pd.DataFrame(tables[figure.table].rows, columns=tables[figure.table].columns)
            separate.append(Placed(section, Chart.alone(figure, table, f"{section.model} · {section.task}")))
    colours = assign_colours(_legend(placed.chart.figure, placed.chart.table) for placed in separate)
    together = []
    for placed in separate:
        alike = [other.chart for other in separate if _measure(other) == _measure(placed)]
        together.append(replace(placed, chart=replace(placed.chart, colours=colours, ranges=_widest(alike))))
    return together


def distinct(table: pd.DataFrame, column: str | None) -> list[Any]:
    """A column's values in order, or one None if there is no such role."""
    return list(table[column].unique()) if column else [None]


def where(table: pd.DataFrame, column: str | None, value: Any) -> pd.DataFrame:
    return table[table[column] == value] if column else table


def _value_column(figure: Figure) -> str | None:
    return figure.hue if figure.kind == "heatmap" else figure.y


def _measure(placed: Placed) -> tuple[str, str | None]:
    return placed.name, _value_column(placed.chart.figure)


def _legend(figure: Figure, table: pd.DataFrame) -> list[str]:
    if figure.kind == "heatmap" or not figure.hue:
        return []
    return [str(label) for label in distinct(table, figure.hue)]


def _ranges(figure: Figure, table: pd.DataFrame) -> dict[Any, Range]:
    columns = [_value_column(figure)]
    if figure.kind != "heatmap":
        columns += [name for name in ("low", "high") if name in table]
    ranges = {}
    for row in distinct(table, figure.row):
        values = where(table, figure.row, row)[columns].astype(float).stack().dropna()
        if len(values):
            ranges[row] = (values.min(), values.max())
    return ranges


def _widest(charts: Sequence[Chart]) -> dict[Any, Range]:
    ranges: dict[Any, Range] = {}
    for chart in charts:
        for row, (low, high) in chart.ranges.items():
            lowest, highest = ranges.get(row, (low, high))
            ranges[row] = (min(low, lowest), max(high, highest))
    return ranges
