"""Writes a run's report, figures and tables."""

import warnings
from pathlib import Path

import pandas as pd

from ..runs.folder import writing
from ..runs.run import Run
from . import export
from .blocks import markdown
from .figures import draw
from .html import html
from .page import figure_path, report, slug


def render(run: Run) -> Path:
    """Returns the path of report.md."""
    folder, blocks = run.folder, report(run)
    with writing(folder), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # users' text may be in any script
        for name in ("figures", "tables"):
            (folder / name).mkdir(exist_ok=True)
        for name, table in run.tables.items():
            (folder / "tables" / f"{slug(name)}.csv").write_text(export.csv(table), encoding="utf-8")
        for section in run.results.sections:
            tables = {table.name: pd.DataFrame(table.rows, columns=table.columns) for table in section.tables}
            for figure in section.figures:
                path = folder / figure_path(run.results, section, figure.table)
                draw(figure, tables[figure.table], f"{section.model} · {section.task}", path)
        (folder / "report.md").write_text(markdown(blocks), encoding="utf-8")
        (folder / "report.html").write_text(html(blocks, folder, run.records), encoding="utf-8")
    return folder / "report.md"
