"""Finds the wrong one among few-shot examples, by asking the model about each after it has seen the others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from math import ceil, log
from random import Random
from typing import NamedTuple

import numpy as np
import pandas as pd

from iclbench.data.table_tasks import LABEL_WORDING
from iclbench.errors import IclError
from iclbench.models.model import Model
from iclbench.models.requests import Generate, HeadMask, Prompt, Score
from iclbench.trials.answers.thinking import whole_characters
from iclbench.trials.episode import Example
from iclbench.trials.template import OneMessage
from iclbench.trials.wording import Wording

Examples = Sequence[tuple[str, str]]
FEWEST, MOST = 3, 2000
GROUP = 24  # examples in one prompt. A longer list is checked in groups, so time grows only linearly.
HAND = 4  # examples of one class that stay together in a group
FALSE_ALARMS = 0.05  # the share of clean sets that a calibrated threshold flags
CALIBRATION_SETS = 39
BASE_THRESHOLD = 2.0  # the default threshold is this plus ln(number of examples)
LEAST_LOGPROB = -1e4  # stands for minus infinity, which can't be subtracted from itself
# In bytes of UTF-8, which follow a text's information more evenly across scripts than characters or words do.
SHORT_ANSWER, WORD = 16, 8


def are_labels(answers: Sequence[str]) -> bool:
    """Answers are classes if at least half of the examples share theirs with another."""
    return 2 * sum(count for count in Counter(answers).values() if count > 1) >= len(answers)


class Check(NamedTuple):
    """One example, asked about after the others."""

    request: Score
    answers: list[str]  # one for each of the request's continuations, the example's own first


@dataclass(frozen=True)
class Auditor:
    model: Model
    wording: Wording
    labelled: bool
    mask: HeadMask | None = None

    def suspicion(self, sets: Sequence[Examples]) -> list[np.ndarray]:
        """In nats, for each example of each set; NaN for the only example of a class.

        For labels: how much likelier the best other label is. For open answers: how much less likely the answer is
        than the set's other answers are in their own places, with allowance for length if any is long.
        """
        checks = [check for examples in sets for check in self._checks(examples)]
        results = iter(self.model.run(check.request for check in checks))
        suspicions = []
        for examples in sets:
            scores = list(islice(results, len(examples)))
            if self.labelled:
                suspicions.append(_label_suspicion([answer for _, answer in examples], scores))
            else:
                suspicions.append(self._open_suspicion(examples, _surprises(scores)))
        return suspicions

    def expected(self, examples: Examples) -> list[str]:
        """The likeliest label, or the model's own continuation for open answers."""
        checks = self._checks(examples)
        if self.labelled:
            results = self.model.run(check.request for check in checks)
            return [check.answers[int(np.argmax(scores))] for check, scores in zip(checks, results, strict=True)]
        budget = min(8 + max(len(answer) for _, answer in examples), 64)
        replies = self.model.run(Generate(check.request.prompt, budget, ("\n",), mask=self.mask) for check in checks)
        return [whole_characters(reply.text or "").strip() for reply in replies]

    def calibrate(self, clean_sets: Sequence[Examples]) -> float:
        """The threshold that flags 5% of sets like these, which must hold no errors."""
        rank = ceil((len(clean_sets) + 1) * (1 - FALSE_ALARMS) - 1e-9)
        if rank > len(clean_sets):
            raise IclError(f"Calibration takes at least 19 clean sets, not {len(clean_sets)}.")
        highest = [np.nan_to_num(suspicions, nan=-np.inf).max() for suspicions in self.suspicion(clean_sets)]
        return float(sorted(highest)[rank - 1])

    def _open_suspicion(self, examples: Examples, surprises: np.ndarray) -> np.ndarray:
        lengths = _lengths([answer for _, answer in examples])
        if lengths.max() <= SHORT_ANSWER:
            return _above_others(surprises)
        words = np.maximum(lengths / WORD, 1)  # every further word costs probability, however right it is
        suspicions = _above_others(surprises / words)

        # A right answer can be hard to foresee, too. But its input makes it likelier, and a wrong one's doesn't.
        doubted = np.flatnonzero(suspicions > 0)
        checks = self._checks(examples, hide_input=True)
        without_input = _surprises(self.model.run(checks[row].request for row in doubted))
        support = np.maximum(without_input - surprises[doubted], 0) / words[doubted]
        suspicions[doubted] = np.maximum(suspicions[doubted] - support, 0)
        return suspicions

    def _checks(self, examples: Examples, hide_input: bool = False) -> list[Check]:
        """One for each example, in their order."""
        labels = sorted({answer for _, answer in examples}) if self.labelled else []
        checks = {}
        for group in self._groups(examples):
            offered = labels if len(labels) <= GROUP else sorted({examples[row][1] for row in group})
            for row in group:
                others = [examples[other] for other in group if other != row]
                text, answer = examples[row]
                checks[row] = self._check(("…" if hide_input else text, answer), others, offered)
        return [checks[row] for row in range(len(examples))]

    def _check(self, example: tuple[str, str], others: Examples, labels: Sequence[str]) -> Check:
        shown = [Example(text, answer) for text, answer in (*others, example)]
        rendered = OneMessage(self.wording).lay_out(shown, "", False, self.wording.instruction)
        text, example_span, answer_span = rendered.prompt.text, rendered.examples[-1], rendered.answers[-1]
        context = text[: answer_span.start].rstrip(" ")  # a space belongs to the token after it
        before = text[len(context) : answer_span.start]
        after = text[answer_span.end : example_span.end] or "\n"

        _, given = example
        answers = [given, *(label for label in labels if label != given)]
        opening, prefill = context[: example_span.start], context[example_span.start :]
        prompt = Prompt.of(opening, prefill, self.model.uses_chat("choice"))
        return Check(Score(prompt, tuple(before + answer + after for answer in answers), self.mask), answers)

    def _groups(self, examples: Examples) -> list[list[int]]:
        """A class is dealt out in hands of 2 to 4, so that every example has company. Sorted lists are shuffled."""
        members: dict[str | int, list[int]] = {}
        for row, (_, answer) in enumerate(examples):
            members.setdefault(answer if self.labelled else row, []).append(row)
        hands = []
        for rows in members.values():
            hands += np.array_split(rows, ceil(len(rows) / HAND))
        groups: list[list[int]] = [[] for _ in range(ceil(len(examples) / GROUP))]
        for group, hand in zip(cycle(groups), hands):
            group += hand.tolist()
        return [Random(0).sample(sorted(group), len(group)) for group in groups]


