"""Correct the pool's surest suspects, and take out the other rows whose labels are likelier wrong than right.

Correcting keeps what a row knows. Removing can't make a label wrong, and the next nearest row takes its place.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from iclbench.errors import NotApplicable
from iclbench.retrieval.pool import Pool
from iclbench.retrieval.task import Retrieved
from iclbench.trials.condition import Condition, Treatment
from iclbench.trials.episode import Episode, Trial
from iclbench.trials.study import Study

from ..auditing.pool import POOL_THRESHOLD, audit_pool
from ..auditing.verdicts import OK, SUSPECT
from ..comparison import is_from_noisy_pool, noise_share
from . import Arm, Remedy

NAME = "cleaned pool"
# Even odds, where an audit waits for 90%: a right row is cheap to lose, since another takes its place.
THRESHOLD_TO_REMOVE = 0.0


def clean_pool(pool: Pool) -> Pool:
    """The pool, with new `labels` for its surest suspects, and the others `removed`. It needs no language model."""
    table = audit_pool(pool, threshold=THRESHOLD_TO_REMOVE)
    confirmed = int((table.status == OK).sum())
    if 2 * confirmed < len(table):
        raise NotApplicable(
            f"The audit can confirm only {confirmed:,} of the pool's {len(table):,} labels, so its suspects may well "
            "be right. Add rows, or use an embedding model as the retriever."
        )
    suspects = table[table.status == SUSPECT]
    is_sure = suspects.suspicion > POOL_THRESHOLD
    return pool.relabelled(suspects.expected[is_sure].to_dict()).without(suspects.index[~is_sure])


def arms(study: Study, trials: Sequence[Trial]) -> list[Arm]:
    task = study.task
    if not isinstance(task, Retrieved):
        raise NotApplicable("It needs retrieved examples, as with --icl-pool.")
    share = noise_share(study.settings)
    treated = []
    for trial in trials:
        cleaned = _cleaned(task, share if is_from_noisy_pool(trial) else 0)
        episode = task.retrieve_again(trial.episode, task.pool.without(cleaned.removed))
        treated.append(_with_labels_of(cleaned, episode))
    use = "iclbench repair --pool=POOL --clean=FILE.jsonl writes the pool with its suspects corrected or removed."
    return [Arm(NAME, "1 call a query, as before", treated, use=use)]


def _with_labels_of(cleaned: Pool, episode: Episode) -> Trial:
    """The audit never saw the episode's true labels. They only let the record say which examples are still wrong."""
    demos, wrong, candidates = [], [], set(episode.candidates)
    for position, demo in enumerate(episode.demos):
        assert demo.pool_row is not None
        shown = cleaned.labels[demo.pool_row]
        candidates.add(shown)
        if shown == demo.answer:
            demos.append(demo)
        else:
            demos.append(replace(demo, wrong=shown))
            wrong.append(position)
    episode = replace(episode, demos=tuple(demos), candidates=tuple(sorted(candidates)))
    return Trial(episode, Condition(tuple(wrong), Treatment(NAME)))


@lru_cache(maxsize=2)  # every look of the benchmark asks for the same two pools
def _cleaned(task: Retrieved, share: float) -> Pool:
    return clean_pool(task.noisy_pool(share))


REMEDY = Remedy("pool", arms, order=18)
