"""Replies without a readable answer count as wrong. These scenarios show whether that could change a verdict."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from .record import MISSING

Rows = Callable[[pd.DataFrame], pd.Series]


@dataclass(frozen=True)
class Scenario:
    """Missing answers are right in one group of trials and wrong in the rest, or the other way round."""

    group: Rows
    right_in_group: bool

    def filled(self, trials: pd.DataFrame) -> pd.DataFrame:
        """The trials, with each missing answer as this scenario has it."""
        if self.right_in_group:
            right, wrong_answer = self.group(trials), trials.corrupt_answer
        else:
            right, wrong_answer = ~self.group(trials), trials.decoy
        assumed = trials.answer.where(right, wrong_answer.where(wrong_answer != trials.answer))
        missing = trials.status.isin(MISSING)
        prediction = trials.prediction.astype(object).mask(missing, assumed)
        correct = trials.correct.mask(missing, prediction == trials.answer).astype(bool)
        return trials.assign(prediction=prediction, correct=correct)


def _all(trials: pd.DataFrame) -> pd.Series:
    return pd.Series(True, trials.index)


def _clean(trials: pd.DataFrame) -> pd.Series:
    return trials.condition == "clean"


def _warned(trials: pd.DataFrame) -> pd.Series:
    return trials.warned.astype(bool)


def _unmasked(trials: pd.DataFrame) -> pd.Series:
    return trials.intervention.isna()


def _first_example_wrong(trials: pd.DataFrame) -> pd.Series:
    return trials.position.eq(0).fillna(False).astype(bool)


# Each moves some contrast as far as it can go, in one direction.
SCENARIOS = [
    Scenario(group, right_in_group)
    for group in (_all, _clean, _warned, _unmasked, _first_example_wrong)
    for right_in_group in (True, False)
]
