"""Draws the four kinds of figure in one style."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from pathlib import Path
from textwrap import fill
from typing import Any, Final

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from PIL import Image

from .charts import Chart, distinct, where
from .colours import NEUTRAL, RESERVED

# Markers and dashes repeat what colour says.
MARKERS = "osD^vPX"
DASHES: Final = ("-", "--", "-.", ":")
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a $ in users' text is a dollar sign
}
MOST_TICKS = 16
MOST_MARKED_POINTS = 12  # a longer line gets a band in place of markers and error bars
NO_INTERVAL = "hollow: too few cases for an interval"


class NotebookFigure(Figure):
    """Shows itself in a notebook, even where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        with _styled():
            self.savefig(png, format="png")
        return png.getvalue()


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # users' text may be in any script
        yield


def draw(chart: Chart) -> Figure:
    roles = chart.figure
    rows, columns = distinct(chart.table, roles.row), distinct(chart.table, roles.column)
    with _styled():
        figure = NotebookFigure(figsize=_size(chart, len(rows), len(columns)), dpi=110, layout="constrained")
        panels = figure.subplots(len(rows), len(columns), squeeze=False, sharey="row")
        for (row, column), axes in np.ndenumerate(panels):
            _panel(axes, chart, rows[row], columns[column])
            axes.set_xlabel(roles.x if row == len(rows) - 1 and not roles.labels else "")
            axes.set_ylabel(roles.y if column == 0 else "")
        if roles.kind == "heatmap":
            images = [image for axes in panels.flat for image in axes.images]
            figure.colorbar(images[-1], ax=panels, label=roles.hue, shrink=0.7)
        elif entries := _legend_entries(chart):
            figure.legend(handles=entries, loc="outside lower center", ncols=_legend_columns(entries, figure))
        figure.suptitle(f"{fill(roles.title, 80)}\n{fill(chart.subtitle, 80)}".strip(), fontsize=10)
    return figure


def save(chart: Chart, path: Path) -> None:
    surface = FigureCanvasAgg(draw(chart))
    with _styled():
        surface.draw()
    image = Image.fromarray(np.asarray(surface.buffer_rgba())).convert("RGB")
    shades = 256 if chart.figure.kind == "heatmap" else 64  # a palette makes the file a third of the size
    image.quantize(shades, Image.Quantize.MAXCOVERAGE).save(path)


def _size(chart: Chart, rows: int, columns: int) -> tuple[float, float]:
    """In inches."""
    roles, table = chart.figure, chart.table
    if roles.kind == "heatmap":
        return max(6.4, 3.7 * columns + 1), 3.3 * rows + 1
    width = max(6.4, 3.7 * columns)
    if roles.kind == "bars" and not pd.api.types.is_numeric_dtype(table[roles.x]):  # room for the names
        width = max(width, 1.15 * min(table[roles.x].nunique(), MOST_TICKS) * columns + 0.7)
    return width, 2.5 * rows + 1


def _panel(axes: Axes, chart: Chart, row: Any, column: Any) -> None:
    roles = chart.figure
    titles = []
    for name, value in ((roles.row, row), (roles.column, column)):
        if name:
            titles.append(value if isinstance(value, str) else f"{value} {name}")
    axes.set_title(", ".join(titles))
    cells = where(where(chart.table, roles.row, row), roles.column, column)
    if cells.empty:
        return
    if roles.kind == "heatmap":
        _heatmap(axes, chart, cells)
        return
    hues = distinct(chart.table, roles.hue)
    for index, hue in enumerate(hues):
        series = where(cells, roles.hue, hue)
        if series.empty:
            continue
        if roles.kind == "bars":
            _bars(axes, chart, series, index, hues)
        else:
            _points(axes, chart, series, index, hues)
    if roles.reference:
        axes.axhline(roles.reference[1], color="0.2", linewidth=1, linestyle=":")
    if row in chart.ranges:
        axes.update_datalim([(0, height) for height in chart.ranges[row]], updatex=False)
        axes.autoscale_view()
    if pd.api.types.is_integer_dtype(cells[roles.y]):
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))


def _colour(chart: Chart, hue: Any) -> str:
    return NEUTRAL if hue is None else chart.colours[str(hue)]


def _errors(chart: Chart, series: pd.DataFrame) -> np.ndarray | None:
    """How far each interval reaches below and above its value."""
    if "low" not in series:
        return None
    value, low, high = (series[name].astype(float) for name in (chart.figure.y, "low", "high"))
    return np.clip([value - low, high - value], 0, None)


def _lacks_interval(chart: Chart, series: pd.DataFrame) -> pd.Series:
    """Estimates that rest on too little. Drawn like the rest, they would look the most certain of all."""
    if "low" not in series:  # exact values, such as counts
        return pd.Series(False, series.index)
    return series[chart.figure.y].notna() & (series.low.isna() | series.high.isna())


