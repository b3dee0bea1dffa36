"""Sets a reply's own words apart from the examples that it repeats or invents."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from ...models.requests import Span
from .marks import Mark

_HEADING = (
    r"[^\w\n]{0,8}(?:(?:new|next|another|last|test) )?"
    r"(?:example|input|text|question|q|query|problem|exercise|review|sentence|tweet|message|passage|user|human)"
    r"(?: ?#?\d{1,4})?[*_ ]{0,3}[:：][*_]{0,2}"
)
# Headings, an input, and perhaps a line such as "Output: …" that answers it.
_EXAMPLE = re.compile(
    rf"^(?:{_HEADING}\s*+)++(?P<input>.*)"
    rf"(?:\n(?!{_HEADING})[^\w\n]{{0,8}}(?!final)\w{{1,20}}[*_]{{0,2}}[:：].*)?",
    re.IGNORECASE | re.MULTILINE,
)
_COMPARED = 200  # characters of a query that are enough to know it by


@dataclass(frozen=True, slots=True)
class Passages:
    """Where a reply may answer the query."""

    spans: list[Span]  # before all examples, after the query when it is restated, and after all examples
    opens_with_only_example: bool  # which may then be the query in other words


def find_passages(text: str, query: str, marks: Sequence[Mark]) -> Passages:
    examples = [match for match in _EXAMPLE.finditer(text) if not _is_marked(match.start("input"), marks)]
    if not examples:
        return Passages([Span(0, len(text))], False)
    ends = [example.start() for example in examples[1:]] + [len(text)]
    restated = []
    for example, end in zip(examples, ends, strict=True):
        if _restates(text, example.start("input"), query):
            restated.append(Span(example.start("input"), end))
    spans = [Span(0, examples[0].start()), *restated[-1:]]
    if spans[-1].end < len(text):
        spans.append(Span(examples[-1].end(), len(text)))
    return Passages(spans, len(examples) == 1 and not text[: examples[0].start()].strip())


def has_example(text: str) -> bool:
    return _EXAMPLE.search(text) is not None


def _is_marked(position: int, marks: Sequence[Mark]) -> bool:
    before = bisect_right(marks, position - 1, key=lambda mark: mark.start)
    return before > 0 and position < marks[before - 1].end


def _restates(text: str, start: int, query: str) -> bool:
    words = re.findall(r"\w+", query[:_COMPARED].casefold())
    if len(query) > _COMPARED:
        words = words[:-1]  # the last may be cut short
    quoted = text[start : start + 2 * _COMPARED].casefold()
    pattern = r"\W*+" + r"\W++".join(words) + (r"" if len(query) > _COMPARED else r"(?! ?\w)")
    return bool(words) and re.match(pattern, quoted) is not None
