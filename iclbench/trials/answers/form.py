"""Where the examples are chat turns, they show the form of a whole reply, and replies are held to it."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from .json_values import is_structure, read_json
from .scorer import Reply, Scorer
from .texts import comparable

_SLOT = "\ue000"  # a character that no form holds


class Form:
    """What `whole_reply` puts around an answer, such as `{"label": "` and `"}`, or nothing."""

    def __init__(self, whole_reply: Callable[[str], str]) -> None:
        self.whole_reply = whole_reply
        before, _, after = whole_reply(_SLOT).partition(_SLOT)
        self.before, self.after = before.lstrip(), after.rstrip()

    def answer_in(self, text: str) -> str | None:
        """None if the text has another form."""
        text = text.strip()
        if is_structure(text) and (self.before or self.after):
            return self._answer_in_json(text)
        before, after = self.before.rstrip(), self.after.lstrip()
        if text.startswith(before) and text[len(before) :].endswith(after):
            return text.removeprefix(before).removesuffix(after).strip() or None
        return None

    def _answer_in_json(self, text: str) -> str | None:
        """The part of a JSON reply that, put into the form, gives an equal reply."""
        reply = read_json(text) or ""
        # Two fillings that are valid inside a string and outside one differ only where the answer goes.
        with suppress(ValueError, LookupError, TypeError):
            part = _part_at_slot(*map(json.loads, (self.whole_reply("0"), self.whole_reply("1"), reply)))
            for answer in (part, json.dumps(part, ensure_ascii=False)):
                if isinstance(answer, str) and _same_but_for_numbers(self.whole_reply(answer), reply):
                    return answer
        # The answer is not a whole JSON value, so only the text can show where it is.
        if text.startswith(self.before) and text.endswith(self.after):
            answer = text.removeprefix(self.before).removesuffix(self.after)
            if read_json(self.whole_reply(answer)) == reply:
                return answer
        return None


def _same_but_for_numbers(first: str, second: str) -> bool:
    """Of two JSON texts. A confidence beside the answer may be any number, even if the examples all show one."""

    def skeleton(text: str) -> Any:
        return json.loads(text, parse_int=lambda _: 0, parse_float=lambda _: 0)

    return is_structure(first) and skeleton(first) == skeleton(second)


def _part_at_slot(first: Any, second: Any, reply: Any) -> Any:
    """What the reply has in the place where two other values differ."""
    if isinstance(first, dict | list):
        for key in first if isinstance(first, dict) else range(len(first)):
            if first[key] != second[key]:
                return _part_at_slot(first[key], second[key], reply[key])
    return reply


class FormScorer(Scorer):
    """The default: a reply counts only as a program that expects the examples' form would take it."""

    name = "the examples' form"

    def __init__(self, form: Form, labels: Sequence[str], fits: Callable[[str], bool]) -> None:
        """An answer is one of the `labels`. If there are none, it is any text that `fits`."""
        self.form, self.fits = form, fits
        self._labels = {self._key(label): label for label in labels}

    def read(self, reply: Reply) -> str | None:
        answer = None if reply.cut_off else self.form.answer_in(reply.text)
        if answer is None:
            return None
        if self._labels:
            return self._labels.get(self._key(answer))
        return answer if self.fits(answer) else None

    def matches(self, reading: str, answer: str, query: str) -> bool:
        return self._key(reading) == self._key(answer)

    def _key(self, answer: str) -> str:
        whole = self.form.whole_reply(answer)
        return (is_structure(whole) and read_json(whole)) or comparable(answer)


class InsideForm(Scorer):
    """Another scorer, given the answer alone where a reply has the form."""

    def __init__(self, form: Form, scorer: Scorer) -> None:
        self.form, self.scorer, self.name = form, scorer, scorer.name

    def read(self, reply: Reply) -> str | None:
        answer = None if reply.cut_off else self.form.answer_in(reply.text)
        return self.scorer.read(replace(reply, text=answer) if answer else reply)

    def matches(self, reading: str, answer: str, query: str) -> bool | None:
        return self.scorer.matches(reading, answer, query)

    def understands(self, answer: str) -> bool:
        return self.scorer.understands(answer)