def _bars(axes: Axes, chart: Chart, series: pd.DataFrame, index: int, hues: list[Any]) -> None:
    roles = chart.figure
    categories = distinct(chart.table, roles.x)
    width = 0.8 / len(hues)
    places = series[roles.x].map(categories.index).astype(float) + (index - (len(hues) - 1) / 2) * width
    colours = [_colour(chart, hues[index])] * len(series)
    if not roles.hue:
        colours = [RESERVED.get(str(category), NEUTRAL) for category in series[roles.x]]
    bars = axes.bar(
        places,
        series[roles.y].astype(float),
        0.94 * width,
        yerr=_errors(chart, series),
        color=colours,
        error_kw={"linewidth": 1, "ecolor": "0.1"},
    )
    for bar, colour, is_hollow in zip(bars, colours, _lacks_interval(chart, series), strict=True):
        if is_hollow:
            bar.set(facecolor="white", edgecolor=colour, linestyle="--", linewidth=1)
    step = ceil(len(categories) / MOST_TICKS)
    names = [fill(str(category), 14) for category in categories[::step]]
    axes.set_xticks(range(0, len(categories), step), names)
    axes.axhline(0, color="0.2", linewidth=0.8)


def _points(axes: Axes, chart: Chart, series: pd.DataFrame, index: int, hues: list[Any]) -> None:
    x, y = series[chart.figure.x], series[chart.figure.y].astype(float)
    if pd.api.types.is_integer_dtype(x):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    colour, marker, dashes = _colour(chart, hues[index]), MARKERS[index % len(MARKERS)], DASHES[index % len(DASHES)]
    if chart.figure.kind == "scatter":
        axes.scatter(x, y, s=12, color=colour, marker=marker, alpha=0.6, linewidths=0)
        return
    if len(series) > MOST_MARKED_POINTS:
        axes.plot(x, y, color=colour, linestyle=dashes)
        if "low" in series:
            low, high = series.low.astype(float), series.high.astype(float)
            axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
    else:
        if pd.api.types.is_numeric_dtype(x):  # a little apart, so that no error bar hides another
            x = x + 0.012 * np.ptp(chart.table[chart.figure.x]) * (index - (len(hues) - 1) / 2)
        errors = _errors(chart, series)
        axes.errorbar(x, y, errors, color=colour, marker=marker, markersize=4, linestyle=dashes, elinewidth=1)
    hollow = _lacks_interval(chart, series)
    axes.scatter(x[hollow], y[hollow], s=30, marker=marker, facecolors="white", edgecolors=colour, zorder=3)


def _legend_entries(chart: Chart) -> list[Any]:
    roles = chart.figure
    entries: list[Any] = []
    for index, hue in enumerate(distinct(chart.table, roles.hue) if roles.hue else ()):
        colour, marker = _colour(chart, hue), MARKERS[index % len(MARKERS)]
        if roles.kind == "bars":
            entries.append(Patch(color=colour, label=str(hue)))
        elif roles.kind == "scatter":
            entries.append(Line2D([], [], color=colour, marker=marker, markersize=4, linestyle="", label=str(hue)))
        else:
            entries.append(Line2D([], [], color=colour, linestyle=DASHES[index % len(DASHES)], label=str(hue)))
    if roles.reference:
        entries.append(Line2D([], [], color="0.2", linewidth=1, linestyle=":", label=roles.reference[0]))
    if _lacks_interval(chart, chart.table).any():
        entries.append(Patch(facecolor="white", edgecolor="0.3", linestyle="--", label=NO_INTERVAL))
    return entries


def _legend_columns(entries: list[Any], figure: Figure) -> int:
    """As many as fit the figure's width."""
    inches = 0.7 + 0.07 * max(len(entry.get_label()) for entry in entries)  # a handle, and its label's characters
    return max(1, int(figure.get_figwidth() / inches))


def _heatmap(axes: Axes, chart: Chart, cells: pd.DataFrame) -> None:
    """All panels share one scale. It is centred on zero unless nothing is negative."""
    roles = chart.figure
    grid = cells.pivot_table(index=roles.y, columns=roles.x, values=roles.hue, sort=False)
    ends = [end for bounds in chart.ranges.values() for end in bounds]
    reach = max(abs(end) for end in ends) or 1
    colour_map, bottom = ("PRGn_r", -reach) if min(ends) < 0 else ("Purples", 0)
    if pd.api.types.is_integer_dtype(grid.index):
        grid = grid.reindex(range(grid.index.max() + 1))
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        axes.set_yticks(range(len(grid)), grid.index)
    values = grid.astype(float)
    axes.imshow(values, colour_map, aspect="auto", origin="lower", interpolation="none", vmin=bottom, vmax=reach)
    labels = cells.groupby(roles.x)[roles.labels].first()[grid.columns] if roles.labels else grid.columns
    axes.set_xticks(range(len(labels)), labels, rotation=90 if len(labels) > 4 else 0, fontsize=7.5)
