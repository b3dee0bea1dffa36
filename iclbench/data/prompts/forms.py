"""Finds the answer in each of a prompt's assistant turns, such as `positive` in {"label": "positive"}."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from ...models.common_prefix import shared_text
from ...trials.turns import AnswerForm
from ..columns import OUTPUTS
from ..examples import fold

NUMBER = r"-?\d+(?:[.,]\d+)*"
MOST_LABELS = 1000  # more are not looked for inside longer turns
NEAREST_CUTS = 10  # places to try at each end of an answer
SEVERAL_PARTS = re.compile(r'\n|"\s*:|</')  # lines, JSON fields or tags
FIELD_OPENING = re.compile(r"""([:=]\s*["']?|[>"'\[({*])$""")  # as in `Label: `, `<label>` or `{"label": "`
# What follows a field's name, and the answer after that: in a JSON string, between tags, or to the end of a line.
NAMED_ANSWERS = {'": "': r'((?:[^"\\]|\\.)+)', ">": "([^<]+)", ": ": "(.+)"}


@dataclass(frozen=True)
class Forms:
    each: tuple[AnswerForm, ...]  # for each example
    pattern: str | None = None  # where the turns differ in more than their answers: a regex that finds the answer

    @property
    def shared(self) -> AnswerForm | None:
        return self.each[0] if len(set(self.each)) == 1 else None


class Reading(NamedTuple):
    """One place at which all turns could hold their answer."""

    lead_in: str
    is_field: bool  # it follows `Label: ` or the like, or begins a line
    answers: tuple[str, ...]
    forms: Forms


class SeveralLabels(Exception):
    """The turns have several fields of labels. Its arguments are their lead-ins."""


def find_forms(turns: Sequence[str], answers: Collection[str], column: str, are_labels: bool) -> Forms | None:
    """By the test rows' `answers`, and the name of their column. None if the turns hold nothing like them."""
    if form := _shared_form(turns, answers):
        return Forms((form,) * len(turns))
    are_numbers = all(re.fullmatch(NUMBER, answer) for answer in answers)
    readings = []
    if len(answers) <= MOST_LABELS and (are_labels or not are_numbers):
        longest_first = sorted(answers, key=lambda answer: (-len(answer), answer))
        readings = _readings(turns, "|".join(map(re.escape, longest_first)))
    if are_numbers and not readings:
        readings = _readings(turns, NUMBER)
    return _best_reading(readings, column, are_labels) if readings else None


def open_forms(turns: Sequence[str], answers: Collection[str], column: str) -> Forms | None:
    """For answers that no test row shares. None if the turns hold more than an answer, and none of it is named."""
    form = _common_wrapping(turns, answers)
    holds_more = any(SEVERAL_PARTS.search((form.answer_in(turn) or "").strip()) for turn in turns)
    if not holds_more or any(map(SEVERAL_PARTS.search, answers)):
        return Forms((form,) * len(turns))
    for name in (column.rpartition(".")[2], *OUTPUTS):
        for after_name, answer in NAMED_ANSWERS.items():
            if reading := _reading(turns, name + after_name, answer):
                return reading.forms
    return None


def _common_wrapping(turns: Sequence[str], answers: Collection[str]) -> AnswerForm:
    """What all turns begin and end with, unless the test rows' answers have it too, which makes it part of them."""
    openings, closings = _openings(turns), _closings(turns)
    # The longest of each that cuts no word of the answer. Both lists end with the empty text.
    before = next(text for text in openings if not text or text[-1].isspace() or FIELD_OPENING.search(text))
    after = next(text for text in closings if not re.match(r"\S\w", text) or text.startswith(("<", '"')))
    packed = ["".join(answer.split()) for answer in answers]
    if before.strip() and sum(text.startswith("".join(before.split())) for text in packed) > len(packed) / 2:
        before = ""
    if after.strip() and sum(text.endswith("".join(after.split())) for text in packed) > len(packed) / 2:
        after = ""
    form = AnswerForm(before, after)
    return form if all(form.answer_in(turn) for turn in turns) else AnswerForm()


def label_field(turns: Sequence[str], answers: Collection[str]) -> AnswerForm | None:
    """The form that the test rows' labels share with the turns, as in a fine-tuning file."""
    texts = [*turns, *answers]
    before = next((text for text in _openings(texts) if FIELD_OPENING.search(text)), None)
    if before is None:
        return None
    form = AnswerForm(before, _closings(texts)[0])
    labels = [form.answer_in(text) for text in texts]
    return form if all(label and '"' not in label for label in labels) else None


def _shared_form(turns: Sequence[str], answers: Collection[str]) -> AnswerForm | None:
    """The common beginning and end whose removal leaves the most turns as answers of the test rows."""
    known = {fold(answer) for answer in answers}
    best, best_score = None, (0, 0)
    for before, after in product(_openings(turns), _closings(turns)):
        form = AnswerForm(before, after)
        inner = [form.answer_in(turn) or "" for turn in turns]
        score = (sum(fold(text) in known for text in inner), sum(text in answers for text in inner))
        if all(inner) and score > best_score:
            best, best_score = form, score
    return best


def _openings(turns: Sequence[str]) -> list[str]:
    """What all turns begin with, cut between words, longest first."""
    shared = shared_text(*turns)
    cuts = [match.end() for match in re.finditer(r"\W", shared)][-NEAREST_CUTS:]
    return [shared[:cut] for cut in reversed([0, *cuts])]


def _closings(turns: Sequence[str]) -> list[str]:
    return [text[::-1] for text in _openings([turn[::-1] for turn in turns])]


def _readings(turns: Sequence[str], answer: str) -> list[Reading]:
    """Each lead-in, such as `Label: `, after which every turn gives one answer. In the first turn's order."""
    readings = []
    whole_answer = rf"({answer})(?!\w|\.\d)"
    for mention in re.finditer(rf"(?<![\w.-]){whole_answer}", turns[0], re.IGNORECASE):
        for lead_in in _lead_ins(turns[0][: mention.start()]):
            if reading := _reading(turns, lead_in, whole_answer):
                readings.append(reading)
                break
    return readings


def _lead_ins(before: str) -> list[str]:
    """What to try, in order: two words of prose, the last word, the start of the turn, and the start of the line."""
    lead_ins = []
    for ending in (r"\b\w+ \w+ \Z", r"\b\w+\W+\Z", r"\A\W*\Z", r"\n[^\w\n]*\Z"):
        if match := re.search(ending, before):
            lead_ins.append(match[0])
    return lead_ins


def _reading(turns: Sequence[str], lead_in: str, answer: str) -> Reading | None:
    has_word = bool(re.match(r"\w", lead_in))
    start = r"\b"
    if not has_word:
        start = r"\n" if lead_in.startswith("\n") else r"\A"
    # Replies may be spaced otherwise, as compact JSON is.
    pieces = [re.escape(piece) + r"\s*" for piece in re.findall(r"\w+|\S", lead_in)]
    pattern = "".join(["(?i)", start, *pieces, r"(?<!\w)", answer])
    forms, answers = [], []
    for turn in turns:
        matches = list(re.finditer(pattern, turn))
        if len({fold(match[1]) for match in matches}) != 1:  # a reply with two answers would be unreadable too
            return None
        last = matches[-1]
        forms.append(AnswerForm(turn[: last.start(1)], turn[last.end(1) :]))
        answers.append(fold(last[1]))
    is_field = not has_word or bool(FIELD_OPENING.search(lead_in))
    return Reading(lead_in, is_field, tuple(answers), Forms(tuple(forms), pattern if len(set(forms)) > 1 else None))


def _best_reading(readings: list[Reading], column: str, are_labels: bool) -> Forms:
    """A field with the answer's name comes first. A label's own field comes before a mention of it in a reason."""
    for names in ([column.rpartition(".")[2]], OUTPUTS):
        for reading in reversed(readings):
            if re.sub(r"\W", "", reading.lead_in).casefold() in filter(None, names):
                return reading.forms
    fields = [reading for reading in readings if reading.is_field]
    if not are_labels or not fields:
        return readings[-1].forms  # reasoning ends with its result
    if len({reading.answers for reading in fields}) > 1:
        raise SeveralLabels(*(reading.lead_in for reading in fields))
    return fields[-1].forms
