"""A page as a list of blocks, written as Markdown or as terminal text. All content is plain text, and stays so."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from tabulate import tabulate

from ..errors import printable
from ..stats.intervals import show

TRIALS_VIEW = "#trials?"  # how the address of a view in report.html's trial browser begins


@dataclass(frozen=True)
class Link:
    text: str
    target: str  # a place in the report, from its `#` on

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Phrase:
    """Text with links in it."""

    parts: Sequence[str | Link]

    def __str__(self) -> str:
        return "".join(map(str, self.parts))


Inline = str | Link | Phrase


@dataclass(frozen=True)
class Heading:
    level: int
    text: str
    anchor: str | None = None  # for links to it


@dataclass(frozen=True)
class Text:
    text: Inline
    strong: bool = False


@dataclass(frozen=True)
class Note:
    """Small print, such as what a table's terms mean."""

    text: Inline


@dataclass(frozen=True)
class Items:
    items: Sequence[Inline]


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

    @property
    def header(self) -> list[str]:
        return [str(name) for name in self.table.columns]

    @property
    def rows(self) -> list[list[Inline]]:
        return [[self._cell(value) for value in values] for values in self.table.astype(object).to_numpy().tolist()]

    def laid_out(self, write: Callable[[Inline], str], style: str) -> str:
        rows = [[write(cell) for cell in row] for row in self.rows]
        return tabulate(rows, [write(name) for name in self.header], tablefmt=style, disable_numparse=True)

    def _cell(self, value: Any) -> Inline:
        if isinstance(value, Link | Phrase):
            return value
        if isinstance(value, float):
            return show(value)
        return "–" if value is None or value is pd.NA else shortened(str(value), self.widest_cell)


@dataclass(frozen=True)
class Folded:
    """Detail that the HTML page shows on a click."""

    title: str
    blocks: Sequence[Block]


Block = Heading | Text | Note | Items | Code | Image | Grid | Folded


def shortened(text: str, most: int | None) -> str:
    return text if most is None or len(text) <= most else text[: most - 1] + "…"


def parts_of(inline: Inline) -> Sequence[str | Link]:
    return inline.parts if isinstance(inline, Phrase) else [inline]


def markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_block_as_markdown, blocks)) + "\n"


def _block_as_markdown(block: Block) -> str:
    match block:
        case Heading():
            anchor = f'<a id="{block.anchor}"></a>\n\n' if block.anchor else ""
            return f"{anchor}{'#' * block.level} {_escape(block.text)}"
        case Text(strong=True):
            return f"**{_inline_as_markdown(block.text)}**"
        case Text() | Note():
            return _inline_as_markdown(block.text)
        case Items():
            return "\n".join(f"- {_inline_as_markdown(item)}" for item in block.items)
        case Code():
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
            return f"{fence}text\n{printable(block.text)}\n{fence}"
        case Image():
            return f"![{_link_text(block.text)}]({block.path})"
        case Grid():
            return block.laid_out(_inline_as_markdown, "github")
        case Folded():
            return markdown([Text(block.title, strong=True), *block.blocks]).rstrip("\n")


def _inline_as_markdown(inline: Inline) -> str:
    written = []
    for part in parts_of(inline):
        if isinstance(part, str):
            written.append(_escape(part))
        else:
            page = "report.html" if part.target.startswith(TRIALS_VIEW) else ""
            written.append(f"[{_link_text(part.text)}]({page}{part.target})")
    return "".join(written)


def _link_text(text: str) -> str:
    return _escape(text.replace("[", "(").replace("]", ")"))


def _escape(text: str) -> str:
    text = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = re.sub(r"[\\`*|~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|^[#+=]|^-(?!\d)", r"\\\g<0>", text)
    return re.sub(r"^(\d+)([.)]\s)", r"\1\\\2", text).replace("\n", "<br>")


def plain(blocks: Iterable[Block]) -> str:
    return printable("\n\n".join(map(_block_as_plain, blocks)))


def _block_as_plain(block: Block) -> str:
    match block:
        case Items():
            return "\n".join(f"- {item}" for item in block.items)
        case Code():  # the bar also keeps a CI runner from reading a line as one of its commands
            return "\n".join(f"  | {line}" for line in block.text.split("\n"))
        case Grid():
            return block.laid_out(lambda cell: printable(str(cell)).replace("\n", "\\n"), "simple")
        case Folded():
            return plain([Text(block.title), *block.blocks])
        case _:
            return str(block.text)
