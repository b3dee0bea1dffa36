"""Finds the answer in a generated reply."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache

_NUMBER = r"(?:(?<![\w)])-)?(?<![\w.])(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?"
_NEW_QUESTION = re.compile(r"^[\W_]*(?:question|q|input|text|problem)\s*\d*\W{0,2}:", re.IGNORECASE | re.MULTILINE)
_TAGGED = re.compile(r"<answer>((?:(?!<answer>).)*?)</answer>|\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}", re.I | re.DOTALL)
_STATED = re.compile(r"\b(?:answer|result|output|label)\W{0,2}\s*(?:is\b|:)\W{0,2}?[\s:]*(\S.*)", re.IGNORECASE)


def without_thinking(text: str, starts_inside: bool = False) -> str:
    """What follows the thinking. A block that never closes leaves nothing."""
    if "</think>" in text:
        return text.rpartition("</think>")[2].partition("<think>")[0]
    return "" if starts_inside else text.partition("<think>")[0]


@lru_cache(4096)  # every reply is compared with the same few candidates
def normal(text: str) -> str:
    """The form in which two answers are compared."""
    text = " ".join(text.replace("−", "-").casefold().split()).strip("*`\"' ").rstrip(".!").strip("*`\"'$ ") or text
    if re.fullmatch(_NUMBER, text) and not re.match(r"0\d", text):  # 007 is a label, not 7
        return format(Decimal(text.replace(",", "")).normalize() + 0, "f")
    return text


def extract(reply: str, candidates: Sequence[str], query: str = "", cut_off: bool = False) -> str | None:
    """The answer, spelled as the candidate that it matches, if any. `reply` has no thinking left in it."""
    spelling = {normal(candidate): candidate for candidate in candidates}
    numeric = all(re.fullmatch(_NUMBER, key) for key in spelling)
    reply = reply.replace("−", "-").strip()

    def mentions(text: str) -> list[str]:
        if numeric:
            return re.findall(_NUMBER, text)
        words = "|".join(map(re.escape, sorted(spelling, key=len, reverse=True)))
        return re.findall(rf"(?<!\w)(?:{words})(?!\w)", " ".join(text.casefold().split()))

    def read(text: str) -> str | None:
        """The answer in a piece that should hold just that."""
        if normal(text) in spelling:
            return text
        found = mentions(text.rpartition("=")[2] if numeric else text)
        return found[0] if len(set(found)) == 1 else None

    # A model may go on to invent more examples. Restating the real question is not that.
    for match in _NEW_QUESTION.finditer(reply):
        if match.start() and not (query and query in reply[match.end() : match.end() + len(query) + 40]):
            reply, cut_off = reply[: match.start()], False
            break
    first, more, _ = reply.partition("\n")
    bare = normal(first) in spelling or (numeric and re.fullmatch(_NUMBER, normal(first)))
    if tagged := [a or b for a, b in _TAGGED.findall(reply) if (a or b).strip(" .…\n")]:
        answer = read(tagged[-1]) or tagged[-1].strip()
    elif bare and (more or not cut_off):
        answer = first
    elif cut_off:  # whatever came last is a step of the reasoning
        return None
    elif (stated := _STATED.findall(reply)) and (found := read(re.split(r"[.,;]\s", stated[-1])[0])):
        answer = found
    elif mentioned := mentions(reply):
        answer = mentioned[-1]
    elif not numeric and first and not more.strip() and len(first.split()) <= 4:
        answer = first  # short, and no candidate: a wrong answer
    else:
        return None
    return spelling.get(normal(answer), answer.strip())
