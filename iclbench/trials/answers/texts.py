"""Scorers for open text: `exact`, `contains` and `regex:PATTERN`."""

import re
import unicodedata
from collections.abc import Collection

from ...errors import IclError
from . import cues
from .claims import join_announcements
from .decoration import peeled
from .marks import final_answer, find_marks
from .passages import has_example
from .scorer import Basis, PassageScorer, Reading, Reply, Scorer, only

_SPARE_WORDS = 2  # by which unmarked text may outrun the task's longest answer, and still be an answer
_EXPLANATION = re.compile(r"(?<=[.!]) |,? (?:because|since) ")
_COPULA = re.compile(r"\b(?:is|are|was|be)\b", re.IGNORECASE)
_FENCED = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)


def comparable(text: str, ignore_case: bool = False) -> str:
    """Without the differences that can't be seen: spaces between words, line ends, and composed accents."""
    lines = []
    for line in unicodedata.normalize("NFC", text).strip().splitlines():
        indentation = line[: len(line) - len(line.lstrip())] if line.strip() else ""
        lines.append(indentation + " ".join(line.split()))
    text = "\n".join(lines)
    return text.casefold() if ignore_case else text


class ExactScorer(PassageScorer):
    """`answers` are all of the task's. They show only what an answer looks like, to tell one from prose."""

    def __init__(self, answers: Collection[str], ignore_case: bool = False) -> None:
        self.name = "exact:ignore-case" if ignore_case else "exact"
        self.ignore_case = ignore_case
        self._most_words = max((len(answer.split()) for answer in answers), default=0) + _SPARE_WORDS
        self._has_lines = any("\n" in answer for answer in answers)
        self._has_sentences = any(_EXPLANATION.search(answer) for answer in answers)
        self._has_copulas = any(_COPULA.search(answer) for answer in answers)
        # An answer such as "The answer is no" or "Q: Why?" must not be taken apart.
        self._is_literal = any(cues.STATES.search(answer) or has_example(answer) for answer in answers)

    def read(self, reply: Reply) -> str | None:
        text = reply.text.strip()
        if fenced := _FENCED.fullmatch(text):
            text = fenced[1]
        if (fenced or self._is_literal) and not reply.cut_off and not find_marks(text) and self.fits(text):
            return comparable(text)
        return super().read(reply)

    def read_marked(self, content: str) -> str | None:
        return comparable(content)

    def read_unmarked(self, passage: Reply) -> Reading | None:
        text = passage.text.strip()
        if passage.cut_off or not text:
            return None
        if stated := self._stated(text):
            agree = len({peeled(value)[-1] for value in stated}) == 1
            return Reading(stated[-1] if agree and self.fits(stated[-1]) else None, Basis.STATED)
        return Reading(comparable(text), Basis.IMPLIED) if self.fits(text) else None

    def matches(self, reading: str, answer: str, query: str) -> bool:
        # Taking off a full stop or quotes may be the very task, so a repeated query gets no such help.
        spellings = [reading] if reading == comparable(query) else peeled(reading)
        spellings.append(final_answer(reading))
        right = {comparable(text, self.ignore_case) for text in (answer, final_answer(answer))}
        return any(comparable(spelling, self.ignore_case) in right for spelling in spellings)

    def _stated(self, text: str) -> list[str]:
        """What follows each "The answer is". A final answer replaces those before it."""
        stated: list[str] = []
        for line in join_announcements(text):
            cue = cues.STATES.search(line)
            if cue and not cues.is_doubted(re.split(r"[.!?] ", line[: cue.start()])[-1]):
                if line[: cue.start()].lower().endswith("final "):
                    stated.clear()
                if self._has_lines:
                    return [comparable(text.partition(cue[0])[2]).removeprefix("**").strip()]
                value = line[cue.end() :]
                if value.count("**") % 2:  # the other half is around the cue
                    value = value.replace("**", "", 1)
                if not self._has_sentences and not cues.TAKES_BACK.search(value.replace(". ", ", ")):
                    value = _EXPLANATION.split(value)[0]
                stated.append(comparable(value))
            elif stated and cues.TAKES_BACK.search(line):
                return []
        return [value for value in stated if value]

    def fits(self, text: str) -> bool:
        """Whether the text could be one of the task's answers, and not prose around one."""
        if _COPULA.search(text) and not self._has_copulas:
            return False
        return 0 < len(text.split()) <= self._most_words and (self._has_lines or "\n" not in text)


def answer_text(reply: Reply) -> str | None:
    """What the reply puts in its last tags or box, or else all of it, if it is whole."""
    marks = find_marks(reply.text, reply.cut_off)
    if marks:
        return marks[-1].content
    return None if reply.cut_off else reply.text.strip() or None


class ContainsScorer(Scorer):
    """Searches for the right answer, so an echo or a list of guesses passes. It is never a default."""

    def __init__(self, ignore_case: bool = False) -> None:
        self.name = "contains:ignore-case" if ignore_case else "contains"
        self.ignore_case = ignore_case

    def read(self, reply: Reply) -> str | None:
        return answer_text(reply)

    def matches(self, reading: str, answer: str, query: str) -> bool:
        right = comparable(final_answer(answer), self.ignore_case)
        # Not as part of a longer word or number. Scripts that have no spaces have no such bounds.
        before = r"(?<![A-Za-zÀ-ӿ\d])" if re.match(r"[A-Za-zÀ-ӿ\d]", right) else ""
        after = r"(?![A-Za-zÀ-ӿ\d])" if re.match(r"[A-Za-zÀ-ӿ\d]", right[-1:]) else ""
        return re.search(before + re.escape(right) + after, comparable(reading, self.ignore_case)) is not None


class RegexScorer(Scorer):
    """The answer is what the pattern's first group captures, or the whole match if it has no group."""

    def __init__(self, pattern: str) -> None:
        self.name = f"regex:{pattern}"
        if not pattern:
            raise IclError(r"The regex scorer needs a pattern, as in regex:Answer: (\w+).")
        try:
            self.pattern = re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise IclError(f"The scorer's pattern {pattern!r} is no regular expression: {error}. Correct it.") from None
        self.ignore_case = bool(self.pattern.flags & re.IGNORECASE)

    def read(self, reply: Reply) -> str | None:
        marks = find_marks(reply.text, reply.cut_off)
        captured = self._captured(marks[-1].content) if marks else set()
        if not captured and (marks or not reply.cut_off):
            captured = self._captured(reply.text.strip())
        return only(captured)

    def matches(self, reading: str, answer: str, query: str) -> bool:
        if "\n" in answer and self._captured(answer) == {reading}:  # a worked solution, in the form of a reply
            return True
        return reading == comparable(final_answer(answer), self.ignore_case)

    def _captured(self, text: str) -> set[str | None]:
        captured: set[str | None] = set()
        for match in self.pattern.finditer(text):
            groups = [group for group in match.groups() if group is not None] if self.pattern.groups else [match[0]]
            if groups and groups[0].strip():
                captured.add(comparable(groups[0], self.ignore_case))
        return captured
