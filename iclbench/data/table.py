"""A table of text, whatever file it came from. No cell is ever retyped: 007, NA and false stay what they were."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import IclError


@dataclass
class Table:
    path: Path
    rows: pd.DataFrame  # indexed by the number a person would find the row under: its line, sheet row or item
    notes: list[str] = field(default_factory=list)  # how the file was read, and what was set aside
    lists: set[str] = field(default_factory=set)  # the columns whose cells are tuples of texts
    nested: dict[str, pd.Series] = field(default_factory=dict)  # objects and lists, as the file has them
    has_header: bool = True
    system_message: str = ""  # of a file of conversations that all have the same one
    is_chat: bool = False  # the rows were conversations
    # Where the cells are, for writing a corrected copy:
    file_columns: list[str] = field(default_factory=list)  # all of them, in the file's order
    sheet: str = ""
    separator: str = ""
    uses_quotes: bool = True

    def note(self, text: str) -> None:
        self.notes.append(f"{self.path.name}: {text}")

    def set_aside(self, bad: pd.Series, why: str) -> None:
        if bad.any():
            self.note_set_aside(self.rows.index[bad].tolist(), why)
            self.rows = self.rows[~bad]

    def note_set_aside(self, numbers: Sequence[int], why: str) -> None:
        if numbers:
            rows = "row" if len(numbers) == 1 else "rows"
            self.note(f"set aside {len(numbers):,} {rows} {why} ({rows} {listed(numbers, 10)}).")

    def column(self, name: str) -> str:
        """The column that a user means by this name."""
        if header(name) not in self.rows:
            raise IclError(f"{self.path} has no column {name!r}. Its columns are {listed(list(self.rows), 30)}.")
        return header(name)

    def is_empty(self, name: str) -> bool:
        if name in self.lists:
            return not self.rows[name].map(any).any()
        return bool((self.rows[name] == "").all())

    def refusal(self, problem: str) -> IclError:
        """An error that also tells what was set aside, since that is often the cause."""
        return IclError("\n".join([problem, *(note for note in self.notes if "set aside" in note)]))


def header(text: str) -> str:
    """Column names are compared without regard to case or spacing."""
    return " ".join(text.casefold().split())


def listed(items: Sequence[Any], most: int = 5) -> str:
    """For messages. Texts are quoted and shortened, and their control characters escaped."""
    shown = [repr(shortened(item)) if isinstance(item, str) else str(item) for item in items[:most]]
    if len(items) > most:
        shown.append("…")
    return ", ".join(shown)


def shortened(text: str, length: int = 50) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def read_text(path: Path) -> str:
    not_text = IclError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise not_text from None
    except OSError as error:
        raise IclError(f"{path} can't be read: {error.strerror}. Check the path.") from None
    if "\0" in text:
        raise not_text
    return text


class WrittenFloat(float):
    """A JSON number that remembers its spelling, so that 3.10 isn't shown as 3.1."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


def cell_text(value: Any) -> str:
    """One value of a workbook, or of a JSON or Parquet file."""
    if isinstance(value, str):
        return value
    if isinstance(value, WrittenFloat):
        return value.text
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):  # a spreadsheet stores 7 as 7.0
        return f"{value:.15g}"
    if isinstance(value, bytes):
        return "(binary data)"
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value)
