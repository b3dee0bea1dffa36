"""How large a file may be. Each limit is checked before the work that it guards against."""

import os
from pathlib import Path

from ..errors import IclError

MOST_BYTES = 500 << 20
MOST_YAML_BYTES = 10 << 20  # YAML is parsed a hundred times slower than JSON
MOST_ROWS = 5_000_000
MOST_COLUMNS = 1000
MOST_CELLS = 50_000_000
LONGEST_CELL = 500_000  # characters


def check_file(path: Path, most_bytes: int = MOST_BYTES) -> None:
    if not path.is_file():
        raise IclError(f"There is no file {path}. Check the path.")
    if not os.access(path, os.R_OK):
        raise IclError(f"{path} can't be read. Check its permissions.")
    check_bytes(path, path.stat().st_size, most_bytes)


def check_bytes(path: Path, count: int, most_bytes: int = MOST_BYTES) -> None:
    if count > most_bytes:
        raise IclError(f"{path} holds more than the limit of {most_bytes >> 20} MiB. Give a sample of it.")


def check_row_marks(path: Path, mark: bytes, spare: int = 0) -> None:
    """Count rows by a byte that each one has, without holding the file in memory. `spare` marks are no rows."""
    count = -spare
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            count += chunk.count(mark)
            check_shape(path, count)


def check_shape(path: Path, rows: int, columns: int = 1) -> None:
    if rows > MOST_ROWS:
        raise IclError(f"{path} is over the limit of {MOST_ROWS:,} rows. Give a sample of it.")
    if columns > MOST_COLUMNS:
        raise IclError(f"{path} is over the limit of {MOST_COLUMNS:,} columns. Keep only those that the task needs.")
    if rows * columns > MOST_CELLS:
        raise IclError(f"{path} is over the limit of {MOST_CELLS:,} cells. Give a sample of its rows or columns.")


def check_cell(path: Path, row: int, column: str, length: int) -> None:
    if length > LONGEST_CELL:
        raise IclError(
            f"{path}, row {row}, column {column!r}: the cell has {length:,} characters, and the limit is "
            f"{LONGEST_CELL:,}. Shorten it, or remove the row."
        )
