"""A page as a list of blocks, written as Markdown or as terminal text. All content is plain text, and stays so."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from tabulate import tabulate

from ..errors import printable
from ..stats.intervals import show


@dataclass(frozen=True)
class Heading:
    level: int
    text: str


@dataclass(frozen=True)
class Text:
    text: str
    strong: bool = False


@dataclass(frozen=True)
class Items:
    items: list[str]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Image:
    path: str
    text: str


@dataclass(frozen=True)
class Grid:
    table: pd.DataFrame
    widest_cell: int | None = None  # longer text is cut short

    def cells(self, escape: Callable[[str], str] = str) -> tuple[list[str], list[list[str]]]:
        """The header, and the rows."""
        rows = []
        for values in self.table.astype(object).to_numpy().tolist():
            rows.append([escape(shortened(_cell(value), self.widest_cell)) for value in values])
        return [escape(str(name)) for name in self.table.columns], rows

    def laid_out(self, escape: Callable[[str], str], style: str) -> str:
        header, rows = self.cells(escape)
        return tabulate(rows, header, tablefmt=style, disable_numparse=True)


Block = Heading | Text | Items | Code | Image | Grid


def shortened(text: str, most: int | None) -> str:
    return text if most is None or len(text) <= most else text[: most - 1] + "…"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return show(value)
    return "–" if value is None or value is pd.NA else str(value)


def _escape(text: str) -> str:
    text = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = re.sub(r"[\\`*|~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|^[#+=]|^-(?!\d)", r"\\\g<0>", text)
    return re.sub(r"^(\d+)([.)]\s)", r"\1\\\2", text).replace("\n", "<br>")


def markdown(blocks: Iterable[Block]) -> str:
    def write(block: Block) -> str:
        match block:
            case Heading():
                return f"{'#' * block.level} {_escape(block.text)}"
            case Text():
                return f"**{_escape(block.text)}**" if block.strong else _escape(block.text)
            case Items():
                return "\n".join(f"- {_escape(item)}" for item in block.items)
            case Code():
                fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
                return f"{fence}text\n{printable(block.text)}\n{fence}"
            case Image():
                return f"![{_escape(block.text).replace('[', '(').replace(']', ')')}]({block.path})"
            case Grid():
                return block.laid_out(_escape, "github")

    return "\n\n".join(map(write, blocks)) + "\n"


def plain(blocks: Iterable[Block]) -> str:
    def write(block: Block) -> str:
        match block:
            case Items():
                return "\n".join(f"- {item}" for item in block.items)
            case Code():  # the bar also keeps a CI runner from reading a line as one of its commands
                return "\n".join(f"  | {line}" for line in block.text.split("\n"))
            case Grid():
                return block.laid_out(lambda text: printable(text).replace("\n", "\\n"), "simple")
            case _:
                return block.text

    return printable("\n\n".join(map(write, blocks)))
