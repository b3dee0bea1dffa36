"""Finds the wrong one among few-shot examples, by asking the model about each after it has seen the others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, log
from random import Random

import numpy as np
import pandas as pd

from iclbench.data.loading import LABEL_WORDING
from iclbench.errors import IclError
from iclbench.models.model import Model
from iclbench.models.requests import Generate, HeadMask, Prompt, Score
from iclbench.trials.episode import Example
from iclbench.trials.template import OneMessage
from iclbench.trials.wording import Wording

Examples = Sequence[tuple[str, str]]
FEWEST, MOST = 3, 2000
GROUP = 24  # examples in one prompt. A longer list is checked in groups, so time grows only linearly.
FALSE_ALARMS = 0.05  # the share of clean sets that a calibrated threshold flags
# The default threshold is this plus ln(number of examples), for labels and for open answers. See docs/repair.md.
BASE_THRESHOLD = {True: 2.0, False: 2.0}


def are_labels(answers: Sequence[str]) -> bool:
    """Answers are classes if at least half of the examples share theirs with another."""
    return 2 * sum(count for count in Counter(answers).values() if count > 1) >= len(answers)


@dataclass(frozen=True)
class Auditor:
    model: Model
    wording: Wording
    labelled: bool
    mask: HeadMask | None = None

    def suspicion(self, sets: Sequence[Examples]) -> list[np.ndarray]:
        """In nats, for each example of each set; NaN for the only example of a class.

        For labels: how much likelier the best other label is. For open answers: how much less likely the answer is
        than the set's other answers are in their own places.
        """
        results = iter(self.model.run(request for examples in sets for request, _ in self._questions(examples)))
        found = []
        for examples in sets:
            scores, counts = [next(results) for _ in examples], Counter(answer for _, answer in examples)
            if self.labelled:
                values = [max(own[1:], default=np.nan) - own[0] for own in scores]
                found.append(np.where([counts[answer] > 1 for _, answer in examples], values, np.nan))
            else:
                given = np.array([own[0] for own in scores]).clip(-1e4)
                found.append(np.array([np.median(np.delete(given, at)) - own for at, own in enumerate(given)]))
        return found

    def expected(self, examples: Examples) -> list[str]:
        """The likeliest label, or the model's own continuation for open answers."""
        questions = self._questions(examples)
        if self.labelled:
            scores = self.model.run(request for request, _ in questions)
            return [answers[int(np.argmax(own))] for (_, answers), own in zip(questions, scores, strict=True)]
        budget = 8 + max(len(answer) for _, answer in examples)
        replies = self.model.run(Generate(q.prompt, min(budget, 64), ("\n",), mask=self.mask) for q, _ in questions)
        return [(reply.text or "").strip() for reply in replies]

    def calibrate(self, clean_sets: Sequence[Examples]) -> float:
        """The threshold that flags 5% of sets like these, which must hold no errors."""
        rank = ceil((len(clean_sets) + 1) * (1 - FALSE_ALARMS) - 1e-9)
        if rank > len(clean_sets):
            raise IclError(f"Calibration takes at least 19 clean sets, not {len(clean_sets)}.")
        return float(sorted(np.nan_to_num(own, nan=-np.inf).max() for own in self.suspicion(clean_sets))[rank - 1])

    def _questions(self, examples: Examples) -> list[tuple[Score, list[str]]]:
        """For each example, the request and its answers, the given one first."""
        questions, labels = {}, sorted({answer for _, answer in examples})
        for group in self._groups(examples):
            shown = labels if len(labels) <= GROUP else sorted({examples[row][1] for row in group})
            for row in group:
                answer = examples[row][1]
                shown_last = [Example(*examples[other]) for other in (*(r for r in group if r != row), row)]
                text = OneMessage(self.wording).lay_out(shown_last, "", False, self.wording.instruction)
                (start, end), last = text.answers[-1], text.examples[-1]
                context = text.prompt.text[:start].rstrip(" ")  # a space belongs to the token after it
                before, after = text.prompt.text[len(context) : start], (text.prompt.text[end : last[1]] or "\n")
                answers = [answer, *(label for label in shown if label != answer and self.labelled)]
                prompt = Prompt.of(context[: last[0]], context[last[0] :], self.model.uses_chat("choice"))
                questions[row] = Score(prompt, tuple(before + a + after for a in answers), self.mask), answers
        return [questions[row] for row in range(len(examples))]

    def _groups(self, examples: Examples) -> list[list[int]]:
        """A class is dealt out in hands of 2 to 4, so that every example has company. Sorted lists are shuffled."""
        members: dict[object, list[int]] = {}
        for row, (_, answer) in enumerate(examples):
            members.setdefault(answer if self.labelled else row, []).append(row)
        hands = [hand.tolist() for rows in members.values() for hand in np.array_split(rows, ceil(len(rows) / 4))]
        count = ceil(len(examples) / GROUP)
        groups = [sorted(row for hand in hands[at::count] for row in hand) for at in range(count)]
        return [Random(0).sample(group, len(group)) for group in groups]


def default_threshold(count: int, labelled: bool) -> float:
    """More examples are more chances of a false alarm."""
    return BASE_THRESHOLD[labelled] + log(count)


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
    threshold = default_threshold(len(examples), labelled) if threshold is None else threshold
    table = pd.DataFrame(examples, columns=["input", "answer"])
    table = table.assign(expected=auditor.expected(examples), suspicion=auditor.suspicion([examples])[0])
    flagged = (table.suspicion > threshold) & (table.expected != table.answer)
    table["status"] = flagged.map({True: "suspect", False: "ok"}).mask(table.suspicion.isna(), "can't be checked")
    table.attrs = {"threshold": threshold, "labelled": labelled}
    return table.sort_values("suspicion", ascending=False, kind="stable")


def _sets_like(examples: Examples, trusted: Examples, labelled: bool, count: int = 39) -> list[Examples]:
    """Draws of trusted examples, with as many of each class as the audited set has."""
    random, pools = Random(0), dict[str | None, list[tuple[str, str]]]()
    for text, answer in sorted(set(trusted)):
        pools.setdefault(answer if labelled else None, []).append((text, answer))
    wanted = Counter(answer if labelled else None for _, answer in examples)
    for label, needed in wanted.items():
        if needed > 1 and len(pools.get(label, ())) < 2 * needed:
            what = f"examples of {label!r}" if labelled else "examples"
            raise IclError(f"Calibration needs at least {2 * needed} trusted {what}. Add some, or leave it out.")
    kept = [(pools[label], needed) for label, needed in wanted.items() if needed > 1]
    return [[pair for pool, needed in kept for pair in random.sample(pool, needed)] for _ in range(count)]
