"""What every scorer provides: it reads a reply without knowing the right answer, and compares afterwards."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from ...models.requests import Span
from . import cues
from .marks import Mark, find_marks
from .passages import find_passages

_MOST_MARKS = 100  # that the last one is compared with
_LEAD = 200  # characters before a mark that can qualify it


@dataclass(frozen=True, slots=True)
class Reply:
    """All that a scorer is told while it reads."""

    text: str  # with no thinking left in it
    query: str = ""
    cut_off: bool = False


class Scorer(ABC):
    name: str

    @abstractmethod
    def read(self, reply: Reply) -> str | None:
        """The answer that the reply gives, or None if it is unreadable."""

    @abstractmethod
    def matches(self, reading: str, answer: str, query: str) -> bool | None:
        """Whether what was read is this answer. None means that it can't be told."""

    def understands(self, answer: str) -> bool:
        """Whether any reply could match this right answer."""
        return True


class Basis(Enum):
    MARKED = auto()  # in tags or a box
    STATED = auto()  # called the answer, or alone on the first line
    IMPLIED = auto()  # what the text comes to


@dataclass(frozen=True, slots=True)
class Reading:
    value: str | None  # None where an answer is given, but not just one that can be read
    basis: Basis


class PassageScorer(Scorer):
    """Looks for the answer in marks first, and never in other examples. Subclasses say what a value looks like."""

    @abstractmethod
    def read_marked(self, content: str) -> str | None:
        """The value in text that should hold nothing else."""

    @abstractmethod
    def read_unmarked(self, passage: Reply) -> Reading | None:
        """None if the passage offers no answer."""

    def read(self, reply: Reply) -> str | None:
        marks = find_marks(reply.text, reply.cut_off)
        passages = find_passages(reply.text, reply.query, marks)
        readings = []
        for span in passages.spans:
            if reading := self._read_passage(reply, span, marks):
                readings.append(reading)

        marked = [place for place, reading in enumerate(readings) if reading.basis is Basis.MARKED]
        if marked:
            # Only an answer stated before the marks can rival them: they may belong to an invented example.
            values = {readings[place].value for place in marked}
            values |= {reading.value for reading in readings[: marked[0]] if reading.basis is Basis.STATED}
        else:
            # Any marks are among the examples. They may be the model's answer all the same.
            values = {reading.value for reading in readings} | {self.read_marked(mark.content) for mark in marks}
        if not values and passages.opens_with_only_example and (reading := self.read_unmarked(reply)):
            return reading.value
        return only(values)

    def _read_passage(self, reply: Reply, span: Span, marks: Sequence[Mark]) -> Reading | None:
        inside = [mark for mark in marks if span.start <= mark.start < span.end]
        if inside:
            return Reading(self._last_marked(reply.text, inside, span.end), Basis.MARKED)
        cut_off = reply.cut_off and span.end == len(reply.text)
        return self.read_unmarked(Reply(reply.text[span.start : span.end], reply.query, cut_off))

    def _last_marked(self, text: str, marks: Sequence[Mark], end: int) -> str | None:
        """The last mark wins, unless it is denied, withdrawn, or only set beside another."""
        last = marks[-1]
        value = self.read_marked(last.content)
        if cues.DENIES_NEXT.search(text[max(last.start - _LEAD, 0) : last.start]):
            return None
        rest = text[last.end : end].lstrip(". \n")
        if cues.TAKES_BACK.search(rest):
            correction = self.read_unmarked(Reply(rest))
            if correction and correction.basis is Basis.STATED and correction.value != value:
                return None
        for earlier in reversed(marks[-_MOST_MARKS:-1]):
            if self.read_marked(earlier.content) not in (None, value):
                return value if _replaces(text[earlier.end : last.start], last.is_box) else None
            last = earlier
        return value


def _replaces(between: str, is_box: bool) -> bool:
    """Whether the text between two marks makes the second one supersede the first."""
    sentences = re.split(r"(?<=[.!?])\s|\n", between.rstrip())
    lead = "" if sentences[-1].endswith((".", "!")) else sentences[-1][-_LEAD:]
    if cues.is_doubted(lead) or cues.HEDGES.search(lead) or cues.DIGRESSES.search(lead):
        return False
    if any(cues.TAKES_BACK.search(sentence) for sentence in sentences):
        return True
    if is_box:  # steps are often boxed on the way
        return bool(cues.CONCLUDES.search(between)) or len(re.findall(r"[^\W\d_]+", between)) > 1 or "\n" in between
    return bool(cues.CONCLUDES.search(between)) and not any(map(cues.is_headed, sentences))


def only(values: set[str | None]) -> str | None:
    """The value on which all readings agree, if they do."""
    return next(iter(values)) if len(values) == 1 else None
