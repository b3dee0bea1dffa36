"""Signs that a stored run's trials were altered. Format 1 has no checksum, so its parts are held against each other."""

import math
from typing import Any

import pandas as pd

from ..runs.results import Results
from ..runs.task_facts import TaskFacts


def alteration(trials: pd.DataFrame, facts: TaskFacts, results: Results) -> str | None:
    """What is amiss in the sweep of one model on one task, or None."""
    expected = len(facts.episodes) * (1 + facts.shots)
    if len(trials) != expected or trials.duplicated(["episode", "position"]).any():
        return f"it has {len(trials.drop_duplicates(['episode', 'position']))} distinct trials of {expected}"
    for trial in trials.itertuples():
        if problem := _contradiction(trial, results.format):
            return f"trial {trial.id} {problem}"
    return _against_measurements(trials, facts, results) if results.format == 1 else None


def _contradiction(trial: Any, stored_format: int) -> str | None:
    prediction = trial.prediction if isinstance(trial.prediction, str) else None
    if isinstance(trial.logprobs, dict):
        scores = {text: -math.inf if score is None else score for text, score in trial.logprobs.items()}
        if not scores or any(math.isnan(score) for score in scores.values()):
            return "has scores that are not numbers"
        best = [text for text, score in scores.items() if score == max(scores.values())]
        if (prediction is None) != (len(best) > 1) or (prediction is not None and prediction not in best[0]):
            return "has an answer that is not its likeliest"
    if stored_format > 1:  # a scorer may accept other answers, and the checksum covers it
        return None
    if pd.notna(trial.judged) or trial.status == "unjudged":
        agrees = trial.correct == (trial.status != "unjudged" and bool(trial.judged))
    elif isinstance(trial.logprobs, dict) or prediction in (None, trial.answer):
        agrees = trial.correct == (prediction == trial.answer)
    else:  # the reply may be another spelling of the answer
        agrees = True
    return None if agrees else "has an outcome that doesn't follow from its answer"


def _against_measurements(trials: pd.DataFrame, facts: TaskFacts, results: Results) -> str | None:
    """The accuracies that the run reported must be those of its trials."""
    subject = (trials.model.iloc[0], trials.task.iloc[0])
    conditions = {
        ("degradation", "clean_accuracy"): "clean",
        ("degradation", "corrupted_accuracy"): "corrupted",
        ("reliance", "accuracy"): "clean",
    }
    reported: list[tuple[str, float | None]] = []
    for measurement in results.measurements:
        condition = conditions.get((measurement.finding, measurement.metric))
        is_of_sweep = (measurement.model, measurement.task) == subject and measurement.params == {"shots": facts.shots}
        if condition and is_of_sweep:
            reported.append((condition, measurement.value))
    for comparison in results.gate:
        for check in comparison.checks:
            if (check.model, check.task) == subject:
                reported.append((check.condition, check.candidate))
    for condition, value in reported:
        actual = trials[trials.condition == condition].correct.mean()
        if value is not None and abs(actual - value) > 1e-9:
            return f"its {condition} accuracy is {actual:.3f}, where the run reported {value:.3f}"
    return None
