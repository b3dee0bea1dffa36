"""Nested records as a table: a field of an object is a column with a dotted name, and a list is a tuple of texts."""

import re
import shlex
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from ...errors import IclError
from ..limits import check_cell, check_shape
from ..table import Table, cell_text, header
from . import chats, promptfoo

Cell = str | tuple[str, ...]
HALF_CHARACTER = re.compile("[\ud800-\udfff]")  # JSON can escape one half of an emoji, which no text can hold


class HoldsMessages(IclError):
    """The file is a prompt, where a table was expected."""


class _UnusableRow(Exception):
    """Why a row is set aside."""


def table_from_records(path: Path, records: Iterable[tuple[int, Any]], source: str) -> Table:
    """`records` come with their row numbers."""
    numbers: list[int] = []
    columns: dict[str, list[Cell]] = {}
    nested: dict[str, dict[int, Any]] = {}
    unusable: dict[str, list[int]] = {}
    is_chat = False
    for number, record in records:
        if not isinstance(record, dict):
            raise IclError(f'{path}, row {number}: expected an object, such as {{"input": "…", "output": "…"}}.')
        if chats.is_message(record):
            raise HoldsMessages(
                f"{path} holds a prompt's messages, not a table. Give it as --icl-prompt={shlex.quote(str(path))}, "
                "and the rows to test it on as --icl-task."
            )
        try:
            if key := chats.conversation_key(record):
                record, is_chat = chats.as_columns(record, key), True
            elif promptfoo.is_test(record):
                record = promptfoo.as_columns(record)
            cells = _flattened(record, "")
        except (_UnusableRow, chats.UnusableConversation) as why:
            unusable.setdefault(str(why), []).append(number)
            continue
        except RecursionError:
            raise IclError(f"{path}, row {number}: a value is nested too deeply. Correct it.") from None

        for name, cell in cells.items():
            if name not in columns:
                columns[name] = []
                check_shape(path, len(numbers), len(columns))
            column = columns[name]
            if len(column) < len(numbers):
                check_shape(path, len(numbers), len(columns))
                column += [""] * (len(numbers) - len(column))
            column.append(cell)
            if isinstance(cell, tuple):
                check_cell(path, number, name, sum(map(len, cell)))
        for name, value in record.items():
            if isinstance(value, (dict, list)):
                nested.setdefault(_name("", name), {})[number] = value
        numbers.append(number)

    check_shape(path, len(numbers), len(columns))
    table = Table(path, pd.DataFrame(index=numbers), is_chat=is_chat)
    table.note(f"read as {source}, with a conversation in each row." if is_chat else f"read as {source}.")
    for reason, rows in unusable.items():
        table.note_set_aside(rows, reason)
    for name, column in columns.items():
        column += [""] * (len(numbers) - len(column))
        if any(isinstance(cell, tuple) for cell in column):
            _settle_lists(table, name, column)
    table.rows = pd.DataFrame(columns, index=numbers, dtype=object)
    table.nested = {name: pd.Series(values, dtype=object) for name, values in nested.items()}
    if is_chat and numbers:
        chats.take_out_shared_turns(table)
    return table


def _settle_lists(table: Table, name: str, column: list[Cell]) -> None:
    """Make all of a column's cells tuples. If none has more than one item, make them all plain texts."""
    tuples = [cell if isinstance(cell, tuple) else (cell,) for cell in column]
    if any(len(items) > 1 for items in tuples):
        table.lists.add(name)
        column[:] = tuples
    else:
        column[:] = ["".join(items) for items in tuples]


def _flattened(value: Any, name: str) -> dict[str, Cell]:
    if isinstance(value, dict):
        cells: dict[str, Cell] = {}
        for key, inner in value.items():
            if isinstance(inner, str) and inner.isascii() and _name(name, key) not in cells:  # most cells
                cells[_name(name, key)] = inner
                continue
            inner_cells = _flattened(inner, _name(name, key))
            if not cells.keys().isdisjoint(inner_cells):
                raise _UnusableRow(f"with two fields called {_name(name, key)!r}")
            cells |= inner_cells
        return cells
    if isinstance(value, list | tuple):
        return _flattened_list(value, name)
    return {name: _whole_characters(cell_text(value))}


def _flattened_list(values: Iterable[Any], name: str) -> dict[str, Cell]:
    """A list of objects gives a list for each of their fields."""
    lists: dict[str, list[str]] = {}
    for value in values:
        for field, cell in _flattened(value, name).items():
            lists.setdefault(field, []).extend(cell if isinstance(cell, tuple) else [cell])
    return {field: tuple(items) for field, items in lists.items()}


@lru_cache(maxsize=4096)
def _name(parent: str, key: Any) -> str:
    name = header(_whole_characters(str(key)))
    return f"{parent}.{name}" if parent else name


def _whole_characters(text: str) -> str:
    if not text.isascii() and HALF_CHARACTER.search(text):
        raise _UnusableRow("with half of an emoji or other character")
    return text
