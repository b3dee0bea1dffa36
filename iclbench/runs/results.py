"""The content of results.json. docs/run-format.md describes it."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from ..stats.intervals import Estimate
from ..stats.verdicts import Verdict, label

FORMAT = 1
Outcome = Literal["pass", "fail", "inconclusive"]


class Stored(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="null")


class Interval(Stored):
    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.value, self.low, self.high, self.n)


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


class Flip(Stored):
    query_id: str
    position: int | None
    prompt: str
    answer: str
    baseline: str | None
    candidate: str | None


class Check(Stored):
    """One accuracy of one model on one task, against the baseline's."""

    model: str
    task: str
    condition: Literal["clean", "corrupted"]
    baseline: float
    candidate: float
    drop: Interval
    outcome: Outcome
    detectable: float
    needed: int | None
    lost: int
    gained: int
    flips: list[Flip]


class Comparison(Stored):
    baseline_model: str
    margin: float
    tests: int
    unit: str
    checks: list[Check]
    degradation: tuple[float, float]  # baseline, candidate; reported and never gated


class Limit(Stored):
    model: str
    task: str
    name: str
    limit: float
    measured: Interval
    outcome: Outcome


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
