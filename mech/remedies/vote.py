"""Ask the query after each example alone, so that every example has the same say wherever it stands."""

from collections.abc import Sequence

import numpy as np

from iclbench.trials.episode import Trial

from ..scoring import Scorer, without_worst
from . import Rescoring


def vote(scorer: Scorer, trials: Sequence[Trial]) -> list[np.ndarray]:
    """An example's vote is what it adds to each candidate's log-probability, against a prompt with no examples."""
    groups = []
    for trial in trials:
        singles = [scorer.candidates(trial, after=[place]) for place in range(len(trial.examples))]
        groups.append([scorer.candidates(trial, after=[]), *singles])
    return [without_worst(scores[1:] - scores[0]) for scores in scorer.run(groups)]


def control(scorer: Scorer, trials: Sequence[Trial]) -> list[np.ndarray]:
    """The same difference, with all the examples in one prompt."""
    groups = [[scorer.candidates(trial), scorer.candidates(trial, after=[])] for trial in trials]
    return [with_all - with_none for with_all, with_none in scorer.run(groups)]


def cost(examples: int) -> str:
    return f"{examples + 1} calls a query"


REMEDY = Rescoring("vote", vote, "control for vote", control, cost).remedy(order=12)
