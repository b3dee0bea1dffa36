"""Writes a copy of a file in which some answers are others, and all the rest is as it was."""

import codecs
import io
import json
import os
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from iclbench.data.examples import fold
from iclbench.data.table import header, listed
from iclbench.errors import IclError
from iclbench.models.requests import Span

from .places import cell_spans, scalar_spans, spliced
from .sources import Source

Corrections = Mapping[int, str]  # from an example's place in the source's list to its new answer
JSON_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")


class Copy(ABC):
    """Making one refuses what can't be corrected, so that this is known before a model loads."""

    def __init__(self, source: Source, target: Path) -> None:
        self.source, self.target = source, target
        if os.path.lexists(target):
            raise IclError(f"{target} exists, and nothing is written over. Give a new file's name.")
        if target.suffix.lower() != source.path.suffix.lower():
            raise IclError(f"The copy has the format of {source.path.name}. Give it a name in {source.path.suffix}.")
        if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
            raise IclError(f"There is no folder {target.parent} that can be written to. Give another path.")
        if source.are_questions or (source.table and source.column in source.table.lists):
            raise self.refusal("its answers are lists, or name options")

    @abstractmethod
    def content(self, corrections: Corrections) -> bytes:
        """The whole file."""

    def write(self, corrections: Corrections) -> None:
        content = self.content(corrections)
        self._check(content, corrections)
        try:
            with self.target.open("xb") as file:
                file.write(content)
        except OSError as error:
            raise IclError(f"{self.target} can't be written: {error.strerror}. Give another path.") from None

    def refusal(self, reason: str) -> IclError:
        return IclError(f"No corrected copy of {self.source.path} can be written, as {reason}. Correct it by hand.")

    def stored_forms(self, stored: Sequence[Any]) -> dict[str, Any]:
        """How the file most often stores each answer, such as 1 for `positive`. `stored` is by example."""
        cells = [form.around(answer) for form, answer in zip(self.source.forms, self.source.answers, strict=True)]
        forms: dict[str, Any] = {}
        for (cell, value), _ in Counter(zip(cells, stored, strict=True)).most_common():
            forms.setdefault(cell, value)
        return forms

    def _check(self, content: bytes, corrections: Corrections) -> None:
        """The copy must read as the original does, but for the corrections."""
        intended = []
        for place, (text, answer) in enumerate(self.source.pairs):
            intended.append((text, fold(corrections.get(place, answer))))
        with TemporaryDirectory() as folder:
            path = Path(folder) / self.source.path.name
            path.write_bytes(content)
            try:
                written = [(text, fold(answer)) for text, answer in self.source.read_like(path).pairs]
            except IclError:
                written = []
        if written != intended:
            raise self.refusal("other rows would change too, through aliases or formulas for instance")


class TextCopy(Copy):
    """Only the answers' characters change, so comments, spacing, quotes and line ends stay."""

    def __init__(self, source: Source, target: Path) -> None:
        super().__init__(source, target)
        content = source.path.read_bytes()
        self.opening = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        self.text = content.decode("utf-8-sig")
        self.spans = self.find_answers()

    @abstractmethod
    def find_answers(self) -> list[Span]:
        """For each example."""

    @abstractmethod
    def literal(self, value: str, replaced: str) -> str:
        """A value that the file doesn't hold yet, written to take the place of another."""

    def content(self, corrections: Corrections) -> bytes:
        written = [self.text[span.start : span.end] for span in self.spans]
        literals = self.stored_forms(written)
        replacements = {}
        for place, answer in corrections.items():
            value = self.source.forms[place].around(answer)
            replacements[self.spans[place]] = literals.get(value) or self.literal(value, written[place])
        return self.opening + spliced(self.text, replacements).encode()


class DelimitedCopy(TextCopy):
    def find_answers(self) -> list[Span]:
        assert self.source.table
        return cell_spans(self.text, self.source.table, self.source.numbers, self.source.column)

    def literal(self, value: str, replaced: str) -> str:
        table = self.source.table
        assert table
        needs_quotes = replaced.startswith('"') or any(character in value for character in f'{table.separator}"\r\n')
        return '"' + value.replace('"', '""') + '"' if table.uses_quotes and needs_quotes else value


class DocumentCopy(TextCopy):
    """JSON, JSON Lines or YAML, which reads JSON's strings too."""

    def find_answers(self) -> list[Span]:
        spans = scalar_spans(self.text, self.source)
        if None in spans:
            number = self.source.numbers[spans.index(None)]
            raise self.refusal(f"the answer in row {number} isn't one value of its own")
        return [span for span in spans if span]

    def literal(self, value: str, replaced: str) -> str:
        if JSON_NUMBER.fullmatch(value) and JSON_NUMBER.fullmatch(replaced):
            return value
        return json.dumps(value, ensure_ascii=False)


class ParquetCopy(Copy):
    """Keeps the columns' types, and the class names that are stored beside them."""

    def __init__(self, source: Source, target: Path) -> None:
        from pyarrow import parquet, types

        super().__init__(source, target)
        self.data = parquet.read_table(source.path)
        names = [header(name) for name in self.data.column_names]
        if source.column not in names or types.is_nested(self.data.field(names.index(source.column)).type):
            raise self.refusal("its answers are inside lists or objects")
        self.place = names.index(source.column)

    def content(self, corrections: Corrections) -> bytes:
        import pyarrow
        from pyarrow import parquet

        field, values = self.data.field(self.place), self.data.column(self.place).to_pylist()
        stored = self.stored_forms([values[number - 1] for number in self.source.numbers])
        try:
            for place, answer in corrections.items():
                value = stored[answer] if answer in stored else pyarrow.scalar(answer).cast(field.type).as_py()
                values[self.source.numbers[place] - 1] = value
        except pyarrow.ArrowException:
            raise self.refusal(f"its column of {field.type} can't hold {listed([answer])}") from None
        content = io.BytesIO()
        parquet.write_table(self.data.set_column(self.place, field, pyarrow.array(values, field.type)), content)
        return content.getvalue()


class WorkbookCopy(Copy):
    """Keeps the other sheets, styles and formulas."""

    def content(self, corrections: Corrections) -> bytes:
        from openpyxl import load_workbook

        table = self.source.table
        assert table
        book = load_workbook(self.source.path, rich_text=True)
        column = table.file_columns.index(self.source.column) + 1
        cells = [book[table.sheet].cell(number, column) for number in self.source.numbers]
        numbers = self.stored_forms([cell.value if cell.data_type in "nb" else None for cell in cells])
        for place, answer in corrections.items():
            if numbers.get(answer) is not None:
                cells[place].value = numbers[answer]
            else:
                cells[place].value = answer
                cells[place].data_type = "s"  # never a formula
        content = io.BytesIO()
        book.save(content)
        return content.getvalue()


def plan_copy(source: Source, target: Path) -> Copy:
    suffix = source.path.suffix.lower()
    if suffix == ".parquet":
        return ParquetCopy(source, target)
    if suffix == ".xlsx":
        return WorkbookCopy(source, target)
    if source.table and source.table.separator:
        return DelimitedCopy(source, target)
    return DocumentCopy(source, target)
