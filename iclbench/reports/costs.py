"""What a wrong example costs: the sentences and the table that open a report on the papers."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from ..runs.results import Measurement, Results, Section
from ..stats.intervals import Estimate
from .answer import answer_of
from .blocks import Block, Grid, Note, Text
from .places import models_of

COST = "cost"


@dataclass(frozen=True)
class Term:
    unit: str
    meaning: str


# Headlines that are shares of the queries. Any other is shown as it was measured.
TERMS = {
    "no examples": Term("%", "accuracy when the prompt shows no examples"),
    "clean": Term("%", "accuracy when every example is right"),
    "one wrong": Term("%", "accuracy when one example has a wrong answer"),
    COST: Term(" points", "clean less one wrong, in percentage points"),
}


def hundredths(share: float) -> int:
    """Rounded before it is scaled, so that what prints as 0.23 elsewhere is never 22 points."""
    return round(100 * round(float(share), 2))


def in_hundredths(estimate: Estimate, unit: str) -> str:
    """Such as `14 points (9 to 19)`."""
    if estimate.value is None:
        return "–"
    text = f"{hundredths(estimate.value)}{unit}"
    if estimate.low is not None and estimate.high is not None:
        text += f" ({hundredths(estimate.low)} to {hundredths(estimate.high)})"
    return text


def headlines(measurements: Sequence[Measurement], with_units: bool = False) -> pd.DataFrame:
    """A row for each model and task, and a column for each measurement that a finding marked as a headline."""
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for measured in measurements:
        if measured.headline:
            row = rows.setdefault((measured.model, measured.task), {"model": measured.model, "task": measured.task})
            if with_units and measured.headline in TERMS:
                row[measured.headline] = in_hundredths(measured.estimate, TERMS[measured.headline].unit)
            else:
                row[measured.headline] = str(measured.estimate)
    return pd.DataFrame(rows.values())


def cost_sections(results: Results) -> list[Section]:
    """Those that measured the cost. Their answers are the report's first."""
    subjects = {measured.subject for measured in results.measurements if measured.headline == COST}
    return [section for section in results.sections if section.subject in subjects and section.answer]


def cost_blocks(results: Results) -> list[Block]:
    table = headlines(results.measurements, with_units=True)
    if table.empty:
        return []
    several_models = len(models_of(results)) > 1
    blocks: list[Block] = []
    for section in cost_sections(results):
        answer = answer_of(results, section)
        blocks.append(Text(f"{section.model}: {answer}" if several_models else answer, strong=True))
    if not several_models:
        table = table.drop(columns="model")
    meanings = [f"{name.capitalize()}: {term.meaning}." for name, term in TERMS.items() if name in table]
    caption = " ".join([*meanings, "In brackets is the range that the data allow, at 95% confidence or more."])
    return [*blocks, Grid(table), Note(caption)]
