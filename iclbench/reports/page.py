"""What a run's report says, in order: the answer, the scorecard, the evidence, and how the run was made."""

from collections.abc import Iterator

import pandas as pd

from ..runs.results import Results
from ..runs.run import Run
from ..runs.tally import tally
from .answer import cautions, leading_sections, run_status
from .blocks import Block, Code, Grid, Heading, Items, Note, Text
from .costs import cost_blocks
from .evidence import findings_blocks
from .gate import gate_blocks, limit_blocks
from .places import models_of
from .scorecard import at_a_glance, judged_findings, scorecard

PAPERS = {
    "Paper A": "“Mechanistic Analysis of Demonstration Conflicts in In-Context Learning” (anonymous, under review)",
    "Paper B": "“How Does an LLM Process Conflicting Information In-Context?” (Naranjo Coronel, Demircan and Schulz)",
}


def report(run: Run) -> list[Block]:
    results = run.results
    blocks: list[Block] = [Heading(1, "What one wrong example costs"), Note(_subject(results))]
    if not (results.complete and results.gate):  # the gate's own blocks begin with its verdict
        blocks += run_status(results)
    if results.errors:
        blocks.append(Items(results.errors))
    if not results.complete:
        blocks.append(Text("Run its command again to finish it."))
    if results.gate or results.limits:
        blocks.append(Heading(2, "Release gate", "gate"))
    if results.gate:
        blocks += gate_blocks(results.gate, flips=3, limits=results.limits)
    if results.limits:
        blocks += limit_blocks(results.limits)
    leading = {section.finding for section in leading_sections(results)}
    blocks += findings_blocks(run, [section for section in results.sections if section.finding in leading])
    if costs := cost_blocks(results):
        opens_the_page = not any(isinstance(block, Heading) for block in blocks[1:])
        blocks += costs if opens_the_page else [Heading(2, "The cost", "cost"), *costs]
    blocks += _what_held(results)
    if notes := cautions(run):
        blocks += [Heading(2, "Keep in mind", "cautions"), Items(notes)]
    blocks += _scorecards(results)
    blocks += findings_blocks(run, [section for section in results.sections if section.finding not in leading])
    return [*blocks, *_provenance(run)]


def _subject(results: Results) -> str:
    models = models_of(results) or results.settings["models"]
    return f"{', '.join(models)}, with the {results.settings['preset']} preset"


def _what_held(results: Results) -> Iterator[Block]:
    if not results.claims:
        return
    yield Heading(2, "What held", "held")
    sources = " ".join(f"{section.paper} {section.explanation}" for section in results.sections).lower()
    if cited := [f"{name} is {citation}." for name, citation in PAPERS.items() if name.lower() in sources]:
        yield Text(" ".join(["These findings put published claims to the test.", *cited]))
    models = models_of(results)
    for model in models:
        if findings := judged_findings(results, model):
            if len(models) > 1:
                yield Heading(3, model)
            yield from at_a_glance(findings)


def _scorecards(results: Results) -> Iterator[Block]:
    models = models_of(results)
    for number, model in enumerate(models, 1):
        if findings := judged_findings(results, model):
            yield Heading(2, f"Scorecard: {model}" if len(models) > 1 else "Scorecard", f"scorecard-{number}")
            yield from scorecard(results, findings)


def _provenance(run: Run) -> Iterator[Block]:
    facts, settings = run.results.provenance, run.results.settings
    yield Heading(2, "Provenance", "provenance")
    if "command" in facts:
        yield Code(facts["command"])
    if facts.get("models"):
        yield Grid(pd.DataFrame([{"model": name, **about} for name, about in facts["models"].items()], dtype=object))
    modes = {mode for by_task in facts.get("modes", {}).values() for mode in by_task.values()}
    mode = settings["mode"] or " and ".join(sorted(modes)) or "not yet chosen"
    lines = [f"Preset {settings['preset']}, mode {mode}, seed {settings['seed']}."]
    lines += [f"Reused {count:,} earlier answers of {name}." for name, count in facts.get("reused", {}).items()]
    if "versions" in facts:
        lines.append(f"Run on {facts['date'][:10]}: {facts['hardware']}.")
        lines.append(", ".join(f"{name} {number}" for name, number in facts["versions"].items()) + ".")
    yield Items(lines)
    if notes := [f"{name}: {note}" for name, task in facts.get("tasks", {}).items() for note in task["notes"]]:
        yield Heading(3, "Tasks, and what was set aside")
        yield Items(notes)
    if run.records:
        yield Heading(3, "Answers")
        yield Text("Ties and missing answers count as wrong.")
        yield Grid(tally(run.trials))
