"""What a run's report says, in order."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from ..runs.results import Measurement, Results, Section
from ..runs.run import Run
from ..runs.tally import tally
from .blocks import Block, Code, Grid, Heading, Image, Items, Text
from .gate import gate_blocks, limit_blocks
from .scorecard import LEGEND, headlines, scorecards


def slug(text: str) -> str:
    """A file name for any text. Where something had to go, a hash keeps names apart."""
    safe = re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[-80:]
    return safe if safe == text else f"{safe}-{hashlib.sha256(text.encode()).hexdigest()[:6]}".lstrip("-")


def figure_path(results: Results, section: Section, name: str) -> str:
    models = list(dict.fromkeys(other.model for other in results.sections))
    number = f"-{models.index(section.model) + 1}" if len(models) > 1 else ""
    return f"figures/{slug(f'{section.finding}-{name}-{section.task}')}{number}.png"


def report(run: Run) -> list[Block]:
    results = run.results
    blocks: list[Block] = [Heading(1, "What one wrong example costs")]
    if not results.complete:
        blocks.append(Text("This run is incomplete. Run its command again to finish it.", strong=True))
    if results.errors:
        blocks.append(Items(results.errors))
    if results.gate or results.limits:
        blocks.append(Heading(2, "Release gate"))
        blocks += gate_blocks(results.gate, flips=3) if results.gate else []
        blocks += limit_blocks(results.limits) if results.limits else []
    for model in dict.fromkeys(claim.model for claim in results.claims):
        blocks.append(Heading(2, model))
        costs = headlines([found for found in results.measurements if found.model == model])
        blocks += [Grid(costs.drop(columns="model"))] if len(costs) else []
        blocks += [*map(Grid, scorecards([claim for claim in results.claims if claim.model == model])), Text(LEGEND)]
    for finding in dict.fromkeys(section.finding for section in results.sections):
        sections = [section for section in results.sections if section.finding == finding]
        blocks.append(Heading(2, finding.replace("_", " ").capitalize()))
        blocks += [Text(" ".join(part.split())) for part in sections[0].explanation.split("\n\n") if part]
        for section in sections:
            blocks += _section(results, section)
    return [*blocks, *_provenance(run)]


def _section(results: Results, section: Section) -> Iterator[Block]:
    def own(items: Sequence[Any]) -> list[Any]:
        return [i for i in items if (i.finding, i.model, i.task) == (section.finding, section.model, section.task)]

    several = len({other.model for other in results.sections}) > 1
    yield Heading(3, f"{section.task}, {section.model}" if several else section.task)
    verdicts = [f"{claim.statement} {claim.verdict.capitalize()}. {claim.reason}" for claim in own(results.claims)]
    if verdicts or section.notes:
        yield Items(verdicts + section.notes)
    for figure in section.figures:
        yield Image(figure_path(results, section, figure.table), figure.title)
    if measurements := own(results.measurements):
        yield Grid(_measurements(measurements))
    for table in section.tables:
        if table.title:
            yield from (
                Text(table.title, strong=True),
                Grid(pd.DataFrame(table.rows, columns=table.columns, dtype=object)),
            )


def _measurements(measurements: Sequence[Measurement]) -> pd.DataFrame:
    rows = [
        {
            "measure": found.metric.replace("_", " "),
            "where": ", ".join(f"{key} {value}" for key, value in found.params.items()),
            "estimate [95%]": str(found.estimate),
            "n": found.n or "",
            "paper": "" if found.paper is None else f"{found.paper:g}",
        }
        for found in measurements
    ]
    table = pd.DataFrame(rows)
    return table.loc[:, (table != "").any()]


def _provenance(run: Run) -> Iterator[Block]:
    facts, settings = run.results.provenance, run.results.settings
    yield Heading(2, "Provenance")
    if "command" in facts:
        yield Code(facts["command"])
    if facts.get("models"):
        yield Grid(pd.DataFrame([{"model": name, **about} for name, about in facts["models"].items()], dtype=object))
    lines = [f"Preset {settings['preset']}, mode {settings['mode']}, seed {settings['seed']}."]
    if "versions" in facts:
        lines.append(f"Run on {facts['date'][:10]}: {facts['hardware']}.")
        lines.append(", ".join(f"{name} {number}" for name, number in facts["versions"].items()) + ".")
    yield Items(lines)
    if notes := [f"{name}: {note}" for name, task in facts.get("tasks", {}).items() for note in task["notes"]]:
        yield from (Heading(3, "Tasks, and what was set aside"), Items(notes))
    if run.records:
        yield from (Heading(3, "Answers"), Text("Ties and missing answers count as wrong."), Grid(tally(run.trials)))
