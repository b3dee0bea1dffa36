"""Writes a run's report, figures and tables."""

from dataclasses import replace
from pathlib import Path

from ..runs.folder import writing
from ..runs.run import Run
from . import export
from .blocks import markdown
from .charts import charts_of
from .html import html
from .older_runs import modernised
from .page import report
from .places import figure_path, slug

FIGURES_A_PROCESS = 12  # fewer don't repay its start


def render(run: Run, figures: bool = True) -> Path:
    """Returns the path of report.md."""
    tables = run.tables  # as they were stored
    run = modernised(run)
    if not figures:
        sections = [section.model_copy(update={"figures": []}) for section in run.results.sections]
        run = replace(run, results=run.results.model_copy(update={"sections": sections}))
    folder, blocks = run.folder, report(run)
    with writing(folder):
        for name in ("figures", "tables"):
            (folder / name).mkdir(exist_ok=True)
        for name, table in tables.items():
            (folder / "tables" / f"{slug(name)}.csv").write_text(export.csv(table), encoding="utf-8")
        if any(section.figures for section in run.results.sections):
            _draw_figures(run)
        (folder / "report.md").write_text(markdown(blocks), encoding="utf-8")
        (folder / "report.html").write_text(html(blocks, run), encoding="utf-8")
    return folder / "report.md"


def _draw_figures(run: Run) -> None:
    from joblib import Parallel, cpu_count, delayed

    from .figures import save

    drawings = []
    for placed in charts_of(run.results):
        path = run.folder / figure_path(run.results, placed.section, placed.chart.figure.table)
        drawings.append(delayed(save)(placed.chart, path.resolve()))
    Parallel(max(1, min(cpu_count(), len(drawings) // FIGURES_A_PROCESS)))(drawings)
