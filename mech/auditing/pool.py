"""Finds wrong labels in a pool of many rows, without a language model.

A linear classifier judges each row after training on other rows. Wrong labels tend to repeat the same confusions, so
the rate at which each class gets each other label is estimated too, and Bayes' rule joins the two.
"""

import warnings
from math import log
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logsumexp, softmax

from iclbench.errors import IclError
from iclbench.retrieval.features import Vectors
from iclbench.retrieval.pool import Pool
from iclbench.retrieval.search import duplicate_key
from iclbench.stats.intervals import proportion

from .verdicts import SUPPORT, Judgement, verdict_table

FOLDS = 5
# A large pool has rows to spare, and three folds take half the time.
LARGE_POOL, FOLDS_IF_LARGE = 30_000, 3
RIVALS = 5  # other classes that are kept for each row
ITERATIONS = 20  # of expectation-maximisation
MOST_SHARPNESS = 50
PRIOR_ROWS = 20  # a class needs about this many rows before its own confusions outweigh the pool's rate of errors
MOST_CLASSES = 1000
MOST_WEIGHTS = 100_000_000  # of the classifier: classes × features
# A pool has so many rows that even odds would flag hundreds of right ones.
POOL_THRESHOLD = log(9)


class Candidates(NamedTuple):
    """A row's given class comes first, and then its best rivals."""

    classes: np.ndarray  # [row, candidate]
    scores: np.ndarray  # [row, candidate]
    rest: np.ndarray  # [row]: the mean score of all other classes


def audit_pool(pool: Pool, *, threshold: float | None = None) -> pd.DataFrame:
    """The pool's rows, most suspect first, with the columns of `audit`. The index is each row's place in the pool.

    `suspicion` is the log odds that the label is wrong, so above 0 it is likelier wrong than right. By default a row
    is suspect above ln 9, which is 90%. A class with fewer than five different texts can't be checked.
    """
    labels = np.array(pool.labels, dtype=object)
    texts = pd.factorize(np.array([duplicate_key(text) for text in pool.texts], dtype=object))[0]
    text_counts = pd.Series(texts).groupby(labels).transform("nunique").to_numpy()
    checked = np.flatnonzero(text_counts >= FOLDS)
    given, names = pd.factorize(labels[checked], sort=True)

    suspicion, supported, expected = np.full(len(pool), np.nan), np.zeros(len(pool), bool), labels.copy()
    if len(names) > 1:
        vectors = _shared_features(pool.vectors[checked])
        _check_size(len(names), vectors.shape[1])
        candidates = _out_of_fold(vectors, given, _folds(texts[checked], given))
        suspicion[checked] = 0  # even odds, unless the classifier has some skill
    if len(names) > 1 and _beats_guessing(candidates):
        by_classifier, by_both = _true_class_log_probabilities(candidates, len(names))
        suspicion[checked] = _log_odds_against_first(by_both)
        supported[checked] = (_log_odds_against_first(by_classifier) < -log(SUPPORT)) & (suspicion[checked] < 0)
        expected[checked] = names[candidates.classes[np.arange(len(checked)), by_both.argmax(axis=1)]]
    examples = list(zip(pool.texts, pool.labels, strict=True))
    judgement = Judgement(suspicion, supported, expected.tolist())
    return verdict_table(examples, judgement, POOL_THRESHOLD if threshold is None else threshold)


def _shared_features(vectors: Vectors) -> Vectors:
    """A word that only one row has can't help to judge another, and such words are most of a vocabulary."""
    if not sparse.issparse(vectors):
        return vectors
    is_shared = vectors.getnnz(axis=0) > 1
    return vectors[:, is_shared] if is_shared.any() else vectors


