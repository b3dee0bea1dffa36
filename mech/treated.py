"""The same trials under different treatments, compared pair by pair."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from iclbench.stats.intervals import Estimate, relative
from iclbench.stats.position import fall_in_variance
from iclbench.trials.accuracy import accuracy, change
from iclbench.trials.episode import Trial
from iclbench.trials.study import Study


@dataclass(frozen=True)
class TreatedTrials:
    """The corrupted trials stand in the same order under every treatment."""

    trials: pd.DataFrame

    @cached_property
    def clean(self) -> pd.DataFrame:
        return self.trials[self.trials.condition == "clean"].reset_index(drop=True)

    @cached_property
    def corrupted(self) -> pd.DataFrame:
        return self.trials[self.trials.condition == "corrupted"].reset_index(drop=True)

    @property
    def hits(self) -> np.ndarray:
        """1 for each corrupted trial that was answered rightly, else 0."""
        return self.corrupted.correct.to_numpy(float)

    def accuracy(self, condition: str) -> Estimate:
        return accuracy(self.trials[self.trials.condition == condition])

    def gain(self, over: np.ndarray) -> Estimate:
        """In corrupted accuracy, over another treatment's `hits`."""
        return change(self.hits - over, self.corrupted)

    def relative_gain(self, over: np.ndarray) -> Estimate:
        return relative(self.hits - over, over, self.corrupted.cluster)

    @cached_property
    def by_position(self) -> np.ndarray:
        """[cluster, position] accuracy. Its variance over positions is paper A's position bias."""
        return self.corrupted.pivot_table(index="cluster", columns="position", values="correct").to_numpy(float)

    def bias_fall(self, before: TreatedTrials) -> Estimate:
        return fall_in_variance(before.by_position, self.by_position)

    def relative_fall_in_bias(self, before: TreatedTrials) -> float:
        """As paper A reports it."""
        bias_before, bias_now = before.by_position.mean(0).var(), self.by_position.mean(0).var()
        return 1 - bias_now / bias_before if bias_before > 1e-12 else 0.0  # with no bias to begin with, none can fall


def answer_together(study: Study, groups: Sequence[Sequence[Trial]]) -> list[TreatedTrials]:
    """In one call, so that the groups share what their prompts and masks have in common."""
    answered = study.answer(trial for group in groups for trial in group)
    treated, start = [], 0
    for group in groups:
        treated.append(TreatedTrials(answered[start : start + len(group)]))
        start += len(group)
    return treated
