"""Finds the inputs and answers in a table, and sets aside the rows that can't be used."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd

from ..errors import IclError
from .tables import Table, read_table

INPUTS = ("input", "text", "question", "prompt", "sentence", "query", "utterance")
OUTPUTS = ("output", "label", "answer", "category", "class", "target", "intent", "completion")
_BOOKKEEPING = re.compile(r"(id|idx|index|#|unnamed:? \d+)")
Kind = Literal["labels", "mapping", "rules"]


@dataclass
class Examples:
    table: Table
    input: str
    outputs: list[str]

    @property
    def inputs(self) -> pd.Series:
        return self.table.rows[self.input]

    @property
    def answers(self) -> pd.Series:
        return self.table.rows[self.outputs[0]]

    @property
    def kind(self) -> Kind:
        if len(self.outputs) > 1:
            return "rules"
        return "labels" if self.answers.nunique() <= len(self.answers) / 2 else "mapping"

    def unify_labels(self, spellings: Sequence[str] = ()) -> None:
        """`Spam` and `spam.` are one class. It takes its spelling from `spellings`, or else its commonest one."""
        used = self.answers.value_counts(sort=False).sort_values(ascending=False, kind="stable").index
        chosen = {fold(text): text for text in reversed([*spellings, *used])}
        changed = {text: chosen[fold(text)] for text in used if text != chosen[fold(text)]}
        if changed:
            self.table.rows = self.table.rows.replace({self.outputs[0]: changed})
            first, second = next(iter(changed.items()))
            self.table.notes.append(
                f"{self.table.path.name}: merged {len(changed)} spellings, such as {first!r} into {second!r}."
            )

    def drop_repeats(self) -> None:
        """Otherwise a query could turn up among its own demonstrations."""
        keyed = self.table.rows[self.outputs].assign(**{self.input: folded(self.inputs)})
        distinct = keyed[self.input][~keyed.duplicated()]
        torn = keyed[self.input].isin(distinct[distinct.duplicated()])
        self.table.set_aside(torn, "whose input has two different answers")
        self.table.set_aside(keyed[~torn].duplicated(), "repeating an earlier row")

    def require(self, count: int, what: str) -> None:
        if len(self.table.rows) < count:
            found = f"{self.table.path} has {len(self.table.rows)} usable rows, and {what} needs {count}."
            raise IclError(" ".join([found, "Add rows, or use fewer shots.", *self.table.notes[2:]]))


def fold(text: str) -> str:
    """The form in which two spellings of an answer are the same."""
    return " ".join(unicodedata.normalize("NFKC", text).lower().removesuffix(".").split())


def folded(texts: pd.Series) -> pd.Series:
    return texts.str.lower().str.replace(r"\s+", " ", regex=True)


def read_examples(path: Path, input: str | None = None, outputs: Sequence[str] = ()) -> Examples:
    table = read_table(path, [*INPUTS, *OUTPUTS, *outputs, *([input] if input else [])])
    named = [table.column(name) for name in outputs]
    given = table.column(input) if input else None
    rest = [name for name in table.rows.columns if name not in (*named, given) and not _BOOKKEEPING.fullmatch(name)]
    given = given or _usual(table, rest, INPUTS)
    if not named and (output := _usual(table, [name for name in rest if name != given], OUTPUTS)):
        named = [output]
    rest = [name for name in rest if name not in (*named, given)]
    if not given and len(rest) == 2 - bool(named):
        # Inputs vary at least as much as answers do. Short of a clear difference, they come first.
        counts = [table.rows[name].nunique() for name in rest]
        given = rest.pop(counts[-1] > 2 * counts[0])
    named = named or rest
    if not given or not named:
        raise IclError(
            f"{path}: can't tell the input and the answer from the header ({', '.join(table.rows.columns)}). "
            "Call the columns input and output, or name them in a task file."
        )
    table.notes.append(f"{path.name}: inputs from {given!r}, answers from {', '.join(map(repr, named))}.")
    table.rows = table.rows[[given, *named]]
    table.set_aside((table.rows == "").any(axis=1), "with an empty cell")
    return Examples(table, given, named)


def _usual(table: Table, columns: Sequence[str], names: Sequence[str]) -> str | None:
    found = [name for name in names if name in columns]
    if len(found) > 1:
        raise IclError(
            f"{table.path}: either {found[0]!r} or {found[1]!r} could be meant. Name the columns in a task file."
        )
    return found[0] if found else None
