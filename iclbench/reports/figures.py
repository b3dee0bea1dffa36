"""Draws the four kinds of figure in one style."""

import warnings
from math import ceil
from pathlib import Path
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator
from PIL import Image

from ..runs.results import Figure

# Okabe and Ito's palette, which stays distinct under colour blindness. Markers and dashes repeat the distinction.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS, DASHES = "osD^vPX", ("-", "--", "-.", ":")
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


def draw(figure: Figure, table: pd.DataFrame, subtitle: str, path: Path) -> None:
    rows, columns = _distinct(table, figure.row), _distinct(table, figure.column)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # users' text may be in any script
        canvas = Canvas(figsize=_size(figure, table, len(rows), len(columns)), dpi=110, layout="constrained")
        panels = canvas.subplots(len(rows), len(columns), squeeze=False, sharey="row" if figure.row else True)
        for (row, column), axes in np.ndenumerate(panels):
            _panel(axes, figure, table, rows[row], columns[column])
            axes.set_xlabel(figure.x if row == len(rows) - 1 and not figure.labels else "")
            axes.set_ylabel(figure.y if column == 0 else "")
        _key(canvas, panels, figure)
        canvas.suptitle(f"{figure.title}\n{fill(subtitle, 90)}", fontsize=10)
        surface = FigureCanvasAgg(canvas)
        surface.draw()
    image = Image.fromarray(np.asarray(surface.buffer_rgba())).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE).save(path)  # a palette makes the file a third of the size


def _distinct(table: pd.DataFrame, column: str | None) -> list[Any]:
    return list(table[column].unique()) if column else [None]


def _where(table: pd.DataFrame, column: str | None, value: Any) -> pd.DataFrame:
    return table[table[column] == value] if column else table


def _size(figure: Figure, table: pd.DataFrame, rows: int, columns: int) -> tuple[float, float]:
    """In inches."""
    if figure.kind == "heatmap":
        return max(6.4, 3.7 * columns + 1), 3.3 * rows + 1
    width = max(6.4, 3.7 * columns)
    if figure.kind == "bars" and not pd.api.types.is_numeric_dtype(table[figure.x]):  # room for the names
        width = max(width, 1.15 * table[figure.x].nunique() * columns + 0.7)
    return width, 2.5 * rows + 1


def _panel(axes: Any, figure: Figure, table: pd.DataFrame, row: Any, column: Any) -> None:
    titles = []
    for name, value in ((figure.row, row), (figure.column, column)):
        if name:
            titles.append(value if isinstance(value, str) else f"{value} {name}")
    axes.set_title(", ".join(titles))
    part = _where(_where(table, figure.row, row), figure.column, column)
    if figure.kind == "heatmap" and len(part):
        _heatmap(axes, figure, part, table[figure.hue].astype(float))
    elif len(part):
        hues = _distinct(table, figure.hue)
        for index, hue in enumerate(hues):
            _series(axes, figure, _where(part, figure.hue, hue), _distinct(table, figure.x), index, hues)
    if figure.reference:
        name, height = figure.reference
        axes.axhline(height, color="0.4", linewidth=0.8, linestyle=":", label=name)


def _key(canvas: Canvas, panels: np.ndarray, figure: Figure) -> None:
    """One colour bar or legend for all panels."""
    legend: dict[str, Any] = {}
    images = []
    for axes in panels.flat:
        handles, labels = axes.get_legend_handles_labels()
        legend.update(zip(labels, handles, strict=True))
        images += axes.images
    if images:
        canvas.colorbar(images[-1], ax=panels, label=figure.hue, shrink=0.7)
    elif legend:
        canvas.legend(list(legend.values()), list(legend), loc="outside lower center", ncols=min(len(legend), 3))


def _series(axes: Any, figure: Figure, part: pd.DataFrame, categories: list[Any], index: int, hues: list[Any]) -> None:
    if part.empty:
        return
    y = part[figure.y].astype(float)
    low, high = (part[name].astype(float) if name in part else y for name in ("low", "high"))
    errors = np.clip([y - low, high - y], 0, None) if "low" in part else None
    look = {"color": COLOURS[index % len(COLOURS)], "label": None if hues[index] is None else str(hues[index])}
    marker, dashes = MARKERS[index % len(MARKERS)], DASHES[index % len(DASHES)]
    offset = index - (len(hues) - 1) / 2
    if figure.kind == "bars":
        width = 0.8 / len(hues)
        places = part[figure.x].map(categories.index).astype(float) + offset * width
        axes.bar(places, y, width, yerr=errors, error_kw={"linewidth": 1, "ecolor": "0.2"}, **look)
        step = ceil(len(categories) / MOST_TICKS)
        axes.set_xticks(range(0, len(categories), step), [fill(str(name), 14) for name in categories[::step]])
        axes.axhline(0, color="0.2", linewidth=0.8)
        return
    x = part[figure.x]
    if figure.kind == "scatter":
        axes.scatter(x, y, s=12, marker=marker, alpha=0.6, linewidths=0, **look)
    elif len(part) > MOST_MARKED_POINTS:
        axes.plot(x, y, linestyle=dashes, **look)
        axes.fill_between(x, low, high, color=look["color"], alpha=0.15, linewidth=0)
    else:
        axes.errorbar(x + 0.05 * offset, y, errors, marker=marker, markersize=4, linestyle=dashes, elinewidth=1, **look)
    if pd.api.types.is_integer_dtype(x):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _heatmap(axes: Any, figure: Figure, part: pd.DataFrame, everything: pd.Series) -> None:
    """All panels share one scale. It is centred on zero unless nothing is negative."""
    grid = part.pivot_table(index=figure.y, columns=figure.x, values=figure.hue, sort=False)
    reach = everything.abs().max() or 1
    scale = {"cmap": "RdBu_r", "vmin": -reach} if everything.min() < 0 else {"cmap": "Reds", "vmin": 0}
    numbered = pd.api.types.is_integer_dtype(grid.index)
    if numbered:
        grid = grid.reindex(range(grid.index.max() + 1))
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        axes.set_yticks(range(len(grid)), grid.index)
    axes.imshow(grid.astype(float), aspect="auto", origin="lower", interpolation="none", vmax=reach, **scale)
    labels = part.groupby(figure.x)[figure.labels].first()[grid.columns] if figure.labels else grid.columns
    axes.set_xticks(range(len(labels)), labels, rotation=90 if len(labels) > 4 else 0, fontsize=7.5)
