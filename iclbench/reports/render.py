"""Writes a run's report, figures and tables."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from ..runs.folder import writing
from ..runs.run import Run
from . import export
from .blocks import markdown
from .html import html
from .page import figure_path, report, slug

FIGURES_A_PROCESS = 12  # fewer don't repay its start


def render(run: Run, figures: bool = True) -> Path:
    """Returns the path of report.md."""
    if not figures:
        sections = [section.model_copy(update={"figures": []}) for section in run.results.sections]
        run = replace(run, results=run.results.model_copy(update={"sections": sections}))
    folder, blocks = run.folder, report(run)
    with writing(folder):
        for name in ("figures", "tables"):
            (folder / name).mkdir(exist_ok=True)
        for name, table in run.tables.items():
            (folder / "tables" / f"{slug(name)}.csv").write_text(export.csv(table), encoding="utf-8")
        if any(section.figures for section in run.results.sections):
            _draw_figures(run)
        (folder / "report.md").write_text(markdown(blocks), encoding="utf-8")
        (folder / "report.html").write_text(html(blocks, run), encoding="utf-8")
    return folder / "report.md"


def _draw_figures(run: Run) -> None:
    from joblib import Parallel, cpu_count, delayed

    from .figures import draw

    drawings = []
    for section in run.results.sections:
        tables = {table.name: pd.DataFrame(table.rows, columns=table.columns) for table in section.tables}
        for figure in section.figures:
            path = run.folder / figure_path(run.results, section, figure.table)
            subtitle = f"{section.model} · {section.task}"
            drawings.append(delayed(draw)(figure, tables[figure.table], subtitle, path.resolve()))
    Parallel(max(1, min(cpu_count(), len(drawings) // FIGURES_A_PROCESS)))(drawings)
