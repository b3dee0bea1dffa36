"""Reads a data file of any known type into a tidy table."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from ..errors import IclError
from .formats.delimited import read_delimited
from .formats.documents import read_json, read_yaml
from .formats.parquet import read_parquet
from .formats.workbook import read_workbook
from .limits import check_cell, check_file
from .table import Table, header

SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".parquet", ".xlsx")


def read_table(path: Path, known: Iterable[str] = (), sheet: str | None = None) -> Table:
    """`known` column names help to tell the header from a title above it."""
    check_file(path)
    table = _read(path, {header(name) for name in known}, sheet)
    names = [header(name) or f"unnamed {index + 1}" for index, name in enumerate(table.rows.columns)]
    for name, count in Counter(names).items():
        if count > 1:
            raise IclError(f"{path} has two columns called {name!r}. Rename one.")
    table.rows, table.file_columns = table.rows.set_axis(names, axis=1), names

    columns, has_content = {}, pd.Series(False, index=table.rows.index)
    for name in names:
        if name in table.lists:
            cells = table.rows[name].map(lambda items: tuple(map(_tidy_item, items)))
            is_filled = cells.map(any)
        else:
            cells = _tidy_column(table, name)
            is_filled = cells != ""
        has_content |= is_filled
        if is_filled.any() or not name.startswith("unnamed "):
            columns[name] = cells
    if not has_content.any():
        raise table.refusal(f"{path} has no rows of data. It needs a header and rows with an input and an answer.")
    table.rows = pd.DataFrame(columns)[has_content]
    return table


def _read(path: Path, known: set[str], sheet: str | None) -> Table:
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        return read_workbook(path, known, sheet)
    if sheet is not None:
        raise IclError(f"{path} is no workbook, so it has no sheet {sheet!r}. Remove `sheet`.")
    if suffix in (".csv", ".tsv", ".txt"):
        return read_delimited(path, known)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return read_json(path)
    if suffix in (".yaml", ".yml"):
        return read_yaml(path)
    if suffix == ".parquet":
        return read_parquet(path)
    raise IclError(f"{path} is of no known type. Use one of: {', '.join(SUFFIXES)}.")


def _tidy_column(table: Table, name: str) -> pd.Series:
    """Undo only what no reader can see: outer spaces, kinds of line end and space, and decomposed accents."""
    cells = table.rows[name].astype("string[pyarrow]")
    if len(cells):
        lengths = cells.str.len()
        check_cell(table.path, lengths.idxmax(), name, lengths.max())
    return cells.str.replace("\r\n", "\n").str.replace("\u00a0", " ").str.strip().str.normalize("NFC")


def _tidy_item(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\u00a0", " ").strip())
