"""The content of results.json. docs/run-format.md describes it."""

from typing import Any, Literal

from .gate_results import Comparison, Limit
from .stored import Interval, Stored

FORMAT = 2
Verdict = Literal["reproduced", "not reproduced", "inconclusive", "not applicable", "not run"]


def label(metric: str, params: dict[str, Any]) -> str:
    return f"{metric}[{', '.join(f'{key}={value}' for key, value in params.items())}]" if params else metric


class Subject(Stored):
    finding: str
    model: str
    task: str

    @property
    def subject(self) -> tuple[str, str, str]:
        return self.finding, self.model, self.task


class Metric(Interval):
    metric: str
    params: dict[str, Any] = {}
    paper: float | None = None
    holds_paper: bool | None = None  # whether the interval holds the paper's value
    headline: str | None = None  # its column in the report's opening table

    @property
    def label(self) -> str:
        return label(self.metric, self.params)


class Measurement(Metric, Subject):
    """A metric of one finding, model and task."""


class Evidence(Measurement):
    requirement: str
    name: str = ""  # the metric, in words
    verdict: Verdict | None = None  # on this part alone


class ClaimResult(Interval, Subject):
    """Its own interval is that of its first part, which is one that decided it."""

    claim: str
    statement: str
    verdict: Verdict
    reason: str
    paper: str = ""
    level: float = 0.95  # of its intervals. An early look has a higher one, so that 95% holds over all looks.
    parts: list[Evidence] = []


class Table(Stored):
    name: str
    title: str | None = None  # without one it is only data, for a figure or for export
    columns: list[str]
    rows: list[list[Any]]
    intervals: list[str] = []  # each of these columns, X, has its interval in the columns `X low` and `X high`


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
    title: str = ""
    paper: str = ""  # which paper, and where in it
    answer: str = ""  # the result, in plain sentences
    explanation: str = ""
    summary: list[str] = []  # on a user's own data, a summary comes before the papers' claims
    notes: list[str] = []
    cautions: list[str] = []  # notes that the terminal shows too
    tables: list[Table] = []
    figures: list[Figure] = []
    mask_names: dict[str, str] = {}  # a mask as trials record it → what it is, such as "5 random heads"


class Produced(Stored):
    """What a run's jobs produce, besides trials."""

    measurements: list[Measurement] = []
    claims: list[ClaimResult] = []
    sections: list[Section] = []
    gate: list[Comparison] = []
    limits: list[Limit] = []
    errors: list[str] = []


class Results(Produced):
    format: int = FORMAT
    id: str
    complete: bool = False
    settings: dict[str, Any]
    provenance: dict[str, Any] = {}
