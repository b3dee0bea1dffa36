"""What an audit concludes about each example, and the table that it returns."""

from collections.abc import Sequence
from dataclasses import dataclass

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


def verdict_table(examples: Pairs, judgement: Judgement, threshold: float) -> pd.DataFrame:
    """The most suspect first. The index is each example's place in the list."""
    table = pd.DataFrame(examples, columns=["input", "answer"])
    table = table.assign(expected=judgement.expected, suspicion=judgement.suspicion, status=CANT_TELL)
    table.loc[judgement.supported, "status"] = OK
    table.loc[(table.suspicion > threshold) & (table.expected != table.answer), "status"] = SUSPECT
    table.loc[table.suspicion.isna(), "status"] = UNCHECKED
    return table.sort_values("suspicion", ascending=False, kind="stable")
