"""JSON, JSON Lines and YAML: finds the records in them."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import yaml

from ...errors import IclError, first_line
from ..limits import MOST_YAML_BYTES, check_bytes, check_file, check_row_marks
from ..table import Table, WrittenFloat, listed, read_text
from .benchmark_files import plain_records
from .chats import is_message
from .records import table_from_records

NOT_SPACE = re.compile(r"\S")


def read_json(path: Path) -> Table:
    """JSON, or JSON Lines: any number of values, one after another."""
    check_row_marks(path, b"{" if path.suffix.lower() == ".json" else b"\n")
    values = _json_values(path, read_text(path))
    first = list(islice(values, 2))
    if len(first) == 1:
        [(_, document)] = first
        return _table_from_document(path, document, "JSON")
    return table_from_records(path, chain(first, values), "JSON Lines")


def read_yaml(path: Path) -> Table:
    # The base loader leaves every value as text, so that `no` and 007 stay what they are.
    return _table_from_document(path, load_yaml(path, yaml.BaseLoader), "YAML")


def load_yaml(path: Path, loader: type[yaml.BaseLoader] | type[yaml.SafeLoader]) -> Any:
    check_file(path, MOST_YAML_BYTES)
    try:
        document = yaml.load(read_text(path), loader)
        check_bytes(path, _expanded_size(document, {}), MOST_YAML_BYTES)
    except yaml.MarkedYAMLError as error:
        row = f", row {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise IclError(
            f"{path}{row}: not valid YAML ({error.problem}). Correct that line. Text that starts with {{ needs quotes."
        ) from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise IclError(f"{path} is not valid YAML ({first_line(error)}). Correct it.") from None
    return document


def _expanded_size(value: Any, sizes: dict[int, int]) -> int:
    """With aliases written out, a few lines of YAML can fill any memory."""
    if not isinstance(value, list | dict):
        return len(str(value)) + 1
    if id(value) not in sizes:
        parts = chain(value, value.values()) if isinstance(value, dict) else value
        sizes[id(value)] = 1 + sum(_expanded_size(part, sizes) for part in parts)
    return sizes[id(value)]


def _json_values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Each value, with the line that it starts on."""
    decoder = json.JSONDecoder(parse_float=WrittenFloat, parse_constant=lambda _: None)
    end, line = 0, 1
    while match := NOT_SPACE.search(text, end):
        line += text.count("\n", end, match.start())
        try:
            value, end = decoder.raw_decode(text, match.start())
        except (RecursionError, ValueError) as error:
            raise json_error(path, line, error) from None
        yield line, value
        line += text.count("\n", match.start(), end)


def json_error(path: Path, line: int, error: Exception) -> IclError:
    """`line` is where the value starts."""
    if isinstance(error, json.JSONDecodeError):
        return IclError(f"{path}, row {error.lineno}: not valid JSON ({error.msg}). Correct that line.")
    return IclError(f"{path}, row {line}: a value is nested too deeply, or too long. Correct it.")


def _table_from_document(path: Path, document: Any, source: str) -> Table:
    """The rows are a list, a list under some key, lists as columns, objects by key, or inputs with outputs."""
    if not isinstance(document, dict):
        return table_from_records(path, enumerate(document if isinstance(document, list) else [document], 1), source)

    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    tables = [key for key, value in lists.items() if isinstance(value[0], dict)]
    if "messages" in tables and is_message(lists["messages"][0]):  # a request body
        tables = ["messages"]
    elif "tests" in tables:  # promptfoo's configuration
        tables = ["tests"]
    if len(tables) > 1:
        raise IclError(f"{path} holds several tables: {listed(tables)}. Save the one to test as a file of its own.")

    if tables:
        records, used = list(plain_records(lists[tables[0]])), tables
    elif len(lists) > 1 and len({len(cells) for cells in lists.values()}) == 1:
        records = [dict(zip(lists, cells, strict=True)) for cells in zip(*lists.values(), strict=True)]
        used = list(lists)
    elif len(document) > 1 and _are_alike(list(document.values())):
        records, used = _keyed_records(document), list(document)
    elif len(document) > 3 and not any(isinstance(value, list | dict) for value in document.values()):
        records, used = [{"input": key, "output": value} for key, value in document.items()], list(document)
    else:
        records, used = [document], list(document)
    table = table_from_records(path, enumerate(records, 1), source)
    if unused := sorted(set(document) - set(used)):
        table.note(f"keys not used: {listed(unused)}.")
    return table


def _are_alike(values: list[Any]) -> bool:
    return all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values)


def _keyed_records(document: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """Rows by their ids, or as pandas writes by default: columns, each with its cells by row number."""
    inner_keys = list(next(iter(document.values())))
    if not all(key.isdigit() for key in inner_keys):
        return [{"id": key} | record for key, record in document.items()]
    return [{name: cells[number] for name, cells in document.items()} for number in inner_keys]
