"""Each finding in full: what it asks, its verdicts with their reasons, its figures and its numbers."""

from collections import Counter
from collections.abc import Iterator, Sequence

import pandas as pd

from ..runs.results import ClaimResult, Measurement, Results, Section
from ..runs.run import Run
from .blocks import Block, Folded, Grid, Heading, Image, Items, Link, Note, Text
from .places import figure_path, finding_anchor, models_of, section_anchor, trials_view
from .scorecard import TESTED
from .tables import titled_tables

COLUMNS = "In brackets is the interval, at 95% confidence or more. n counts independent cases, such as queries."


def findings_blocks(run: Run, sections: Sequence[Section]) -> Iterator[Block]:
    trials = _trials_counted(run)
    for finding in dict.fromkeys(section.finding for section in sections):
        of_finding = [section for section in sections if section.finding == finding]
        first = of_finding[0]
        explanation = [Text(" ".join(paragraph.split())) for paragraph in first.explanation.split("\n\n") if paragraph]
        yield Heading(2, first.title, finding_anchor(finding))
        if first.paper:
            yield Note(first.paper)
        if not first.summary:
            yield from explanation
        for section in of_finding:
            yield from _section(run.results, section)
            if count := trials[section.title, section.model, section.task]:
                view = trials_view({"in": section.title, "model": section.model, "task": section.task})
                yield Text(Link(f"Browse its {count:,} trials", view))
        if first.summary:  # the answer comes first
            yield from explanation


def _trials_counted(run: Run) -> Counter[tuple[str, str, str]]:
    """By a finding's title, which the trial browser knows it by, and by model and task."""
    titles = {section.finding: section.title for section in run.results.sections}
    counts: Counter[tuple[str, str, str]] = Counter()
    for record in run.records:
        counts.update({(titles.get(finding, finding), record.model, record.task) for finding in record.findings})
    return counts


def _section(results: Results, section: Section) -> Iterator[Block]:
    title = f"{section.task}, {section.model}" if len(models_of(results)) > 1 else section.task
    yield Heading(3, title, section_anchor(results, section))
    if section.answer and not section.summary:
        yield Text(section.answer, strong=True)
    claims = [claim for claim in results.claims if claim.subject == section.subject]
    if section.summary:
        yield Items(section.summary)
    if claims:
        rows = [[claim.statement, claim.verdict, claim.reason] for claim in claims]
        yield Grid(pd.DataFrame(rows, columns=["claim", "verdict", "why"]))
    if notes := section.cautions + section.notes:
        yield Items(notes)
    for figure in section.figures:
        yield Image(figure_path(results, section, figure.table), figure.title)
    with_intervals = {table.name for table in section.tables if "low" in table.columns}
    if any(figure.table in with_intervals and figure.kind != "heatmap" for figure in section.figures):
        yield Note("Whiskers and bands are intervals, at 95% confidence or more.")
    yield from titled_tables(section)
    if several_parts := [claim for claim in claims if claim.verdict in TESTED and len(claim.parts) > 1]:
        yield Folded("The parts of each claim", [Grid(_parts(several_parts))])
    measurements = [measured for measured in results.measurements if measured.subject == section.subject]
    if measurements and not section.summary:  # a summary and its tables say the same in plainer words
        yield Folded("All measurements", [Grid(_measurements(measurements)), Note(COLUMNS)])


def _parts(claims: Sequence[ClaimResult]) -> pd.DataFrame:
    rows = []
    for claim in claims:
        for number, part in enumerate(claim.parts):
            statement = "" if number else claim.statement
            rows.append([statement, part.name, str(part.estimate), part.requirement, part.verdict or ""])
    return pd.DataFrame(rows, columns=["claim", "part", "estimate", "must be", "verdict"])


def _measurements(measurements: Sequence[Measurement]) -> pd.DataFrame:
    rows = []
    for measured in measurements:
        rows.append(
            {
                "measure": measured.metric.replace("_", " "),
                "where": "; ".join(f"{key}: {value}" for key, value in measured.params.items()),
                "estimate": str(measured.estimate),
                "n": measured.n or "",
                "paper's value": "" if measured.paper is None else f"{measured.paper:g}",
            }
        )
    table = pd.DataFrame(rows)
    return table.loc[:, (table != "").any()]
