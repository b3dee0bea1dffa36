"""Excel workbooks."""

import re
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from ...errors import IclError, first_line
from ..limits import MOST_BYTES, check_shape
from ..table import Table, cell_text, listed
from .grid import table_from_grid

FEWEST_ROWS = 6  # a shorter sheet holds notes
MOST_EXPANSION = 100  # real workbooks unpack to about ten times their size
ALWAYS_ALLOWED_BYTES = 4 << 20
ALWAYS_ALLOWED_AREA = 1_000_000  # cells, filled or not


def read_workbook(path: Path, known: Collection[str], sheet: str | None) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        _check_expansion(path)
        book = CalamineWorkbook.from_path(path)
        if sheet is not None and sheet not in book.sheet_names:
            raise IclError(f"{path} has no sheet {sheet!r}. Its sheets are {listed(book.sheet_names, 20)}.")
        sheets = {}
        for entry in book.sheets_metadata:
            is_shown = entry.visible == SheetVisibleEnum.Visible and entry.typ == SheetTypeEnum.WorkSheet
            if entry.name == sheet or (sheet is None and is_shown):
                sheets[entry.name] = book.get_sheet_by_name(entry.name, load_merged_cells=False)
    except (CalamineError, BadZipFile, zlib.error, ElementTree.ParseError, OSError, ValueError, LookupError) as error:
        raise IclError(f"{path} is not a readable workbook: {first_line(error)}. Save it again as .xlsx.") from None
    if not sheets:
        raise IclError(f"{path} has no visible sheet. Unhide the one with the data.")

    with_tables = [name for name, cells in sheets.items() if cells.width > 1 and cells.height >= FEWEST_ROWS]
    if len(with_tables) > 1:
        raise IclError(
            f"{path} has tables on the sheets {listed(with_tables, 20)}. Hide the others, or name one in a task file, "
            f"as sheet = {with_tables[0]!r}."
        )
    name = max(with_tables or sheets, key=lambda name: (sheets[name].width > 1, sheets[name].height))
    grid = [[cell_text(value) for value in row] for row in sheets[name].to_python(skip_empty_area=False)]
    table = table_from_grid(path, grid, range(1, len(grid) + 1), known, f"the sheet {name!r}")
    table.sheet = name
    if unused := [other for other in book.sheet_names if other != name]:
        table.note(f"sheets not used: {listed(unused)}.")
    return table


def _check_expansion(path: Path) -> None:
    """A sheet is loaded as a full rectangle, with a copy of each shared text, so a tiny file can ask for gigabytes."""
    most_bytes = min(MOST_BYTES, max(ALWAYS_ALLOWED_BYTES, MOST_EXPANSION * path.stat().st_size))
    too_large = IclError(f"{path} unpacks to more than the limit of {most_bytes >> 20} MiB. Save a sample as CSV.")
    with ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > most_bytes:
            raise too_large
        text_lengths = []
        for part in archive.namelist():
            if part.lower().endswith("sharedstrings.xml"):
                text_lengths += [len("".join(text.itertext())) for text in _elements(archive, part, "si")]
        characters = 0
        for part in archive.namelist():
            if "worksheets/" not in part.lower() or not part.lower().endswith(".xml"):
                continue
            height = width = count = 0
            for row, column, cell in _filled_cells(archive, part):
                height, width, count = max(height, row), max(width, column), count + 1
                if cell.get("t") == "s":
                    characters += text_lengths[int("".join(cell.itertext()))]
                if characters > most_bytes:
                    raise too_large
            if height * width > max(ALWAYS_ALLOWED_AREA, 10 * count):
                raise IclError(
                    f"{path}: a sheet reaches row {height:,} and column {width:,} with only {count:,} filled cells. "
                    "Delete the stray cells far from the table, or save it as CSV."
                )
            check_shape(path, height, width)


def _elements(archive: ZipFile, part: str, tag: str) -> Iterator[ElementTree.Element]:
    with archive.open(part) as stream:
        for _, element in ElementTree.iterparse(stream):
            if element.tag.rpartition("}")[2] == tag:
                yield element
                element.clear()


def _filled_cells(archive: ZipFile, part: str) -> Iterator[tuple[int, int, ElementTree.Element]]:
    """(row, column, cell), counted from 1. A row or cell with no address follows the one before it."""
    row_number = 0
    for row in _elements(archive, part, "row"):
        row_number = int(row.get("r", row_number + 1))
        column = 0
        for cell in row:
            address = re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r", "").upper())
            column = _column_number(address[1]) if address else column + 1
            if len(cell):
                yield int(address[2]) if address else row_number, column, cell


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number