def _check_size(classes: int, features: int) -> None:
    most = min(MOST_CLASSES, MOST_WEIGHTS // features)
    if classes > most:
        raise IclError(
            f"The pool has {classes:,} classes, and its audit takes {most:,}. Split it by groups of classes."
        )


def _folds(texts: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Each class is dealt out evenly. Duplicates share a fold, or a wrong label would vouch for its own copy."""
    _, first_rows, text_of_row = np.unique(texts, return_index=True, return_inverse=True)
    shuffled = np.random.default_rng(0).permutation(len(first_rows))
    by_class = shuffled[np.argsort(given[first_rows[shuffled]], kind="stable")]
    fold_of_text = np.empty(len(first_rows), int)
    fold_of_text[by_class] = np.arange(len(by_class)) % (FOLDS_IF_LARGE if len(texts) > LARGE_POOL else FOLDS)
    return fold_of_text[text_of_row]


def _out_of_fold(vectors: Vectors, given: np.ndarray, folds: np.ndarray) -> Candidates:
    from sklearn.exceptions import ConvergenceWarning  # slow to import, and most runs don't need it
    from sklearn.svm import LinearSVC

    class_count = given.max() + 1
    width = min(1 + RIVALS, class_count)
    candidates = Candidates(np.zeros((len(given), width), int), np.zeros((len(given), width)), np.zeros(len(given)))
    for fold in np.unique(folds):
        rows, training = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        # Only the order and rough size of the scores count, so the solver may stop early.
        classifier = LinearSVC(C=0.5, dual=True, tol=0.1, max_iter=50, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            classifier.fit(vectors[training], given[training])
        decisions = classifier.decision_function(vectors[rows])
        scores = np.full((len(rows), class_count), -1.0)  # what an SVM gives to a class that a text is not in
        scores[:, classifier.classes_] = decisions if decisions.ndim == 2 else np.column_stack([-decisions, decisions])

        order = -scores
        order[np.arange(len(rows)), given[rows]] = -np.inf
        candidates.classes[rows] = np.argsort(order, axis=1)[:, :width]
        candidates.scores[rows] = np.take_along_axis(scores, candidates.classes[rows], axis=1)
        candidates.rest[rows] = (scores.sum(axis=1) - candidates.scores[rows].sum(axis=1)) / max(class_count - width, 1)
    return candidates


def _beats_guessing(candidates: Candidates) -> bool:
    """A classifier that can't tell the classes apart would blame the labels for its own mistakes."""
    given = candidates.classes[:, 0]
    agreement = proportion(candidates.scores.argmax(axis=1) == 0)
    return bool((agreement.low or 0) > np.bincount(given).max() / len(given))


def _true_class_log_probabilities(candidates: Candidates, class_count: int) -> tuple[np.ndarray, np.ndarray]:
    """[row, candidate]: by the classifier alone, and given the row's label too."""
    classes = candidates.classes
    given = np.broadcast_to(classes[:, :1], classes.shape)

    def by_random_errors(rate: float) -> np.ndarray:
        return np.where(classes == given, 1 - rate, rate / (class_count - 1))

    error_rate = 0.1
    of_label = by_random_errors(error_rate)  # the probability of the row's label, if the candidate is its true class
    for _ in range(ITERATIONS):
        sharpness = _sharpness(candidates, class_count, of_label, error_rate)
        by_classifier = _log_probabilities(candidates, class_count, sharpness)
        posterior = softmax(by_classifier + np.log(of_label), axis=1)
        error_rate = float(np.clip(1 - posterior[:, 0].mean(), 0.001, 0.45))
        counts = np.zeros((class_count, class_count))  # [true class, given label]
        np.add.at(counts, (classes, given), posterior)
        # Without the row itself, which would otherwise vouch for its own confusion.
        alike, of_class = counts[classes, given] - posterior, counts.sum(axis=1)[classes] - posterior
        of_label = (alike + PRIOR_ROWS * by_random_errors(error_rate)) / (of_class + PRIOR_ROWS)
    return by_classifier, log_softmax(by_classifier + np.log(of_label), axis=1)


def _log_probabilities(candidates: Candidates, class_count: int, sharpness: float) -> np.ndarray:
    """[row, candidate]. The other classes keep their share, or a label that is picked at random would look likely."""
    logits = sharpness * candidates.scores
    total = logsumexp(logits, axis=1)
    if others := class_count - logits.shape[1]:
        total = np.logaddexp(total, log(others) + sharpness * candidates.rest)
    return logits - total[:, None]


def _sharpness(candidates: Candidates, class_count: int, of_label: np.ndarray, error_rate: float) -> float:
    """The factor that makes probabilities of the scores: the one under which the given labels are likeliest."""

    def loss(factor: float) -> float:
        probabilities = np.exp(_log_probabilities(candidates, class_count, factor))
        by_others = (1 - probabilities.sum(axis=1)).clip(min=0) * error_rate / (class_count - 1)
        return -np.log((probabilities * of_label).sum(axis=1) + by_others).sum()

    return minimize_scalar(loss, bounds=(0, MOST_SHARPNESS), options={"xatol": 0.05}).x


def _log_odds_against_first(log_probabilities: np.ndarray) -> np.ndarray:
    return logsumexp(log_probabilities[:, 1:], axis=1) - log_probabilities[:, 0]
