"""Bayes' rule over which examples are wrong, when neither the judge's skill nor the rate of errors is known.

The skill is learned from the set itself, since most of its answers are right. Each hypothesis about it gives every
example one likelihood if it is right and one if it is wrong. The prior on the rate is Beta(1, n): half of all sets are
clean, about a quarter have one error, an eighth have two, and so on.
"""

from collections.abc import Sequence
from math import log, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, logsumexp, ndtr, softmax

from .verdicts import SUPPORT

HIGHEST_RATE = 0.3
RATES = 10  # points on the grid of rates
# Separation is d′: how many standard deviations lie between a right label's lead over another and a wrong one's.
SEPARATIONS = np.arange(0, 8.1, 0.5)
NOISES = np.geomspace(0.15, 1.3, 12)  # as shares of the evidence's whole standard deviation
ACCURACIES = np.sin(np.linspace(0, np.pi / 2, 62)[1:-1]) ** 2  # evenly spaced angles give Jeffreys' prior

# How often a judge must prefer a right label to another. Accusing takes more than clearing: in simulation, a judge
# that may accuse with less flags over a tenth of clean sets, since its own mistakes look like the set's.
ACCURACY_TO_CLEAR, ACCURACY_TO_ACCUSE = 0.8, 0.9
CONFIDENCE = 0.9  # that the judge is good enough to clear


class Posterior(NamedTuple):
    """Both have one item for each example."""

    suspicion: np.ndarray  # the log odds that it is wrong
    supported: np.ndarray  # whether a judge that is good enough speaks for it


class Hypotheses(NamedTuple):
    """About the judge's skill, all equally likely beforehand."""

    accuracy: np.ndarray  # [hypothesis]
    if_right: np.ndarray  # [hypothesis, example]: log likelihoods
    if_wrong: np.ndarray


def from_evidence(evidence: Sequence[np.ndarray], given: Sequence[int], trusted: np.ndarray) -> Posterior:
    """Each example has a value for each of its labels, with a mean of 0. `given` is the place of the label that it has.

    The values are taken to be normal noise, to which a constant lead is added at the true label.
    """
    total_variance = np.mean([values.var(ddof=1) for values in evidence])
    if total_variance < 1e-12:
        nothing = np.zeros((1, len(evidence)))
        return _weigh(Hypotheses(np.array([0.5]), nothing, nothing), trusted)

    separation, noise = (grid.ravel() for grid in np.meshgrid(SEPARATIONS, NOISES))
    lead = separation[:, None] / sqrt(2)  # in units of noise
    if_right, if_wrong = [], []
    for values, label in zip(evidence, given, strict=True):
        count = len(values)
        scaled = values / sqrt(total_variance) / noise[:, None]  # [hypothesis, label]
        # The squared distance from what each label would give, were it the true one.
        distances = (scaled**2).sum(axis=1, keepdims=True) - 2 * lead * scaled + lead**2 * (1 - 1 / count)
        if_true = -distances / 2 - (count - 1) * np.log(noise[:, None])
        if_right.append(if_true[:, label])
        if_wrong.append(np.logaddexp.reduce(np.delete(if_true, label, axis=1), axis=1) - log(count - 1))
    return _weigh(Hypotheses(ndtr(separation / 2), np.transpose(if_right), np.transpose(if_wrong)), trusted)


def from_votes(agreeing: np.ndarray, disagreeing: np.ndarray, trusted: np.ndarray) -> Posterior:
    """Counts of replies for and against each answer.

    A model tends to repeat its mistakes, so the counts are beta-binomial, with a correlation of 1/2 between replies.
    """
    accuracy = ACCURACIES[:, None]
    if_right = betaln(accuracy + agreeing, 1 - accuracy + disagreeing) - betaln(accuracy, 1 - accuracy)
    if_wrong = betaln(accuracy + disagreeing, 1 - accuracy + agreeing) - betaln(accuracy, 1 - accuracy)
    return _weigh(Hypotheses(ACCURACIES, if_right, if_wrong), trusted)


def _weigh(hypotheses: Hypotheses, trusted: np.ndarray) -> Posterior:
    """`trusted` marks the examples that are known to be right. They only show the judge's skill."""
    doubted = max(int((~trusted).sum()), 1)
    rates = np.geomspace(0.05 / doubted, HIGHEST_RATE, RATES)
    log_priors = np.log(rates) + (doubted - 1) * np.log1p(-rates)  # the density, times the width of the grid's step

    rate = np.where(trusted, 1e-12, rates[:, None, None])  # [rate, 1, example]
    right, wrong = hypotheses.if_right + np.log1p(-rate), hypotheses.if_wrong + np.log(rate)
    either = np.logaddexp(right, wrong)
    log_weights = either.sum(axis=2) + log_priors[:, None]  # [rate, hypothesis]

    def log_odds(accuracy: float) -> np.ndarray:
        """A judge of less than this accuracy leaves each example's odds as they were."""
        counts = hypotheses.accuracy[:, None] >= accuracy
        is_wrong = np.where(counts, wrong - either, np.log(rate)) + log_weights[:, :, None]
        is_right = np.where(counts, right - either, np.log1p(-rate)) + log_weights[:, :, None]
        return logsumexp(is_wrong, axis=(0, 1)) - logsumexp(is_right, axis=(0, 1))

    weights = softmax(log_weights)
    can_clear = weights[:, hypotheses.accuracy >= ACCURACY_TO_CLEAR].sum() > CONFIDENCE
    mean_rate = weights.sum(axis=1) @ rates
    supported = can_clear & (log_odds(0) < log(mean_rate / (1 - mean_rate) / SUPPORT))
    return Posterior(log_odds(ACCURACY_TO_ACCUSE), supported)
