"""Accuracy on a table of trials, and whether it is high enough for a wrong example to matter."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ..stats.intervals import Estimate, difference, proportion
from .episode import Episode

SMALLEST_EFFECT = 0.03  # of interest, in an accuracy


def accuracy(trials: pd.DataFrame) -> Estimate:
    return proportion(trials.correct, trials.cluster)


def change(changes: Any, trials: pd.DataFrame) -> Estimate:
    """The mean of paired changes in accuracy, one for each of the trials."""
    return difference(changes, trials.cluster, queries=trials.query_id)


def against_clean(trials: pd.DataFrame, condition: str = "corrupted") -> pd.DataFrame:
    """The trials of one condition, with `clean` (was their episode right when clean?) and `drop` (1, 0 or −1)."""
    right_when_clean = trials[trials.condition == "clean"].set_index("episode").correct
    changed = trials[trials.condition == condition]
    clean = changed.episode.map(right_when_clean).astype(bool)
    return changed.assign(clean=clean, drop=clean.astype(int) - changed.correct.astype(int))


def chance(episodes: Sequence[Episode], among_candidates: bool = True) -> float:
    """The accuracy of the best constant guess: always one answer, always one rule, or a random candidate."""
    by_answer = Counter(episode.answer for episode in episodes)
    by_rule = Counter[str]()
    for episode in episodes:
        by_rule.update(rule for rule, answer in episode.by_rule.items() if answer == episode.answer)
    guesses = [hits / len(episodes) for hits in (*by_answer.values(), *by_rule.values())]
    if among_candidates:
        guesses.append(pd.Series([1 / len(episode.candidates) for episode in episodes]).mean())
    return float(max(guesses))


def incompetence(trials: pd.DataFrame, chance: float) -> str | None:
    """Why nothing can be said about a wrong example: the model doesn't do the task even when the prompt is clean."""
    clean = accuracy(trials[trials.condition == "clean"])
    if clean.low is not None and clean.low > chance:
        return None
    return f"Clean accuracy {clean} does not exceed chance, {chance:.2f}."
