"""Whether a model does the task at all. If it doesn't, nothing can be worse than it."""

import pandas as pd

from ..trials.accuracy import accuracy, incompetence


def unfit(trials: pd.DataFrame, chance: float = 0.0) -> str | None:
    """Why these trials can't be a standard, or None if they can. `chance` is what the task says it is, if known."""
    clean = trials[trials.condition == "clean"]
    silent = (clean.status != "answered").mean()
    if silent > 0.5:
        return f"It gave no answer to {silent:.0%} of the clean prompts."
    if _knows_minority_classes(clean):
        return None
    return incompetence(clean, max(chance, _best_guess(clean)))


def _best_guess(clean: pd.DataFrame) -> float:
    """The accuracy of always giving one answer, following one rule, or picking any candidate."""
    guesses = [clean.answer.value_counts().max() / len(clean)]
    if clean.rule.notna().any():
        guesses.append(clean.rule.value_counts().max() / len(clean))
    if clean.logprobs.notna().all():
        guesses.append((1 / clean.logprobs.map(len)).mean())
    return float(max(guesses))


def _knows_minority_classes(clean: pd.DataFrame) -> bool:
    """Where most rows have one label, a useful model may score no more than always giving that label would."""
    in_majority = clean.answer == clean.answer.mode().iloc[0]
    if in_majority.mean() <= 0.5 or in_majority.all():
        return False
    recalls = [accuracy(clean[in_majority]), accuracy(clean[~in_majority])]
    return all(recall.low is not None and recall.low > 0.5 for recall in recalls)
