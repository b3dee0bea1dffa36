"""What a run's report says, in order."""

import hashlib
import re
from collections.abc import Iterator, Sequence

import pandas as pd

from ..runs.results import Measurement, Results, Section, Subject
from ..runs.run import Run
from ..runs.tally import tally
from .blocks import Block, Code, Grid, Heading, Image, Items, Text
from .gate import gate_blocks, limit_blocks
from .scorecard import LEGEND, headlines, scorecards
from .tables import titled_tables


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
    if results.gate:
        blocks += gate_blocks(results.gate, flips=3, limits=results.limits)
    if results.limits:
        blocks += limit_blocks(results.limits)
    blocks += _findings(results, [section for section in results.sections if section.summary])
    for model in dict.fromkeys(claim.model for claim in results.claims):
        blocks += _scorecard(results, model)
    blocks += _findings(results, [section for section in results.sections if not section.summary])
    return [*blocks, *_provenance(run)]


def _scorecard(results: Results, model: str) -> Iterator[Block]:
    yield Heading(2, model)
    costs = headlines([measured for measured in results.measurements if measured.model == model])
    if len(costs):
        yield Grid(costs.drop(columns="model"))
    for table in scorecards([claim for claim in results.claims if claim.model == model]):
        yield Grid(table)
    yield Text(LEGEND)


def _findings(results: Results, sections: Sequence[Section]) -> Iterator[Block]:
    for finding in dict.fromkeys(section.finding for section in sections):
        of_finding = [section for section in sections if section.finding == finding]
        yield Heading(2, finding.replace("_", " ").capitalize())
        for paragraph in filter(None, of_finding[0].explanation.split("\n\n")):
            yield Text(" ".join(paragraph.split()))
        for section in of_finding:
            yield from _section(results, section)


def _section(results: Results, section: Section) -> Iterator[Block]:
    several_models = len({other.model for other in results.sections}) > 1
    yield Heading(3, f"{section.task}, {section.model}" if several_models else section.task)
    claims = [claim for claim in results.claims if _same_subject(claim, section)]
    verdicts = [f"{claim.statement} {claim.verdict.capitalize()}. {claim.reason}" for claim in claims]
    if items := section.summary + verdicts + section.cautions + section.notes:
        yield Items(items)
    for figure in section.figures:
        yield Image(figure_path(results, section, figure.table), figure.title)
    measurements = [measured for measured in results.measurements if _same_subject(measured, section)]
    if measurements and not section.summary:  # a summary and its tables say the same in plainer words
        yield Grid(_measurements(measurements))
    yield from titled_tables(section)


def _same_subject(first: Subject, second: Subject) -> bool:
    return (first.finding, first.model, first.task) == (second.finding, second.model, second.task)


def _measurements(measurements: Sequence[Measurement]) -> pd.DataFrame:
    rows = []
    for measured in measurements:
        rows.append(
            {
                "measure": measured.metric.replace("_", " "),
                "where": ", ".join(f"{key} {value}" for key, value in measured.params.items()),
                "estimate [95%]": str(measured.estimate),
                "n": measured.n or "",
                "paper": "" if measured.paper is None else f"{measured.paper:g}",
            }
        )
    table = pd.DataFrame(rows)
    return table.loc[:, (table != "").any()]


def _provenance(run: Run) -> Iterator[Block]:
    facts, settings = run.results.provenance, run.results.settings
    yield Heading(2, "Provenance")
    if "command" in facts:
        yield Code(facts["command"])
    if facts.get("models"):
        yield Grid(pd.DataFrame([{"model": name, **about} for name, about in facts["models"].items()], dtype=object))
    used = {mode for by_task in facts.get("modes", {}).values() for mode in by_task.values()}
    mode = settings["mode"] or " and ".join(sorted(used)) or "not yet chosen"
    lines = [f"Preset {settings['preset']}, mode {mode}, seed {settings['seed']}."]
    lines += [f"Reused {count:,} earlier answers of {name}." for name, count in facts.get("reused", {}).items()]
    if "versions" in facts:
        lines.append(f"Run on {facts['date'][:10]}: {facts['hardware']}.")
        lines.append(", ".join(f"{name} {number}" for name, number in facts["versions"].items()) + ".")
    yield Items(lines)
    if notes := [f"{name}: {note}" for name, task in facts.get("tasks", {}).items() for note in task["notes"]]:
        yield from (Heading(3, "Tasks, and what was set aside"), Items(notes))
    if run.records:
        yield from (Heading(3, "Answers"), Text("Ties and missing answers count as wrong."), Grid(tally(run.trials)))
