"""`json`: JSON values, compared whatever their spacing and the order of their keys."""

import json
import re
from typing import Any

from .scorer import Basis, PassageScorer, Reading, Reply, only
from .thinking import whole_characters

_FENCE = re.compile(r"```(?:json)?", re.IGNORECASE)
_OPENING = re.compile(r"[{\[]")


def read_json(text: str) -> str | None:
    """The JSON value that the whole text spells, in one spelling for each value."""
    try:
        value = json.loads(text, object_pairs_hook=_object, parse_float=_number)
        return whole_characters(json.dumps(value, sort_keys=True, ensure_ascii=False, allow_nan=False))
    except ValueError, RecursionError:
        return None


def is_structure(text: str) -> bool:
    """Whether the text is a JSON object or array."""
    return text.lstrip().startswith(("{", "[")) and read_json(text) is not None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a key has two values")
    return members


def _number(text: str) -> float | int:
    value = float(text)
    return int(value) if value.is_integer() else value


class JsonScorer(PassageScorer):
    def __init__(self, ignore_case: bool = False) -> None:
        self.name = "json:ignore-case" if ignore_case else "json"
        self.ignore_case = ignore_case

    def read(self, reply: Reply) -> str | None:
        # First as a whole, since a string in it may hold what looks like a mark.
        whole = None if reply.cut_off else read_json(reply.text)
        return whole or super().read(reply)

    def read_marked(self, content: str) -> str | None:
        reading = self.read_unmarked(Reply(content))
        return reading.value if reading else None

    def read_unmarked(self, passage: Reply) -> Reading | None:
        text = passage.text
        if passage.cut_off:
            return None
        if whole := read_json(text):
            return Reading(whole, Basis.STATED)
        if fenced := {read_json(block) for block in _FENCE.split(text)[1::2]} - {None}:
            return Reading(only(fenced), Basis.STATED)
        if len(passage.query) > 2 and is_structure(passage.query):
            text = text.replace(passage.query, "")
        # From the first bracket to the last: two values in the prose make no JSON, and so no reading.
        opening = _OPENING.search(text)
        if not opening:
            return None
        end = max(text.rfind("}"), text.rfind("]")) + 1
        return Reading(read_json(text[opening.start() : end]), Basis.IMPLIED)

    def matches(self, reading: str, answer: str, query: str) -> bool:
        right = read_json(answer) or ""
        if self.ignore_case:
            return (read_json(reading.lower()) or reading) == (read_json(right.lower()) or right)
        return reading == right

    def understands(self, answer: str) -> bool:
        return read_json(answer) is not None
