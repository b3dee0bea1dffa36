"""Turn the prompt round: show the query with a candidate as the only example, and score each real example after it.

Every candidate is then judged on the same texts, so the model's leaning to some answers cancels out.
"""

from collections.abc import Callable, Sequence

import numpy as np

from iclbench.trials.episode import Trial

from ..scoring import Scorer, without_worst
from . import Rescoring

SHORTLIST = 3  # each candidate costs a call for every example


def channel(scorer: Scorer, trials: Sequence[Trial]) -> list[np.ndarray]:
    return _scores(scorer, trials, without_worst)


def control(scorer: Scorer, trials: Sequence[Trial]) -> list[np.ndarray]:
    """The same scores, with every example trusted."""
    return _scores(scorer, trials, lambda evidence: evidence.sum(axis=0))


def _scores(scorer: Scorer, trials: Sequence[Trial], combine: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray]:
    shortlists = _shortlists(scorer, trials)
    groups = []
    for trial, shortlist in zip(trials, shortlists, strict=True):
        requests = []
        for place in range(len(trial.examples)):
            for index in shortlist:
                requests.append(scorer.example_after_query(trial, place, trial.episode.candidates[index]))
        groups.append(requests)

    results = []
    for trial, shortlist, evidence in zip(trials, shortlists, scorer.run(groups), strict=True):
        scores = np.full(len(trial.episode.candidates), -np.inf)
        scores[shortlist] = combine(evidence.reshape(-1, len(shortlist)))
        results.append(scores)
    return results


def _shortlists(scorer: Scorer, trials: Sequence[Trial]) -> list[np.ndarray]:
    """The indices of the candidates that the ordinary prompt finds likeliest. It isn't asked if all of them fit."""
    groups = [[scorer.candidates(trial)] if len(trial.episode.candidates) > SHORTLIST else [] for trial in trials]
    shortlists = []
    for trial, scores in zip(trials, scorer.run(groups), strict=True):
        if len(scores):
            shortlists.append(np.argsort(-scores[0], kind="stable")[:SHORTLIST])
        else:
            shortlists.append(np.arange(len(trial.episode.candidates)))
    return shortlists


def cost(examples: int) -> str:
    return f"up to {SHORTLIST * examples + 1} calls a query"


REMEDY = Rescoring("channel", channel, "control for channel", control, cost).remedy(order=14)
