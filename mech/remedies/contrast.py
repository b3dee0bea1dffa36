"""Find the example that agrees least with the others, leave it out, and lean away from what it alone suggests."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from iclbench.trials.episode import Trial

from ..scoring import Scorer
from . import Rescoring

WEIGHT = 0.5  # of the difference between the other examples and the suspect
MOST_EXAMPLES = 32  # every pair of them is scored


def contrast(scorer: Scorer, trials: Sequence[Trial]) -> list[np.ndarray]:
    groups = []
    for trial, suspect in zip(trials, _suspects(scorer, trials), strict=True):
        others = [place for place in range(len(trial.examples)) if place != suspect]
        groups.append([scorer.candidates(trial, after=others), scorer.candidates(trial, after=[suspect])])
    return [_leaning_away(trusted, doubted) for trusted, doubted in scorer.run(groups)]


def control(scorer: Scorer, trials: Sequence[Trial]) -> list[np.ndarray]:
    """Trusts every example, and leans away from a prompt with none."""
    groups = [[scorer.candidates(trial), scorer.candidates(trial, after=[])] for trial in trials]
    return [_leaning_away(trusted, doubted) for trusted, doubted in scorer.run(groups)]


def _leaning_away(trusted: np.ndarray, doubted: np.ndarray) -> np.ndarray:
    return trusted + WEIGHT * (trusted - doubted)


def _suspects(scorer: Scorer, trials: Sequence[Trial]) -> list[int]:
    """Two examples agree by how much each makes the other's answer likelier than it is with no example."""
    groups = []
    for trial in trials:
        places = range(len(trial.examples))
        alone = [scorer.example(trial, place) for place in places]
        in_pairs = [scorer.example(trial, second, after=[first]) for first, second in permutations(places, 2)]
        groups.append(alone + in_pairs)

    suspects = []
    for trial, table in zip(trials, scorer.run(groups), strict=True):
        count = len(trial.examples)
        scores_alone, scores_in_pairs = table[:count, 0], table[count:, 0]
        agreement = np.zeros(count)
        for (first, second), score in zip(permutations(range(count), 2), scores_in_pairs, strict=True):
            agreement[[first, second]] += score - scores_alone[second]
        suspects.append(int(agreement.argmin()))
    return suspects


def cost(examples: int) -> str:
    return f"2 calls a query, and {examples**2} for each set of examples"


REMEDY = Rescoring("contrast", contrast, "control for contrast", control, cost, MOST_EXAMPLES).remedy(order=16)
