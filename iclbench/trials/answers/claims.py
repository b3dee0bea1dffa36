"""Splits prose into sentences, and finds the value that each one asserts."""

import re
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

from . import cues
from .scorer import Reply

_SENTENCE_END = re.compile(r"(?<=[.!])\s+|(?<=\S\?)\s+|(?<=[.!?][*\"”)])\s+|(?<=[.!?]\*\*)\s+|(?<=[。！？])")
_LIST_NUMBER = re.compile(r"^[ *#]{0,8}(\d{1,3})[.)]\*{0,2} +(?=\S)", re.MULTILINE)
_QUOTED = re.compile(r'"([^"\n]{1,400})"|“([^”\n]{1,400})”')
_MATH_DELIMITER = re.compile(r"\\[\[\]()]|\$\$|```\w*")
_PARENTHESIS = re.compile(r"\(([^()]*)\)")
_MOST_FILLERS = 4  # as in "clearly the option B"
_LONGEST = 300  # characters of a value and what qualifies it
_MOST_BREAKS = 6  # inside one value, as in the label "Food, drink and tobacco"


class Values(Protocol):
    """The kind of thing that an answer is."""

    are_numbers: bool  # then prose has many along the way, and the last may be the answer

    def value(self, text: str) -> str | None:
        """The value that the whole text spells."""

    def mentions(self, text: str) -> list[re.Match[str]]:
        """Where values occur, asserted or not."""


@dataclass(frozen=True, slots=True)
class Sentence:
    text: str
    line: int


@dataclass(frozen=True, slots=True)
class _Placed:
    value: str
    rest: str  # of the sentence


def split_sentences(reply: Reply, values: Values) -> list[Sentence]:
    """The reply's finished sentences, without what it quotes or repeats from the query."""

    def unless_value(quotation: re.Match[str]) -> str:
        return quotation[0] if values.value(quotation[0]) or cues.STATES.match(f"{quotation[0][1:]}:") else "…"

    text = _without_list_numbers(_MATH_DELIMITER.sub(" ", reply.text))
    asked = {_plain(part) for line in reply.query.splitlines() for part in _SENTENCE_END.split(line)}
    sentences = []
    for number, line in enumerate(join_announcements(text)):
        for part in _SENTENCE_END.split(_QUOTED.sub(unless_value, line)):
            if part.strip():
                sentences.append(Sentence(part.strip(), number))
    if sentences and reply.cut_off and not reply.text.endswith("\n"):
        unfinished = sentences.pop()
        if retraction := cues.TAKES_BACK.search(unfinished.text):  # its values may be cut short, but this much counts
            sentences.append(Sentence(retraction[0], unfinished.line))
    # A one-sentence reply such as "B) Paris" repeats an option in order to choose it.
    chooses = len(sentences) == 1 and len(asked) > 1 and not values.are_numbers
    return [s for s in sentences if chooses or _plain(s.text) not in asked or values.value(s.text)]


def join_announcements(text: str) -> list[str]:
    """The lines that aren't blank. "The answer is:" is joined to the line after it."""
    lines: list[str] = []
    waiting = False
    for line in text.splitlines():
        line = cues.ANNOUNCES.sub(r"\1:", line.strip())
        if not line:
            continue
        if waiting:
            lines[-1] += f" {line}"
        else:
            lines.append(line)
        waiting = not waiting and any(not line[cue.end() :].strip("*_ ") for cue in cues.STATES.finditer(line))
    return lines


def is_question(sentence: str) -> bool:
    return sentence.rstrip("*\"”') ").endswith(("?", "？"))


def value_at(text: str, start: int, values: Values) -> str | None:
    """The value that begins here, unless what follows it offers another."""
    placed = _placed_at(text, start, values)
    return placed.value if placed and not _is_contested(placed, values) else None


def stated_values(sentence: str, values: Values) -> list[str]:
    """What the sentence calls the answer."""
    stated = []
    for cue in cues.STATES.finditer(sentence):
        if not _is_doubted_at(sentence, cue.start()):
            stated.append(value_at(sentence, cue.end(), values))
    if cue_after := cues.STATES_AFTER.search(sentence):
        stated.append(value_at(sentence[: cue_after.start()], 0, values))
    return [value for value in stated if value]


def linked_value(sentence: str, values: Values) -> str | None:
    """What the sentence says that something is, leaving out the steps towards that and the reasons for it."""
    starts = [link.end() for link in cues.LINKS.finditer(sentence)]
    if values.are_numbers:  # bold type singles a number out
        starts += [bold.start() for bold in re.finditer(r"(?<!\S)\*\*", sentence)]
    linked, previous = None, 0
    for start in sorted(starts):
        placed = _placed_at(sentence, start, values)
        if not placed or _is_doubted_at(sentence, start):
            continue
        between = sentence[previous:start]
        if linked and placed.value != linked.value and not cues.LEADS_ON.search(between):
            if cues.EXPLAINS.search(between):
                break
            is_step = values.are_numbers and mentioned_values(between, values).count(linked.value) > 1
            if not is_step and not cues.EXPLAINS.match(sentence):  # "Since this is 6, that is 18"
                return None
        linked, previous = placed, start
    return linked.value if linked and not _is_contested(linked, values) else None


def mentioned_values(text: str, values: Values) -> list[str | None]:
    return [values.value(mention[0]) for mention in values.mentions(text)]


def _placed_at(text: str, start: int, values: Values) -> _Placed | None:
    """The longest value that begins here, after any filler words, and ends where a value can."""
    is_shortened = len(text) > start + _LONGEST
    text = text[start : start + _LONGEST].strip() + ("…" if is_shortened else "")
    breaks = cues.BREAKS_AFTER_NUMBER if values.are_numbers else cues.BREAKS
    for _ in range(_MOST_FILLERS):
        ends = [match.start() for match in islice(breaks.finditer(text), _MOST_BREAKS)]
        for end in reversed(ends):
            if value := values.value(text[:end]):
                return _Placed(value, text[end:])
        filler = cues.FILLER.match(text)
        if not filler:
            break
        text = text[filler.end() :]
    return None


def _is_doubted_at(sentence: str, position: int) -> bool:
    return cues.is_doubted(sentence[max(position - _LONGEST, 0) : position].rstrip(": "))


def _is_contested(placed: _Placed, values: Values) -> bool:
    rest = _PARENTHESIS.sub("", placed.rest)
    if cues.ALTERNATIVE.match(placed.rest) or cues.ALTERNATIVE.match(rest) or cues.TAKES_BACK.search(placed.rest):
        return True
    if cues.DISMISSES.match(placed.rest):
        return True
    if any(values.value(aside) not in (None, placed.value) for aside in _PARENTHESIS.findall(placed.rest)):
        return True  # as in "(A) 22 (B) 2"
    before_reasons = cues.EXPLAINS.split(rest)[0]
    if cues.REJECTS.search(before_reasons):
        return True
    return any(other != placed.value for other in mentioned_values(before_reasons, values))


def _without_list_numbers(text: str) -> str:
    """Lines that begin with "1." and "2." count steps, where "12." alone would be an answer."""
    numbers = [match[1] for match in islice(_LIST_NUMBER.finditer(text), 2)]
    return _LIST_NUMBER.sub("", text) if numbers == ["1", "2"] else text


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).strip("\"'*. ")
