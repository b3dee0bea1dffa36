"""Joins several kinds of evidence on labels into one.

Evidence is an array [example, label], in any unit, that is higher where a label fits better. `given` is the same shape,
with 1 at each example's label. `trust` is each example's chance of being right, by which it counts in every estimate.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# A prompt has few examples asked after it, so its leaning is drawn towards that of all prompts, as if by so many more.
SHRINKAGE = 4
CLEAREST = 8  # the largest lead that counts, in units of noise
SIGNIFICANT = 1.96  # standard errors
TINY = 1e-9


class Skill(NamedTuple):
    """How well some evidence points to the given labels."""

    noise: float  # its standard deviation, apart from that
    lead: float  # the given label's lead over each other label, in units of noise
    standard_error: float  # of the lead

    @property
    def beats_chance(self) -> bool:
        return self.lead > SIGNIFICANT * self.standard_error


def without_leanings(
    scores: np.ndarray, given: np.ndarray, trust: np.ndarray, prompts: Sequence[list[int]] = ()
) -> np.ndarray:
    """Takes out what a label gets whatever the input: for being short, familiar, or frequent or late in a prompt.

    `prompts` lists the examples that were asked about after each. A label's plain mean would not do, since a common
    class earns its high mean. So the lead that right labels have is taken out first.
    """
    scores = _centred_rows(scores)
    residuals = scores - max(_slope(scores, given, trust), 0) * _centred_rows(given)
    overall = np.average(residuals, axis=0, weights=trust)
    corrected = scores - overall
    for asked in prompts:
        corrected[asked] -= trust[asked] @ (residuals[asked] - overall) / (trust[asked].sum() + SHRINKAGE)
    return corrected


def skill_of(evidence: np.ndarray, given: np.ndarray, trust: np.ndarray) -> Skill:
    lead = _slope(evidence, given, trust)
    squares = (evidence - lead * _centred_rows(given)) ** 2
    noise = np.sqrt(np.average(squares.mean(axis=1), weights=trust))
    noise = max(noise, lead / CLEAREST, TINY)
    information = trust @ (_contrasts(given, trust) ** 2).sum(axis=1)
    return Skill(noise, lead / noise, 1 / np.sqrt(information + TINY))


def joined(kinds: Sequence[np.ndarray], given: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """In units of noise. Each kind counts by its lead on this set, less one standard error."""
    total, weights = np.zeros(given.shape), []
    for evidence in kinds:
        skill = skill_of(evidence, given, trust)
        weights.append(max(skill.lead - skill.standard_error, 0.01))  # never 0, so that there is always a ranking
        total += weights[-1] * evidence / skill.noise
    return total / np.linalg.norm(weights)


def _slope(evidence: np.ndarray, given: np.ndarray, trust: np.ndarray) -> float:
    """The slope of the evidence on `given`, with an intercept for each example and each label."""
    contrasts = _contrasts(given, trust)
    return trust @ (evidence * contrasts).sum(axis=1) / (trust @ (contrasts**2).sum(axis=1) + TINY)


def _contrasts(given: np.ndarray, trust: np.ndarray) -> np.ndarray:
    return given - np.average(given, axis=0, weights=trust)


def _centred_rows(values: np.ndarray) -> np.ndarray:
    return values - values.mean(axis=1, keepdims=True)
