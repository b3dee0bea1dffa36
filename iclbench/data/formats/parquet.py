"""Parquet files, with the class names that Hugging Face stores in them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from ...errors import IclError, first_line
from ..limits import check_bytes, check_shape
from ..table import Table, cell_text, header, listed
from .records import table_from_records

BATCH_ROWS = 256  # small, because a file of a few bytes can repeat a huge cell


def read_parquet(path: Path) -> Table:
    import pyarrow
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(path)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level")]
        check_shape(path, file.metadata.num_rows, len(names))
        batches, size = [], 0
        for batch in file.iter_batches(BATCH_ROWS, columns=names):
            size += batch.nbytes
            check_bytes(path, size)
            batches.append(batch)
        if any(pyarrow.types.is_nested(column.type) for column in file.schema_arrow) or not batches:
            records = (record for batch in batches for record in batch.to_pylist())
            table = table_from_records(path, enumerate(records, 1), "Parquet")
        else:
            table = _flat_table(path, pyarrow.Table.from_batches(batches))
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise IclError(f"{path} is not a readable Parquet file: {first_line(error)} Save it again.") from None

    try:
        features = json.loads((file.schema_arrow.metadata or {})[b"huggingface"])["info"]["features"]
    except LookupError, ValueError, TypeError:
        return table
    for column, class_names in _class_labels(features, ""):
        if column in table.rows:
            _name_classes(table, column, class_names)
    return table


def _flat_table(path: Path, data: Any) -> Table:
    """Column by column, which is several times quicker than row by row."""
    columns = [list(map(cell_text, column.to_pylist())) for column in data.columns]
    rows = pd.DataFrame(dict(enumerate(columns)), index=range(1, len(data) + 1), dtype=object)
    table = Table(path, rows.set_axis([header(name) for name in data.column_names], axis=1))
    table.note("read as Parquet.")
    return table


def _class_labels(feature: Any, column: str) -> Iterator[tuple[str, list[str]]]:
    """Each ClassLabel among Hugging Face's features, by its dotted name."""
    if isinstance(feature, list):
        for inner in feature:
            yield from _class_labels(inner, column)
    elif isinstance(feature, dict):
        if feature.get("_type") == "ClassLabel":
            yield header(column), [str(name) for name in feature.get("names", [])]
        elif "_type" in feature:
            yield from _class_labels(feature.get("feature"), column)
        else:
            for name, inner in feature.items():
                yield from _class_labels(inner, f"{column}.{name}" if column else name)


def _name_classes(table: Table, column: str, class_names: list[str]) -> None:
    """-1 means that a row has no label, so it becomes an empty cell."""
    by_number = {str(number): name for number, name in enumerate(class_names)} | {"-1": ""}
    cells = table.rows[column]
    if column in table.lists:
        table.rows[column] = cells.map(lambda numbers: tuple(by_number.get(number, number) for number in numbers))
    else:
        table.rows[column] = cells.map(lambda number: by_number.get(number, number))
    unlabelled = ", and -1 as no label" if (cells == "-1").any() else ""
    table.note(f"{column!r} is read by its stored names ({listed(class_names)}){unlabelled}.")
