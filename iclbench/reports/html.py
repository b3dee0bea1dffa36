"""The report as one HTML file that needs no network, with a browser of the trials."""

import base64
import gzip
import json
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from ..runs.run import Run
from ..trials.record import Record
from .blocks import Block

SHOWN_FIELDS = {"model", "task", "query_id", "shots", "position", "control", "warned", "intervention"}
SHOWN_FIELDS |= {"prompt", "changed", "answer", "prediction", "correct", "status"}


def html(blocks: Sequence[Block], run: Run) -> str:
    def embed(path: str) -> str:
        return base64.b64encode((run.folder / path).read_bytes()).decode()

    loader = FileSystemLoader(Path(__file__).parent)
    template = Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("report.html.jinja")
    named_blocks = [(type(block).__name__, block) for block in blocks]
    return template.render(blocks=named_blocks, embed=embed, trials=_packed(run) if run.records else None)


def _packed(run: Run) -> str:
    """Compressed columns. Prompts repeat most of their text, so 100,000 trials take a few megabytes."""
    records = run.records
    columns = {name: [vars(record)[name] for record in records] for name in sorted(SHOWN_FIELDS)}
    clean = {_twins(record): index for index, record in enumerate(records) if not record.wrong and not record.control}
    columns["clean"] = [clean.get(_twins(record)) for record in records]
    columns["reply"] = [_reply(record) for record in records]
    tasks = run.results.provenance.get("tasks", {})
    columns["tasksWithFixedExamples"] = [name for name, facts in tasks.items() if facts.get("examples")]
    return base64.b64encode(gzip.compress(json.dumps(columns, separators=(",", ":")).encode(), 6, mtime=0)).decode()


def _twins(record: Record) -> tuple[object, ...]:
    """What a corrupted or a control trial has in common with its clean one."""
    return record.model, record.task, record.query_id, record.rollout, record.shots, record.warned, record.intervention


def _reply(record: Record) -> str | None:
    if record.logprobs is None:
        return record.reply
    scores = sorted(((score, text) for text, score in record.logprobs.items() if score is not None), reverse=True)
    return "\n".join(f"{score:7.2f}  {text.strip()}" for score, text in scores[:5])
