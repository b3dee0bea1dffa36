"""Files of facts, for the patching finding."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import IclError
from .examples import fold, folded
from .table import listed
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
    used = [*COLUMNS, "kind"]
    table = read_table(path, used)
    if lists := sorted(table.lists.intersection(used)):
        raise IclError(f"{path}: the column {lists[0]!r} holds lists. Give each fact one text there.")
    if unused := [name for name in table.rows if name not in used]:
        table.note(f"columns not used: {listed(unused)}.")

    rows = table.rows[[table.column(name) for name in COLUMNS]].assign(kind=table.rows.get("kind", ""))
    table.rows = rows.assign(
        kind=rows.kind.map(fold), true=rows.true.str.removesuffix("."), false=rows.false.str.removesuffix(".")
    )
    table.set_aside((table.rows[list(COLUMNS)] == "").any(axis=1), "with an empty cell")
    table.set_aside(folded(table.rows.true) == folded(table.rows.false), "whose two answers are the same")
    table.set_aside(table.rows.duplicated(["prompt", "true"]), "repeating an earlier fact")
    if table.rows.empty:
        raise table.refusal(f"{path} has no usable facts. Each needs a prompt, and a true and a false answer.")
    return [Fact(*row) for row in table.rows.itertuples(index=False)], table.notes
