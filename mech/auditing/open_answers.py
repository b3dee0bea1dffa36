"""Audits open answers on a model that scores. An answer's surprise is minus its log-probability, in nats.

There are two signs of an error. An answer that belongs to another input is more surprising after this input than after
none. An answer with a slip in it is more surprising than the others are, for its length.
"""

from collections import Counter
from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np
from scipy.stats import median_abs_deviation

from iclbench.models.requests import Score

from .asking import Asker
from .groups import Rows
from .verdicts import Judgement, Pairs

NO_INPUT = "…"
# For a calibrated model, a right answer shows either sign by t nats with a chance of about e^−t.
FALSE_ALARMS = 0.1  # of clean sets
WORD = 8  # bytes of UTF-8, which follow a text's information more evenly across scripts than characters do


class Surprises(NamedTuple):
    """Each has one item for each example of a group."""

    in_place: np.ndarray  # after other examples and its input
    without_input: np.ndarray  # after the examples only
    alone: np.ndarray  # after neither


def judge_open_answers(asker: Asker, sets: Sequence[Rows]) -> list[Judgement]:
    """`expected` is left as the given answer, since generating costs more than all the rest."""
    groups = [(number, members) for number, rows in enumerate(sets) for members in rows.groups()]
    requests = [request for number, members in groups for request in _requests(asker, sets[number], members)]
    surprises = -asker.run(requests).reshape(-1, len(Surprises._fields))

    judgements = [Judgement.unchecked(rows.answers[: rows.audited]) for rows in sets]
    start = 0
    for number, members in groups:
        rows, judgement = sets[number], judgements[number]
        of_group = Surprises(*surprises[start : start + len(members)].T)
        start += len(members)
        evidence, supported = _evidence(of_group, [rows.answers[row] for row in members])
        for place, row in enumerate(members):
            if row < rows.audited:
                judgement.suspicion[row] = evidence[place] - log(rows.audited / FALSE_ALARMS)
                judgement.supported[row] = supported[place]
        # A model that foresees little of most answers can't do the task, and its surprise accuses none.
        if np.median(of_group.in_place - of_group.alone / 2) >= 0:
            judgement.set_aside([row for row in members if row < rows.audited])
    return judgements


def add_expected_answers(asker: Asker, rows: Rows, judgement: Judgement) -> None:
    """The model's own continuation of each input, laid out as it was for scoring."""
    requests, as_chat = {}, asker.model.uses_chat("choice")
    for members in rows.groups():
        for fold in rows.folds(members, seed=0):
            for row in fold.asked:
                requests[row] = asker.reply(rows.pairs(fold.shown), rows.inputs[row], (), as_chat)
    for row, reply in enumerate(asker.model.run(requests[row] for row in range(rows.audited))):
        judgement.expected[row] = asker.text_of(reply)
        judgement.supported[row] |= judgement.expected[row] == rows.answers[row]


def _requests(asker: Asker, rows: Rows, members: Sequence[int]) -> list[Score]:
    """For each member, one for each field of `Surprises`."""
    shown: dict[int, Pairs] = {}
    for fold in rows.folds(members, seed=0):
        shown |= dict.fromkeys(fold.asked, rows.pairs(fold.shown))
    requests = []
    for row in members:
        for examples, text in ((shown[row], rows.inputs[row]), (shown[row], NO_INPUT), ([], NO_INPUT)):
            requests.append(asker.scores_of_answers(examples, text, [rows.answers[row]]))
    return requests


def _evidence(surprises: Surprises, answers: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """For each answer: the nats against it, and whether its input explains most of its surprise."""
    support = surprises.without_input - surprises.in_place
    # A right answer can be hard to foresee, too. But then its input makes it likelier.
    slip = _above_others(surprises.in_place, answers) - np.maximum(support, 0)
    return np.maximum(-support, slip), support > surprises.without_input / 2


def _above_others(surprises: np.ndarray, answers: Sequence[str]) -> np.ndarray:
    """A long answer's surprise is scaled down to the usual length. Where the others vary, an excess counts for less."""
    lengths = _lengths(answers)
    scaled = surprises * np.minimum(np.median(lengths) / lengths, 1)
    excesses = []
    for place, surprise in enumerate(scaled):
        others = np.delete(scaled, place)
        excesses.append((surprise - np.median(others)) / max(median_abs_deviation(others, scale="normal"), 1))
    return np.array(excesses)


def _lengths(answers: Sequence[str]) -> np.ndarray:
    """In bytes, and at least a word. Words that most answers share, such as JSON keys, cost nothing and don't count."""
    users = Counter(word for answer in answers for word in set(answer.split()))
    lengths = []
    for answer in answers:
        telling = [word for word in answer.split() if 2 * users[word] <= len(answers)]
        lengths.append(max(len(" ".join(telling).encode(errors="replace")), WORD))
    return np.array(lengths)
