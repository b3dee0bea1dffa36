"""Finds where each example's answer stands in the text of its file, so that nothing else need be written again."""

import io
import json
import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from iclbench.data.examples import fold
from iclbench.data.formats.delimited import QUOTED_CELL
from iclbench.data.prompts.prompt_file import parse_prompt
from iclbench.data.table import Table
from iclbench.data.tables import read_table
from iclbench.errors import IclError
from iclbench.models.requests import Span

from .sources import Source

JSON_SCALAR = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<is_key>\s*:)?|-?\d[\d.eE+-]*|true|false')


def cell_spans(text: str, table: Table, lines: list[int], column: str) -> list[Span]:
    """In delimited text: the column's cell in the row that starts on each of these lines."""
    separator = re.escape(table.separator)
    cell = f"[^{separator}\\r\\n]*+"
    if table.uses_quotes:
        cell = f"(?:{QUOTED_CELL}|{cell})"
    up_to_column = re.compile(f"(?:{cell}{separator}){{{table.file_columns.index(column)}}} *({cell})")
    starts = [0, *accumulate(map(len, io.StringIO(text, newline="")))]
    spans = []
    for line in lines:
        match = up_to_column.match(text, starts[line - 1])
        assert match  # the reader found an answer in this cell
        spans.append(Span(*match.span(1)))
    return spans


def scalar_spans(text: str, source: Source) -> list[Span | None]:
    """In JSON or YAML; None for an answer that isn't one value of its own.

    These files have many shapes, which only the reader knows. So each value that could be an answer is replaced by a
    marker, and reading that file shows which marker each example gets.
    """
    is_yaml = source.path.suffix.lower() in (".yaml", ".yml")
    turns = {fold(form.around(answer).strip()) for form, answer in zip(source.forms, source.answers, strict=True)}
    markers = {}
    for span, value in _yaml_values(text) if is_yaml else _json_values(text):
        if fold(value.strip()) in turns:
            markers[f"marker {span.start}"] = span
    with TemporaryDirectory() as folder:
        path = Path(folder) / source.path.name
        path.write_bytes(spliced(text, {span: f'"{marker}"' for marker, span in markers.items()}).encode())
        try:
            cells = _answer_cells(path, source)
        except IclError:
            cells = {}
    return [markers.get(cells.get(number, "")) for number in source.numbers]


def spliced(text: str, replacements: dict[Span, str]) -> str:
    parts, end = [], 0
    for span in sorted(replacements):
        parts += [text[end : span.start], replacements[span]]
        end = span.end
    return "".join(parts) + text[end:]


def _answer_cells(path: Path, source: Source) -> dict[int, str]:
    """By the numbers of the rows or messages."""
    if source.table is None:
        return {number: message.content for number, message in enumerate(parse_prompt(path).messages, 1)}
    rows = read_table(path).rows
    return rows[source.column].to_dict() if source.column in rows else {}


def _json_values(text: str) -> Iterator[tuple[Span, str]]:
    for match in JSON_SCALAR.finditer(text):
        if not match["is_key"]:
            yield Span(*match.span()), json.loads(match[0]) if match["string"] else match[0]


def _yaml_values(text: str) -> Iterator[tuple[Span, str]]:
    for previous, token in pairwise(yaml.scan(text)):
        if isinstance(token, yaml.ScalarToken) and not isinstance(previous, yaml.KeyToken):
            assert token.start_mark and token.end_mark
            start = token.start_mark.index
            written = text[start : token.end_mark.index].rstrip()  # a block takes in the line ends after it
            yield Span(start, start + len(written)), token.value