def _label_suspicion(answers: Sequence[str], scores: Sequence[Sequence[float]]) -> np.ndarray:
    counts = Counter(answers)
    suspicions = []
    for answer, (given, *others) in zip(answers, scores, strict=True):
        suspicions.append(max(others) - given if others and counts[answer] > 1 else np.nan)
    return np.array(suspicions)


def _surprises(scores: Sequence[Sequence[float]]) -> np.ndarray:
    return -np.array([given for (given,) in scores], dtype=float).clip(LEAST_LOGPROB)


def _above_others(values: np.ndarray) -> np.ndarray:
    return np.array([value - np.median(np.delete(values, row)) for row, value in enumerate(values)])


def _lengths(answers: Sequence[str]) -> np.ndarray:
    """In bytes, without the words that most answers share, such as JSON keys: those cost no probability."""
    users = Counter(word for answer in answers for word in set(answer.split()))
    lengths = []
    for answer in answers:
        telling = [word for word in answer.split() if 2 * users[word] <= len(answers)]
        lengths.append(len(" ".join(telling).encode(errors="replace")))
    return np.array(lengths)


def default_threshold(count: int) -> float:
    """More examples are more chances of a false alarm."""
    return BASE_THRESHOLD + log(count)


def audit(
    model: Model,
    examples: Examples,
    *,
    threshold: float | None = None,
    trusted: Examples | None = None,
    wording: Wording | None = None,
    labelled: bool | None = None,
) -> pd.DataFrame:
    """The (input, answer) pairs, most suspect first, each with the `expected` answer and a `status`.

    The status is `suspect`, `ok` or `can't be checked`. `trusted` are other, correct examples of the same kind, on
    which the threshold is then calibrated. The index is each example's place in the list.
    """
    if not FEWEST <= len(examples) <= MOST:
        raise IclError(f"An audit takes {FEWEST} to {MOST:,} examples, not {len(examples):,}. Give those of a prompt.")
    examples = [(str(text), str(answer)) for text, answer in examples]
    labelled = are_labels([answer for _, answer in examples]) if labelled is None else labelled
    auditor = Auditor(model, wording or (LABEL_WORDING if labelled else Wording()), labelled)
    if threshold is None and trusted is not None:
        threshold = auditor.calibrate(_sets_like(examples, trusted, labelled))
    threshold = default_threshold(len(examples)) if threshold is None else threshold
    table = pd.DataFrame(examples, columns=["input", "answer"])
    table = table.assign(expected=auditor.expected(examples), suspicion=auditor.suspicion([examples])[0])
    flagged = (table.suspicion > threshold) & (table.expected != table.answer)
    table["status"] = flagged.map({True: "suspect", False: "ok"}).mask(table.suspicion.isna(), "can't be checked")
    table.attrs = {"threshold": threshold, "labelled": labelled}
    return table.sort_values("suspicion", ascending=False, kind="stable")


def _sets_like(examples: Examples, trusted: Examples, labelled: bool) -> list[Examples]:
    """Draws of trusted examples, with as many of each class as the audited set has."""
    pools: dict[str | None, list[tuple[str, str]]] = {}
    for text, answer in sorted(set(trusted)):
        pools.setdefault(answer if labelled else None, []).append((text, answer))
    counts = Counter(answer if labelled else None for _, answer in examples)
    wanted = {label: count for label, count in counts.items() if count > 1}
    for label, count in wanted.items():
        if len(pools.get(label, ())) < 2 * count:
            what = f"examples of {label!r}" if labelled else "examples"
            raise IclError(f"Calibration needs at least {2 * count} trusted {what}. Add some, or leave it out.")

    random = Random(0)
    sets: list[Examples] = []
    for _ in range(CALIBRATION_SETS):
        drawn = []
        for label, count in wanted.items():
            drawn += random.sample(pools[label], count)
        sets.append(drawn)
    return sets
