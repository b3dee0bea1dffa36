"""CSV, TSV and their kin: every row and every quote is kept, or the file is refused."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ...errors import IclError
from ..limits import MOST_BYTES, MOST_COLUMNS, check_row_marks, check_shape
from ..table import Table, read_text
from .grid import HEAD, LONGEST_TITLE, could_be_names, extent, filled, first_table_row, has_known_names, table_from_grid

SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}
FITTING_SHARE = 0.8  # of the rows under an unfamiliar header must be as wide as it is
QUOTED_CELL = r' *+"(?:[^"]++|"")*+" *+'


class Record(NamedTuple):
    """A row, with the text that it was read from."""

    line: int
    cells: list[str]
    text: str


class Fit(NamedTuple):
    """How well a separator explains a file. Greater is better."""

    has_known_header: bool
    explained: int  # minus the number of rows that it leaves unexplained
    share: float  # of the rows below the header, those that are as wide
    is_tab: bool  # prose has none
    is_usual: bool  # commas in a .csv file


def read_delimited(path: Path, known: Collection[str]) -> Table:
    check_row_marks(path, b"\n", spare=1)
    text = read_text(path)
    check_shape(path, text.count("\n") - 1)  # for line ends of other kinds
    csv.field_size_limit(MOST_BYTES)
    separator = _separator(path, text, known)
    quoted = separator != "\t" or _tabs_use_quotes(text)
    well_formed = _well_formed_row(separator)
    grid, numbers, spanning = [], [], []
    for record in _records(text, separator, quoted):
        if quoted and '"' in record.text:
            if not well_formed.fullmatch(record.text):
                raise _quote_error(path, record.line, "a quote is never closed, or text follows the closing quote")
            if "\n" in record.text:
                spanning.append(record)
        if len(record.cells) > MOST_COLUMNS:
            check_shape(path, 1, extent(record.cells))
        grid.append(record.cells)
        numbers.append(record.line)
    _check_for_swallowed_rows(path, spanning, grid[:HEAD], separator)
    table = table_from_grid(path, grid, numbers, known, f"text separated by {SEPARATORS[separator]}")
    table.separator, table.uses_quotes = separator, quoted
    return table


def _records(text: str, separator: str, quoted: bool) -> Iterator[Record]:
    consumed: list[str] = []

    def lines() -> Iterator[str]:
        for line in io.StringIO(text):
            consumed.append(line)
            yield line

    number = 1
    for cells in csv.reader(lines(), delimiter=separator, quotechar='"' if quoted else None, skipinitialspace=True):
        yield Record(number, cells, "".join(consumed).removesuffix("\n"))
        number += len(consumed)
        consumed.clear()


def _separator(path: Path, text: str, known: Collection[str]) -> str:
    head = "".join(islice(io.StringIO(text[: 4 << 20]), 10 * HEAD))
    fits: dict[str, Fit] = {}
    readings = [(separator, True) for separator in SEPARATORS]
    readings.append(("\t", False))  # only with tabs may a quote be plain text
    for separator, quoted in readings:
        records = list(islice(_records(head, separator, quoted), HEAD))
        fit = _fit(path, records, known, separator)
        if fit:
            fits[separator] = max(fit, fits.get(separator, fit))
    if not text.strip():
        raise IclError(f"{path} is empty. It needs inputs and answers.")
    if not fits:
        raise IclError(
            f"{path}: no comma, tab, semicolon or bar divides its rows into the same columns. "
            "Save it as CSV or TSV, with a header, a column of inputs and a column of answers."
        )
    best = [separator for separator, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        raise IclError(
            f"{path} could be separated by {SEPARATORS[best[0]]} or by {SEPARATORS[best[1]]}. "
            "Save it as .csv with commas, or as .tsv with tabs."
        )
    return best[0]


def _fit(path: Path, records: list[Record], known: Collection[str], separator: str) -> Fit | None:
    rows = [record.cells for record in records]
    top = first_table_row(rows, known)
    if top is None:
        return None
    above = sum(1 for row in rows[:top] if filled(row))
    below = [row for row in rows[top + 1 :] if filled(row)]
    fitting = sum(1 for row in below if len(row) == len(rows[top]) or extent(row) == extent(rows[top]))
    share = fitting / len(below) if below else 1.0
    has_known_header = has_known_names(rows[top], known)
    if not has_known_header and (share < FITTING_SHARE or above > min(LONGEST_TITLE, len(below))):
        return None
    is_csv = path.suffix.lower() == ".csv"
    is_prose = separator in ",;" and all(f"{separator} " in record.text for record in records if len(record.cells) > 1)
    if is_prose and not is_csv and not could_be_names(rows[top]):
        return None
    unexplained = above + len(below) - fitting
    return Fit(has_known_header, -unexplained, share, is_tab=separator == "\t", is_usual=is_csv and separator == ",")


def _well_formed_row(separator: str) -> re.Pattern[str]:
    """A cell is quoted as a whole, or doesn't begin with a quote."""
    separator = re.escape(separator)
    cell = f'(?:{QUOTED_CELL}|(?! *")[^{separator}\\n]*+)'
    return re.compile(f"{cell}(?:{separator}{cell})*+")


def _tabs_use_quotes(text: str) -> bool:
    """Spreadsheets and the csv module quote cells in a TSV. Most other programs write them as they are."""
    if '"' not in text:
        return False
    well_formed, quoted_cell = _well_formed_row("\t"), re.compile(f"(?:^|(?<=\t)){QUOTED_CELL}(?=\t|$)")
    rows = rows_with_quotes = 0
    needs_quotes = has_bare_quote = escapes_quotes = False
    for record in _records(text, "\t", quoted=True):
        rows += bool(record.text.strip())
        if '"' not in record.text:
            continue
        if not well_formed.fullmatch(record.text):
            return False
        rows_with_quotes += 1
        has_bare_quote |= '"' in quoted_cell.sub("", record.text)
        for cell in quoted_cell.findall(record.text):
            content = cell.strip()[1:-1]
            escapes_quotes |= '"' in content
            needs_quotes |= any(character in content for character in "\t\n,") or not content
    if escapes_quotes:
        return True
    return not has_bare_quote and (needs_quotes or rows_with_quotes > rows / 2)


def _check_for_swallowed_rows(path: Path, spanning: list[Record], head: list[list[str]], separator: str) -> None:
    """Two stray quotes make one cell of the rows between them. Its lines then look like the table's other rows."""
    values: set[tuple[int, str]] = set()  # with their columns
    for row in head:
        values.update((index, cell.strip()) for index, cell in enumerate(row) if cell.strip())
    for record in spanning:
        lines = [line.split(separator) for line in record.text.split("\n") if line.strip()]
        if len(lines) < 2 or '""' in record.text or any(len(line) < max(2, len(record.cells)) for line in lines):
            continue
        # Prose has commas too, so with those it takes more: each line holds a value that its column has elsewhere.
        familiar = [any((index, cell.strip()) in values for index, cell in enumerate(line)) for line in lines]
        as_wide = all(len(line) == len(record.cells) for line in lines)
        if separator == "\t" or all(familiar) or (as_wide and len(lines) >= 5):
            raise _quote_error(path, record.line, f"a quote opens a cell that takes in {len(lines) - 1} more rows")


def _quote_error(path: Path, line: int, problem: str) -> IclError:
    return IclError(
        f'{path}, row {line}: {problem}. Put the whole cell in quotes, and write each quote inside it as "". '
        "Or save the file as JSON Lines."
    )
