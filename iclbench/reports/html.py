"""The report as one HTML file that needs no network, with a browser of the trials."""

import base64
import gzip
import json
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from ..trials.record import Record
from .blocks import Block


def html(blocks: Sequence[Block], folder: Path, records: Sequence[Record] = ()) -> str:
    loader = FileSystemLoader(Path(__file__).parent)
    template = Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("report.html.jinja")
    return template.render(
        blocks=[(type(block).__name__, block) for block in blocks],
        embed=lambda path: base64.b64encode((folder / path).read_bytes()).decode(),
        trials=_packed(records) if records else None,
    )


def _packed(records: Sequence[Record]) -> str:
    """Compressed columns. Prompts repeat most of their text, so 100,000 trials take a few megabytes."""

    def episode(record: Record) -> tuple[object, ...]:
        return (
            record.model,
            record.task,
            record.query_id,
            record.rollout,
            record.shots,
            record.warned,
            record.intervention,
        )

    clean = {episode(r): index for index, r in enumerate(records) if r.position is None and not r.control}
    plain = ("model", "task", "query_id", "shots", "position", "control", "warned", "intervention", "prompt", "changed")
    columns = {
        name: [getattr(r, name) for r in records] for name in (*plain, "answer", "prediction", "correct", "status")
    }
    columns["clean"] = [clean.get(episode(record)) for record in records]
    columns["reply"] = [_reply(record) for record in records]
    return base64.b64encode(gzip.compress(json.dumps(columns, separators=(",", ":")).encode(), 6, mtime=0)).decode()


def _reply(record: Record) -> str | None:
    if record.logprobs is None:
        return record.reply
    scores = sorted(((score, text) for text, score in record.logprobs.items() if score is not None), reverse=True)
    return "\n".join(f"{score:7.2f}  {text.strip()}" for score, text in scores[:5])
