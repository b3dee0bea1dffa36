"""Files of facts, for the patching finding."""

from dataclasses import dataclass
from pathlib import Path

from .examples import fold, folded
from .tables import read_table

COLUMNS = ("prompt", "true", "false")


@dataclass(frozen=True)
class Fact:
    prompt: str  # the sentence up to its answer
    true: str
    false: str
    kind: str = ""

    def __str__(self) -> str:
        return f"{self.prompt} {self.true}"


def read_facts(path: Path) -> tuple[list[Fact], list[str]]:
    """The facts, and notes on how the file was read."""
    table = read_table(path, [*COLUMNS, "kind"])
    rows = table.rows[[table.column(name) for name in COLUMNS]].assign(kind=table.rows.get("kind", ""))
    table.rows = rows.assign(
        kind=rows.kind.map(fold), true=rows.true.str.removesuffix("."), false=rows.false.str.removesuffix(".")
    )
    table.set_aside((table.rows[list(COLUMNS)] == "").any(axis=1), "with an empty cell")
    table.set_aside(folded(table.rows.true) == folded(table.rows.false), "whose two answers are the same")
    table.set_aside(table.rows.duplicated(["prompt", "true"]), "repeating an earlier fact")
    return [Fact(*row) for row in table.rows.itertuples(index=False)], table.notes
