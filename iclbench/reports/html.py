"""The report as one HTML file that needs no network, with a browser of the trials."""

import base64
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from ..runs.run import Run
from .blocks import Block, Heading, parts_of
from .browser import counts, packed
from .trial_labels import TrialLabels

TONES = {"reproduced": "good", "pass": "good", "not reproduced": "bad", "fail": "bad", "inconclusive": "open"}


def html(blocks: Sequence[Block], run: Run) -> str:
    def embed(path: str) -> str:
        return base64.b64encode((run.folder / path).read_bytes()).decode()

    environment = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)
    labels = TrialLabels(run)
    return environment.get_template("report.html.jinja").render(
        blocks=blocks,
        contents=[block for block in blocks if isinstance(block, Heading) and block.level == 2],
        trials=packed(labels) if run.records else None,
        counts=counts(labels) if run.records else None,
        tones=TONES,
        embed=embed,
        parts_of=parts_of,
        kind_of=lambda block: type(block).__name__,
    )
