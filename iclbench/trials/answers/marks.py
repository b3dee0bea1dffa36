"""Answers that a reply marks as such: in <answer> tags, in a \\boxed{}, or on a line after ####."""

import re
from dataclasses import dataclass

_TAG = re.compile(r"<\s?(/?)\s?(?:final[_ ])?answer\s?>", re.IGNORECASE)
_BRACE = re.compile(r"(?P<box>\\(?:boxed|fbox)\s?\{)|\\.|[{}]")
_HASHES = re.compile(r"(?:^|(?<=\s))#### ?([-−$]{0,2}\d[\d,./]*%?)[ \t\r]*$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Mark:
    start: int
    end: int
    content: str
    is_box: bool = False


def find_marks(text: str, cut_off: bool = False) -> list[Mark]:
    """In order, and none inside another."""
    marks = [*_tags(text, cut_off), *_boxes(text)]
    for match in _HASHES.finditer(text):
        if not cut_off or match.end() < len(text):
            marks.append(Mark(match.start(), match.end(), match[1]))
    outermost: list[Mark] = []
    for mark in sorted(marks, key=lambda mark: mark.start):
        is_placeholder = mark.content in ("", "…", "...")  # as in a repeated instruction
        if not is_placeholder and (not outermost or mark.start >= outermost[-1].end):
            outermost.append(mark)
    return outermost


def final_answer(solution: str) -> str:
    """What a worked solution marks as its answer. Any other text comes back as it is."""
    marks = find_marks(solution)
    return marks[-1].content if marks else solution


def _tags(text: str, cut_off: bool) -> list[Mark]:
    marks, opening = [], None
    for tag in _TAG.finditer(text):
        if not tag[1]:
            opening = tag
        elif opening:
            marks.append(Mark(opening.start(), tag.end(), text[opening.end() : tag.start()].strip()))
            opening = None
    if opening and not cut_off and not marks:  # the reply ended without closing its only tag
        marks.append(Mark(opening.start(), len(text), text[opening.end() :].strip()))
    return marks


def _boxes(text: str) -> list[Mark]:
    marks, opening, depth = [], None, 0
    for token in _BRACE.finditer(text):
        if token["box"]:
            opening, depth = token, 1
        elif token[0] == "{":
            depth += 1
        elif token[0] == "}":
            depth -= 1
            if opening and depth == 0:
                marks.append(
                    Mark(opening.start(), token.end(), text[opening.end() : token.start()].strip(), is_box=True)
                )
                opening = None
    return marks
