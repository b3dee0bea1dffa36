"""The report's figures as matplotlib figures, for notebooks and papers."""

from typing import Literal

import pandas as pd
from matplotlib.figure import Figure

from ..errors import IclError
from ..runs import results
from ..runs.run import Run
from .charts import Chart, charts_of
from .figures import draw


def list_figures(run: Run) -> pd.DataFrame:
    """A row for each figure of the run: `name`, `model`, `task` and `title`."""
    rows = []
    for placed in charts_of(run.results):
        rows.append([placed.name, placed.section.model, placed.section.task, placed.chart.figure.title])
    return pd.DataFrame(rows, columns=["name", "model", "task", "title"])


def plot(run: Run, name: str, *, task: str | None = None, model: str | None = None) -> Figure:
    """One figure as the report draws it. Its data are `run.tables[name]`.

    `task` and `model` are needed where the run has the figure for several.
    """
    charts = charts_of(run.results)
    named = [placed for placed in charts if placed.name == name]
    if not named:
        names = ", ".join(dict.fromkeys(placed.name for placed in charts)) or "none"
        raise IclError(f"This run has no figure {name!r}. Its figures are: {names}.")
    chosen = [
        placed for placed in named if task in (None, placed.section.task) and model in (None, placed.section.model)
    ]
    if len(chosen) != 1:
        choices = "; ".join(f"task={placed.section.task!r}, model={placed.section.model!r}" for placed in named)
        raise IclError(f"Choose one {name} figure from: {choices}.")
    return draw(chosen[0].chart)


def plot_table(
    table: pd.DataFrame,
    kind: Literal["lines", "bars", "heatmap", "scatter"],
    *,
    x: str,
    y: str,
    hue: str | None = None,
    column: str | None = None,
    row: str | None = None,
    labels: str | None = None,
    title: str = "",
) -> Figure:
    """Any table in the report's style. The keywords name its columns, and `low` and `high` are the interval of `y`.

    `hue` gives the series, or a heat map's values. `column` and `row` give panels. A heat map shows `labels` for `x`.
    """
    if kind not in ("lines", "bars", "heatmap", "scatter"):
        raise IclError(f"There is no kind of figure {kind!r}. Choose from: lines, bars, heatmap, scatter.")
    if kind == "heatmap" and not hue:
        raise IclError("A heat map needs hue=, the column that holds its values.")
    for name in (x, y, hue, column, row, labels):
        if name is not None and name not in table:
            raise IclError(f"The table has no column {name!r}. Choose from: {', '.join(map(str, table.columns))}.")
    values = table[hue if kind == "heatmap" else y]
    if not pd.api.types.is_numeric_dtype(values) or values.isna().all():
        raise IclError(f"The column {values.name!r} holds no numbers to draw. Name another.")
    roles = results.Figure(kind=kind, table="", title=title, x=x, y=y, hue=hue, column=column, row=row, labels=labels)
    return draw(Chart.alone(roles, table))
