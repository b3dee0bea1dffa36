"""Finds wrong examples: in a prompt with a language model, and in a large pool with a classifier."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
import pandas as pd

from iclbench.data.examples import MANY_CLASSES
from iclbench.errors import IclError
from iclbench.models.model import Model
from iclbench.models.requests import Generate, HeadMask, Mode
from iclbench.retrieval.search import duplicate_key
from iclbench.trials.answers.numbers import is_plain_number
from iclbench.trials.wording import LABEL_WORDING, Wording

from .asking import Asker
from .groups import Rows
from .labels import judge_labels
from .open_answers import add_expected_answers, judge_open_answers
from .verdicts import Judgement, Pairs, verdict_table
from .votes import judge_by_votes

FEWEST, MOST = 3, 2000
THRESHOLD = 0.0  # even odds
CERTAIN = 20.0  # the suspicion of a label that a trusted row contradicts
CALIBRATED_FALSE_ALARMS = 0.05


def are_labels(answers: Sequence[str]) -> bool:
    """Answers are classes if at least half of the examples share theirs with another."""
    return 2 * sum(count for count in Counter(answers).values() if count > 1) >= len(answers)


def usual_wording(labelled: bool) -> Wording:
    """For labels, the list of them is instruction enough."""
    return LABEL_WORDING.reworded({"instruction": ""}) if labelled else Wording()


@dataclass(frozen=True)
class Auditor:
    """Audits many sets of examples of one kind."""

    model: Model
    wording: Wording
    labelled: bool
    mask: HeadMask | None = None
    mode: Mode | None = None  # by default `choice`, if the model can score

    def judge(self, examples: Pairs, trusted: Pairs = ()) -> Judgement:
        rows = Rows.of(examples, trusted, self.labelled)
        judgement = self._judge([rows])[0]
        if self.labelled:
            _hold_against_trusted(examples, trusted, judgement)
        elif self._scores and Generate in self.model.backend.supports.requests:
            add_expected_answers(self._asker, rows, judgement)
        elif self._scores:
            judgement.expected[:] = [""] * len(examples)
        return judgement

    def suspicion(self, sets: Sequence[Pairs]) -> list[np.ndarray]:
        """For each example of each set, the log odds that it is wrong; NaN for the only example of a class."""
        judgements = self._judge([Rows.of(examples, (), self.labelled) for examples in sets])
        return [judgement.suspicion for judgement in judgements]

    def calibrate(self, clean_sets: Sequence[Pairs]) -> float:
        """The threshold that flags 5% of sets like these, which must hold no errors."""
        rank = ceil((len(clean_sets) + 1) * (1 - CALIBRATED_FALSE_ALARMS) - 1e-9)
        if rank > len(clean_sets):
            raise IclError(f"Calibration takes at least 19 clean sets, not {len(clean_sets)}.")
        highest = [np.nan_to_num(suspicions, nan=-np.inf).max() for suspicions in self.suspicion(clean_sets)]
        return float(sorted(highest)[rank - 1])

    @property
    def _asker(self) -> Asker:
        return Asker(self.model, self.wording, self.mask)

    @property
    def _scores(self) -> bool:
        if self.mode:
            return self.mode == "choice"
        return self.model.backend.can_score(self.model.uses_chat("choice"))

    def _judge(self, sets: Sequence[Rows]) -> list[Judgement]:
        if not self.labelled and self._scores:
            return judge_open_answers(self._asker, sets)
        judgements = []
        for rows in sets:
            if not any(rows.is_checkable[: rows.audited]):
                judgements.append(Judgement.unchecked(rows.answers[: rows.audited]))
            elif self._scores:
                judgements.append(judge_labels(self._asker, rows))
            else:
                judgements.append(judge_by_votes(self._asker, rows))
        return judgements


def audit(
    model: Model,
    examples: Pairs,
    *,
    threshold: float | None = None,
    trusted: Pairs | None = None,
    wording: Wording | None = None,
    labelled: bool | None = None,
    mode: Mode | None = None,
) -> pd.DataFrame:
    """The (input, answer) pairs, most suspect first. The index is each example's place in the list.

    Each has the `expected` answer, a `suspicion`, which is the log odds that it is wrong, and a `status`: `suspect`,
    `ok`, `can't tell` or `can't be checked`. `trusted` are other, correct pairs of the same kind, which serve as
    evidence. Under `mode="generate"` the model's replies are read, even if it can score.
    """
    check_count(len(examples))
    examples, trusted = _as_texts(examples), _as_texts(trusted or ())
    if labelled is None:
        labelled = has_labels([answer for _, answer in examples], [answer for _, answer in trusted])
    auditor = Auditor(model, wording or usual_wording(labelled), labelled, mode=mode)
    threshold = THRESHOLD if threshold is None else threshold
    table = verdict_table(examples, auditor.judge(examples, trusted), threshold)
    table.attrs["labelled"] = labelled
    return table


def check_count(count: int) -> None:
    if count < FEWEST:
        raise IclError(f"An audit takes {FEWEST} to {MOST:,} examples, not {count}. Give more.")
    if count > MOST:
        raise IclError(
            f"An audit by a model takes {FEWEST} to {MOST:,} examples, not {count:,}. "
            "Give fewer, or if the answers are labels, use mech.audit_pool."
        )


def has_labels(answers: Sequence[str], trusted_answers: Sequence[str]) -> bool:
    """A prompt with one example of each class shows that they are classes only beside other rows."""
    if are_labels(answers):
        return True
    classes = set(trusted_answers)
    are_results = len(classes) > MANY_CLASSES and all(map(is_plain_number, classes))  # those of sums repeat too
    recurring = sum(answer in classes for answer in answers)
    return are_labels(trusted_answers) and not are_results and 2 * recurring > len(answers)


def _as_texts(pairs: Pairs) -> Pairs:
    return [(str(text), str(answer)) for text, answer in pairs]


def _hold_against_trusted(examples: Pairs, trusted: Pairs, judgement: Judgement) -> None:
    """A trusted row with the same input and another label settles the matter."""
    labels: dict[str, set[str]] = {}
    for text, label in trusted:
        labels.setdefault(duplicate_key(text), set()).add(label)
    for row, (text, answer) in enumerate(examples):
        known = labels.get(duplicate_key(text), set())
        if len(known) == 1 and answer not in known:
            judgement.suspicion[row], judgement.supported[row], judgement.expected[row] = CERTAIN, False, min(known)
