"""What an audit concludes about each example, and the table that it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log

import numpy as np
import pandas as pd

Pairs = Sequence[tuple[str, str]]  # (input, answer)

SUSPECT, OK, CANT_TELL, UNCHECKED = "suspect", "ok", "can't tell", "can't be checked"
SUPPORT = 3  # an answer is `ok` only if the evidence is this many times likelier for a right one than for a wrong one


@dataclass(frozen=True)
class Judgement:
    """Each field has one item for each example."""

    suspicion: np.ndarray  # the log odds that the answer is wrong; NaN if it can't be checked
    supported: np.ndarray  # whether the evidence speaks for the answer
    expected: list[str]  # the answer that the evidence points to

    @classmethod
    def unchecked(cls, answers: Sequence[str]) -> Judgement:
        return cls(np.full(len(answers), np.nan), np.zeros(len(answers), bool), list(answers))

    def set_aside(self, rows: Sequence[int]) -> None:
        """The evidence on these examples is worthless. They keep their order, below the odds that any example has."""
        places = list(rows)
        self.suspicion[places] -= max(self.suspicion[places].max() + log(2 * len(self.suspicion)), 0)
        self.supported[places] = False


def verdict_table(examples: Pairs, judgement: Judgement, threshold: float) -> pd.DataFrame:
    """The most suspect first. The index is each example's place in the list."""
    table = pd.DataFrame(examples, columns=["input", "answer"])
    table = table.assign(expected=judgement.expected, suspicion=judgement.suspicion, status=CANT_TELL)
    table.loc[judgement.supported, "status"] = OK
    table.loc[(table.suspicion > threshold) & (table.expected != table.answer), "status"] = SUSPECT
    table.loc[table.suspicion.isna(), "status"] = UNCHECKED
    table.attrs["threshold"] = threshold
    return table.sort_values("suspicion", ascending=False, kind="stable")
