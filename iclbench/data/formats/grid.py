"""Finds the header among the rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from ...errors import IclError
from ..limits import check_shape
from ..table import Table, header, listed

HEAD = 200  # rows that decide the separator and the header
LONGEST_TITLE = 20  # rows above the header
NUMBER = re.compile(r"[-+]?\d+([.,]\d+)*")
OPTION_LETTER = re.compile("[A-J]")
SENTENCE_ENDS = (".", "!", "?", "。", "！", "？")
NAME = re.compile(r"[^\W\d]+([ -][^\W\d]+){0,2}")  # up to three words

Row = Sequence[str]


def table_from_grid(
    path: Path, grid: list[list[str]], numbers: Sequence[int], known: Collection[str], source: str
) -> Table:
    """`numbers` are the rows' own, `known` are likely column names, and `source` says what the file is."""
    top = first_table_row(grid[:HEAD], known)
    if top is None:
        problem = "has only one column" if any(map(filled, grid[:HEAD])) else "is empty"
        raise IclError(f"{path} {problem}. It needs inputs and answers.")
    wide = _wide_rows(grid[:HEAD], known)
    if top == wide[0] and not has_known_names(grid[top], known, count=1) and _may_be_title(grid[:HEAD], wide):
        raise IclError(
            f"{path}: the header could be row {numbers[top]} or row {numbers[wide[1]]}. If the first is a title, "
            "delete it. If it is the header, delete the empty row below it."
        )
    has_header = _is_header(grid[top], grid[top + 1 : top + HEAD], known)
    if has_header:
        names, start = list(grid[top][: extent(grid[top])]), top + 1
        how = f"with the header in row {numbers[top]}"
    else:
        width = Counter(extent(row) for row in grid[top : top + HEAD] if filled(row) > 1).most_common(1)[0][0]
        names, start = [f"column{index + 1}" for index in range(width)], top
        how = f"without a header, from row {numbers[top]}"
    check_shape(path, len(grid) - start, len(names))

    rows, row_numbers, too_long, repeated_headers = [], [], [], []
    for number, row in zip(numbers[start:], grid[start:], strict=True):
        if len(row) != len(names):
            if extent(row) > len(names):
                too_long.append(number)
                continue
            row = row[: len(names)] + [""] * (len(names) - len(row))
        if row == names:
            repeated_headers.append(number)
            continue
        rows.append(row)
        row_numbers.append(number)

    cells = pd.DataFrame(rows, index=row_numbers, columns=range(len(names)), dtype=object)
    table = Table(path, cells.set_axis(names, axis=1), has_header=has_header)
    titles = [numbers[index] for index in range(top) if filled(grid[index])]
    table.note(f"read as {source}, {how}.")
    table.note_set_aside(titles, "above the table")
    table.note_set_aside(too_long, "with more cells than the header; put quotes around text that holds the separator")
    table.note_set_aside(repeated_headers, "repeating the header")
    if len(too_long) > len(rows):
        raise IclError(
            f"{path}: most rows have more cells than row {numbers[top]} (rows {listed(too_long)}). "
            "Name every column there, and put quotes around text that holds the separator."
        )
    return table


def first_table_row(grid: Sequence[Row], known: Collection[str]) -> int | None:
    """The first row as wide as the table, unless it is plainly part of a title. None if there is no table."""
    wide = _wide_rows(grid, known)
    for place, index in enumerate(wide[:LONGEST_TITLE]):
        if has_known_names(grid[index], known) and _are_titles(grid, wide[:place], index):
            return index
    if _may_be_title(grid, wide):
        above_classes = any(_has_classes(_column(grid[wide[2] :], index)) for index in range(len(grid[wide[1]])))
        if above_classes or not could_be_names(grid[wide[0]]):
            return wide[1]
    return wide[0] if wide else None


def _wide_rows(grid: Sequence[Row], known: Collection[str]) -> list[int]:
    widths = Counter(filled(row) for row in grid if filled(row) > 1)
    if not widths:
        return []
    usual = widths.most_common(1)[0][0]
    wide = []
    for index, row in enumerate(grid):
        unnamed_index = usual > 2 and filled(row) == usual - 1 and not row[0].strip()  # as pandas writes it
        if filled(row) >= usual or unnamed_index or has_known_names(row, known):
            wide.append(index)
    return wide


def _may_be_title(grid: Sequence[Row], wide: list[int]) -> bool:
    """Whether the first wide row stands alone, above an empty row and then what could be a header."""
    if len(wide) < 3 or wide[2] != wide[1] + 1 or filled(grid[wide[1] - 1]):
        return False
    return could_be_names(grid[wide[1]]) and not any(_is_data(grid[index], grid[wide[2] :]) for index in wide[:2])


def could_be_names(row: Row) -> bool:
    return all(NAME.fullmatch(cell.strip()) for cell in row if cell.strip())


def _are_titles(grid: Sequence[Row], above: list[int], named: int) -> bool:
    """Whether the wide rows above a row of known names are a title, rather than a table that holds such words."""
    if len(above) <= 1:
        return True
    below = grid[named + 1 :]
    if any(_is_data(grid[index], below) for index in above):
        return False
    is_set_apart = above[-1] < named - 1
    return is_set_apart or any(_has_classes(_column(below, index)) for index in range(len(grid[named])))


def _is_header(row: Row, below: Sequence[Row], known: Collection[str]) -> bool:
    if has_known_names(row, known):
        return True
    if has_known_names(row, known, count=1):  # `question` can be a class, too
        return not _recurs(row, below, times=3)
    return not _is_data(row, below)


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row is like those below: it has one of their classes, or a number, letter or sentence as they do."""
    cells = [cell.strip() for cell in row]
    if cells == [str(index) for index in range(len(cells))]:  # pandas' names for unnamed columns
        return False
    for index, cell in enumerate(cells):
        values = _column(below, index)
        for kind in (NUMBER, OPTION_LETTER):
            if values and all(kind.fullmatch(text) for text in [cell, *values]):
                return True
        if cell.endswith(SENTENCE_ENDS) and sum(text[-1] == cell[-1] for text in values) > len(values) / 2:
            return True
    return _recurs(row, below, times=1)


def _recurs(row: Row, below: Sequence[Row], times: int) -> bool:
    others = [other for other in below if other != row]
    for index, cell in enumerate(row):
        values = _column(others, index)
        if _has_classes(values) and values.count(cell.strip()) >= times:
            return True
    return False


def _column(rows: Sequence[Row], index: int) -> list[str]:
    return [row[index].strip() for row in rows if len(row) > index and filled(row) > 1 and row[index].strip()]


def _has_classes(values: Sequence[str]) -> bool:
    return 0 < len(set(values)) <= len(values) * 2 / 3


def has_known_names(row: Row, known: Collection[str], count: int = 2) -> bool:
    return len({header(cell) for cell in row if header(cell) in known}) >= count


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def extent(row: Row) -> int:
    """The row's length without the empty cells at its end."""
    length = len(row)
    while length and not row[length - 1].strip():
        length -= 1
    return length
