"""Reads a data file into a table of text. No cell is ever retyped: 007, NA and false stay what they were."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import IclError, first_line

MOST_BYTES, MOST_ROWS = 500 << 20, 5_000_000
DELIMITERS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}
HEAD = 200  # rows that decide the delimiter and the header


@dataclass
class Table:
    path: Path
    rows: pd.DataFrame  # indexed by the number a person would find the row under: its line, sheet row or item
    notes: list[str] = field(default_factory=list)  # how the file was read, and what was set aside

    def set_aside(self, bad: pd.Series, why: str) -> None:
        self.note_rows(self.rows.index[bad].tolist(), why)
        self.rows = self.rows[~bad]

    def note_rows(self, numbers: Sequence[int], why: str) -> None:
        if numbers:
            named = ", ".join(map(str, numbers[:10])) + (", …" if len(numbers) > 10 else "")
            rows = "row" if len(numbers) == 1 else "rows"
            self.notes.append(f"{self.path.name}: set aside {len(numbers)} {rows} {why} ({rows} {named}).")

    def column(self, name: str) -> str:
        if header(name) not in self.rows:
            raise IclError(f"{self.path} has no column {name!r}. Its header has: {', '.join(self.rows.columns)}.")
        return header(name)


def header(text: str) -> str:
    return " ".join(text.casefold().split())


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        text = "\0"
    except OSError as error:
        raise IclError(f"{path} can't be read: {error.strerror}. Check the path.") from None
    if "\0" in text:
        raise IclError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).")
    return text


def read_table(path: Path, known: Iterable[str] = ()) -> Table:
    """`known` column names help to tell the header from a title above it."""
    if not path.is_file():
        raise IclError(f"There is no file {path}. Check the path.")
    if path.suffix.lower() not in READERS:
        raise IclError(f"{path} is of no known type. Use one of: {', '.join(READERS)}.")
    if path.stat().st_size > MOST_BYTES:
        raise IclError(f"{path} is over the limit of {MOST_BYTES >> 20} MiB. Give a sample of it.")
    table = READERS[path.suffix.lower()](path, {header(name) for name in known})
    _check_rows(path, len(table.rows))
    names = [header(str(name)) or f"unnamed {index + 1}" for index, name in enumerate(table.rows.columns)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise IclError(f"{path} has two columns called {twice[0]!r}. Rename one.")
    rows = table.rows.set_axis(names, axis=1).fillna("").astype("string[pyarrow]")
    rows = rows.apply(lambda cells: cells.str.replace("\r\n", "\n").str.replace("\u00a0", " "))
    rows = rows.apply(lambda cells: cells.str.strip().str.normalize("NFC"))
    filled = rows != ""
    table.rows = rows.loc[filled.any(axis=1), filled.any()]
    if table.rows.empty:
        raise IclError(f"{path} has no rows of data. It needs a header and rows with an input and an answer.")
    return table


def _check_rows(path: Path, count: int) -> None:
    if count > MOST_ROWS:
        raise IclError(f"{path} is over the limit of {MOST_ROWS:,} rows. Give a sample of it.")


def _delimited(path: Path, known: set[str]) -> Table:
    text = read_text(path)
    _check_rows(path, text.count("\n") - 1)
    csv.field_size_limit(MOST_BYTES)

    def regularity(delimiter: str) -> tuple[bool, int]:
        rows = list(islice(csv.reader(io.StringIO(text[: 1 << 20]), delimiter=delimiter), HEAD))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return any(_names_in(row, known) > 1 for row in rows), max(widths.values(), default=0)

    delimiter = max(DELIMITERS, key=regularity)
    # Not strict, so that spaces after a closing quote pass. The check for an unclosed quote is below.
    reader = csv.reader(io.StringIO(text + "\n\0"), delimiter=delimiter, skipinitialspace=True)
    rows, numbers, line = [], [], 1
    for row in reader:
        if reader.line_num > line and row != ["\0"]:
            _check_quotes(path, line, row, reader.line_num - line + 1, delimiter)
        rows.append(row)
        numbers.append(line)
        line = reader.line_num + 1
    return _from_grid(path, rows[:-1], numbers[:-1], known, f"text separated by {DELIMITERS[delimiter]}")


def _check_quotes(path: Path, line: int, row: list[str], lines: int, delimiter: str) -> None:
    """A quote that was never meant to open a cell swallows the following rows, up to the next quote or the end."""
    swallowed = any(
        sum(delimiter in part for part in cell.split("\n")) >= max(2, lines - 1) and '"' in cell for cell in row
    )
    if swallowed or any("\0" in cell for cell in row):
        raise IclError(f'{path}, row {line}: a quote is never closed. Close it, and write quotes inside a cell as "".')


def _names_in(row: Sequence[str], known: set[str]) -> int:
    return sum(header(cell) in known for cell in row)


def _from_grid(path: Path, grid: list[list[str]], numbers: Sequence[int], known: set[str], kind: str) -> Table:
    filled = [sum(bool(cell.strip()) for cell in row) for row in grid[:HEAD]]
    widths = Counter(count for count in filled if count > 1)
    if not widths:
        raise IclError(f"{path} {'has only one column' if any(filled) else 'is empty'}. It needs inputs and answers.")
    usual = widths.most_common(1)[0][0]
    named = [index for index, row in enumerate(grid[:20]) if _names_in(row, known) > 1]
    wide = [
        index
        for index, count in enumerate(filled)
        if count >= usual - (usual > 2 and not "".join(grid[index][:1]).strip())
    ]
    # Without known names, a wide row with a blank one after it is still a title, if the table goes on unbroken.
    alone = len(wide) > 2 and wide[1] > wide[0] + 1 and wide[2] == wide[1] + 1
    at = named[0] if named else wide[alone]
    names = list(grid[at])
    while not names[-1].strip():
        names.pop()
    notes = [f"{path.name}: read as {kind}, with the header in row {numbers[at]}."]
    start = at + 1
    below = grid[start : start + HEAD]
    if not named and any(
        row[i : i + 1] == [name] for row in below for i, name in enumerate(names) if name and row != grid[at]
    ):
        names, start = [f"column {index + 1}" for index in range(len(names))], at  # its "names" recur as values
        notes = [f"{path.name}: read as {kind}, without a header, from row {numbers[at]}."]
    width = len(names)
    long = [
        n
        for n, row in zip(numbers[start:], grid[start:], strict=True)
        if len(row) > width and "".join(row[width:]).strip()
    ]
    rows = pd.DataFrame([(row + [""] * width)[:width] for row in grid[start:]], index=numbers[start:], dtype=object)
    table = Table(path, rows.reindex(columns=range(width)).set_axis(names, axis=1).drop(index=long), notes)
    table.note_rows(long, "with more cells than the header; put quotes around text that holds the separator")
    table.set_aside(table.rows.eq(names).all(axis=1), "repeating the header")
    return table


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):  # a spreadsheet stores 7 as 7.0
        return "" if value != value else f"{value:.15g}"
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)


def _workbook(path: Path, known: set[str]) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
    except (CalamineError, OSError) as error:
        raise IclError(f"{path} is not a readable workbook: {first_line(error)}. Save it again as .xlsx.") from None
    name = max(sheets, key=lambda name: sheets[name].height)
    _check_rows(path, sheets[name].height)
    grid = [list(map(_cell, row)) for row in sheets[name].to_python(skip_empty_area=False)]
    kind = f"the sheet {name!r}" + (f", the longest of {len(sheets)}" if len(sheets) > 1 else "")
    return _from_grid(path, grid, range(1, len(grid) + 1), known, kind)


def _parquet(path: Path, _known: set[str]) -> Table:
    import pyarrow
    from pyarrow import parquet

    try:
        _check_rows(path, parquet.read_metadata(path).num_rows)
        data = parquet.read_table(path)
    except (pyarrow.ArrowException, OSError) as error:
        raise IclError(f"{path} is not a readable Parquet file: {first_line(error)} Save it again.") from None
    columns = {n: list(map(_cell, data[n].to_pylist())) for n in data.column_names if not n.startswith("__index_level")}
    return Table(path, pd.DataFrame(columns, index=range(1, len(data) + 1)), [f"{path.name}: read as Parquet."])


def _json(path: Path, _known: set[str]) -> Table:
    """JSON, or JSON Lines: any number of values, one after another."""
    text = read_text(path)
    decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None).raw_decode
    values, numbers, end, line = [], [], 0, 1
    while start := re.compile(r"\S").search(text, end):
        line += text.count("\n", end, start.start())
        try:
            value, end = decode(text, start.start())
        except (json.JSONDecodeError, RecursionError) as error:
            where, what = getattr(error, "lineno", line), getattr(error, "msg", "Nested too deeply")
            raise IclError(f"{path}, row {where}: not valid JSON ({what}). Correct that line.") from None
        values.append(value)
        numbers.append(line)
        line += text.count("\n", start.start(), end)
    if len(values) == 1:
        values = _items(values[0])
        numbers = list(range(1, len(values) + 1))
    for number, value in zip(numbers, values, strict=True):
        if not isinstance(value, dict):
            raise IclError(f'{path}, row {number}: expected an object, such as {{"input": "…", "output": "…"}}.')
    names = {key: header(key) for value in values for key in value}
    rows = pd.DataFrame(
        [{names[k]: _cell(v) for k, v in value.items()} for value in values], index=numbers, dtype=object
    )
    return Table(path, rows, [f"{path.name}: read as JSON."])


def _items(value: Any) -> list[Any]:
    """The rows in a JSON document: a list, a list under some key, lists as columns, or a mapping of input to output."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    lists = {key: inner for key, inner in value.items() if isinstance(inner, list)}
    tables = [inner for inner in lists.values() if inner and isinstance(inner[0], dict)]
    if len(tables) == 1:
        return tables[0]
    if not tables and len(lists) > 1 and len(set(map(len, lists.values()))) == 1:
        return [dict(zip(lists, cells, strict=True)) for cells in zip(*lists.values(), strict=True)]
    if len(value) > 3 and not any(isinstance(inner, list | dict) for inner in value.values()):
        return [{"input": key, "output": inner} for key, inner in value.items()]
    return list(lists.values()) if tables else [value]


READERS: dict[str, Callable[[Path, set[str]], Table]] = {
    ".csv": _delimited,
    ".tsv": _delimited,
    ".txt": _delimited,
    ".json": _json,
    ".jsonl": _json,
    ".ndjson": _json,
    ".parquet": _parquet,
    ".xlsx": _workbook,
}
