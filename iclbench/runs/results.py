"""The content of results.json. docs/run-format.md describes it."""

from typing import Any, Literal

from ..stats.verdicts import Verdict, label
from .gate_results import Comparison, Limit
from .stored import Interval, Stored

FORMAT = 2


class Subject(Stored):
    finding: str
    model: str
    task: str


class Measurement(Interval, Subject):
    metric: str
    params: dict[str, Any] = {}
    paper: float | None = None
    holds_paper: bool | None = None  # whether the interval holds the paper's value
    headline: str | None = None  # its column in the report's opening table

    @property
    def label(self) -> str:
        return label(self.metric, self.params)


class Evidence(Measurement):
    requirement: str


class Claim(Interval, Subject):
    """Its own interval is that of its first part."""

    claim: str
    statement: str
    verdict: Verdict
    reason: str
    paper: str = ""
    parts: list[Evidence] = []


class Table(Stored):
    name: str
    title: str | None = None  # without one it is only data, for a figure or for export
    columns: list[str]
    rows: list[list[Any]]


class Figure(Stored):
    """How to draw a table. Fields name its columns; `low` and `high` columns are drawn as the interval of `y`."""

    kind: Literal["lines", "bars", "heatmap", "scatter"]
    table: str
    title: str
    x: str
    y: str
    hue: str | None = None  # in a heat map, the cells' value
    column: str | None = None  # panels
    row: str | None = None
    labels: str | None = None  # shown in place of x
    reference: tuple[str, float] | None = None  # a named horizontal line


class Section(Subject):
    explanation: str = ""
    notes: list[str] = []
    tables: list[Table] = []
    figures: list[Figure] = []


class Results(Stored):
    format: int = FORMAT
    id: str
    complete: bool = False
    settings: dict[str, Any]
    provenance: dict[str, Any] = {}
    measurements: list[Measurement] = []
    claims: list[Claim] = []
    sections: list[Section] = []
    gate: list[Comparison] = []
    limits: list[Limit] = []
    errors: list[str] = []
