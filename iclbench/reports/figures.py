"""Draws the four kinds of figure in one style."""

import warnings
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


def draw(figure: Figure, table: pd.DataFrame, subtitle: str, path: Path) -> None:
    def values(column: str | None) -> list[Any]:
        return list(table[column].unique()) if column else [None]

    def where(part: pd.DataFrame, column: str | None, value: Any) -> pd.DataFrame:
        return part[part[column] == value] if column else part

    rows, columns, is_map = values(figure.row), values(figure.column), figure.kind == "heatmap"
    size = (max(6.4, 3.7 * len(columns) + is_map), (3.3 if is_map else 2.5) * len(rows) + 1)
    if figure.kind == "bars" and not pd.api.types.is_numeric_dtype(table[figure.x]):  # room for the names
        size = (max(size[0], 1.15 * len(values(figure.x)) * len(columns) + 0.7), size[1])
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # users' text may be in any script
        canvas = Canvas(figsize=size, dpi=110, layout="constrained")
        panels = canvas.subplots(len(rows), len(columns), squeeze=False, sharey="row" if figure.row else True)
        for (i, j), axes in np.ndenumerate(panels):
            part = where(where(table, figure.row, rows[i]), figure.column, columns[j])
            named = [(name, value) for name, value in ((figure.row, rows[i]), (figure.column, columns[j])) if name]
            axes.set_title(", ".join(value if isinstance(value, str) else f"{value} {name}" for name, value in named))
            axes.set(xlabel=figure.x if i == len(rows) - 1 and not figure.labels else "", ylabel="" if j else figure.y)
            if is_map and len(part):
                image = _heatmap(axes, figure, part, table[figure.hue].astype(float))
            elif len(part):
                hues = values(figure.hue)
                for index, hue in enumerate(hues):
                    _series(axes, figure, where(part, figure.hue, hue), values(figure.x), index, hues)
            if figure.reference:
                axes.axhline(figure.reference[1], color="0.4", linewidth=0.8, linestyle=":", label=figure.reference[0])
        legend = {label: h for axes in panels.flat for h, label in zip(*axes.get_legend_handles_labels(), strict=True)}
        if is_map:
            canvas.colorbar(image, ax=panels, label=figure.hue, shrink=0.7)
        elif legend:
            canvas.legend(
                legend.values(), legend, loc="outside lower center", ncols=len(legend) if len(legend) < 4 else 3
            )
        canvas.suptitle(f"{figure.title}\n{fill(subtitle, 90)}", fontsize=10)
        surface = FigureCanvasAgg(canvas)
        surface.draw()
    # A palette makes the file a third of the size.
    Image.fromarray(np.asarray(surface.buffer_rgba())).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        path
    )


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
        step = -(-len(categories) // 16)
        axes.set_xticks(range(0, len(categories), step), [fill(str(name), 14) for name in categories[::step]])
        axes.axhline(0, color="0.2", linewidth=0.8)
        return
    x = part[figure.x]
    if figure.kind == "scatter":
        axes.scatter(x, y, s=12, marker=marker, alpha=0.6, linewidths=0, **look)
    elif len(part) > 12:
        axes.plot(x, y, linestyle=dashes, **look)
        axes.fill_between(x, low, high, color=look["color"], alpha=0.15, linewidth=0)
    else:
        axes.errorbar(x + 0.05 * offset, y, errors, marker=marker, markersize=4, linestyle=dashes, elinewidth=1, **look)
    if pd.api.types.is_integer_dtype(x):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _heatmap(axes: Any, figure: Figure, part: pd.DataFrame, everything: pd.Series) -> Any:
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
    image = axes.imshow(grid.astype(float), aspect="auto", origin="lower", interpolation="none", vmax=reach, **scale)
    labels = part.groupby(figure.x)[figure.labels].first()[grid.columns] if figure.labels else grid.columns
    axes.set_xticks(range(len(labels)), labels, rotation=90 if len(labels) > 4 else 0, fontsize=7.5)
    return image
