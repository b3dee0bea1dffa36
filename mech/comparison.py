"""The trials on which remedies are compared, and the measures of a remedy."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from iclbench.retrieval.task import Retrieved, with_planted_errors
from iclbench.stats.intervals import Estimate, difference, fieller
from iclbench.trials.condition import Treatment
from iclbench.trials.episode import Episode, Trial, sweep
from iclbench.trials.settings import Settings
from iclbench.trials.study import Study

from .treated import TreatedTrials

NOISE = 0.15  # the share of a pool's labels that is made wrong
FROM_NOISY_POOL = Treatment("noisy pool")
ORACLE = "oracle"


def noise_share(settings: Settings) -> float:
    return max(settings.noise or [NOISE])


def is_from_noisy_pool(trial: Trial) -> bool:
    """Such a trial may show no wrong example, if none was retrieved."""
    return trial.condition.treatment == FROM_NOISY_POOL


@dataclass(frozen=True)
class Comparison:
    """Each episode clean and corrupted: at every position in turn, or by retrieval from a pool with wrong labels."""

    study: Study
    trials: list[Trial]

    @classmethod
    def of(cls, study: Study, episodes: Sequence[Episode]) -> Comparison:
        if not isinstance(study.task, Retrieved):
            return cls(study, sweep(episodes))
        planted = study.task.noisy_pool(noise_share(study.settings)).planted
        trials = []
        for episode in episodes:
            trials += [Trial(episode), with_planted_errors(episode, planted, FROM_NOISY_POOL)]
        return cls(study, trials)

    def answer(self, treated: Sequence[Trial], scores: Sequence[list[float]] | None = None) -> TreatedTrials:
        """The same trials under a treatment. Each keeps its condition, even if the treatment removed the error."""
        conditions = []
        for trial in self.trials:
            conditions.append("corrupted" if trial.condition.wrong or is_from_noisy_pool(trial) else "clean")
        return TreatedTrials(self.study.answer(treated, scores).assign(condition=conditions))

    def without_errors(self) -> list[Trial]:
        """What an oracle would show, which knows the planted errors and drops them. A pool's next rows replace them."""
        task = self.study.task
        if not isinstance(task, Retrieved):
            return [_without_wrong_examples(trial) for trial in self.trials]
        pool = task.pool.without(task.noisy_pool(noise_share(self.study.settings)).planted)
        trials = []
        for trial in self.trials:
            episode = task.retrieve_again(trial.episode, pool) if is_from_noisy_pool(trial) else trial.episode
            trials.append(Trial(episode).under(Treatment(ORACLE)))
        return trials


def _without_wrong_examples(trial: Trial) -> Trial:
    kept = tuple(example.index for example in trial.examples if not example.is_wrong)
    return trial.under(Treatment(ORACLE, kept=kept))


def clean_change(treated: TreatedTrials, untreated: TreatedTrials) -> Estimate:
    changes = treated.clean.correct.astype(int) - untreated.clean.correct.astype(int)
    return difference(changes, treated.clean.cluster)


def gap_closed(treated: TreatedTrials, untreated: TreatedTrials) -> Estimate:
    """The gain in corrupted accuracy, as a share of what the errors cost. It has no value if they cost nothing."""
    corrupted = untreated.corrupted
    when_clean = corrupted.episode.map(untreated.clean.set_index("episode").correct).to_numpy(float)
    changes = pd.DataFrame({"gained": treated.hits - untreated.hits, "lost": when_clean - untreated.hits})
    by_cluster = changes.groupby(corrupted.cluster).sum()
    if by_cluster.lost.sum() <= 0:
        return Estimate(None, n=len(by_cluster))
    return fieller(by_cluster.gained, by_cluster.lost)
