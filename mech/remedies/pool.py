"""Take the rows whose labels are likelier wrong than right out of the pool. The next nearest rows replace them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from iclbench.errors import NotApplicable
from iclbench.retrieval.pool import Pool
from iclbench.retrieval.task import Retrieved, with_planted_errors
from iclbench.trials.condition import Treatment
from iclbench.trials.episode import Trial
from iclbench.trials.study import Study

from ..auditing.pool import audit_pool
from ..auditing.verdicts import OK, SUSPECT
from ..comparison import is_from_noisy_pool, noise_share
from . import Arm, Remedy

NAME = "cleaned pool"
# Even odds, where an audit waits for 90%: a right row is cheap to lose, since another takes its place.
THRESHOLD = 0.0


def clean_pool(pool: Pool) -> Pool:
    """The pool, with its suspects among the rows that are `removed`. No language model is needed."""
    table = audit_pool(pool, threshold=THRESHOLD)
    confirmed = int((table.status == OK).sum())
    if 2 * confirmed < len(table):
        raise NotApplicable(
            f"The audit can confirm only {confirmed:,} of the pool's {len(table):,} labels, so its suspects may well "
            "be right. Add rows, or use an embedding model as the retriever."
        )
    return pool.without(table.index[table.status == SUSPECT])


def arms(study: Study, trials: Sequence[Trial]) -> list[Arm]:
    task = study.task
    if not isinstance(task, Retrieved):
        raise NotApplicable("It needs retrieved examples, as with --icl-pool.")
    share = noise_share(study.settings)
    treated = []
    for trial in trials:
        cleaned = _cleaned(task, share if is_from_noisy_pool(trial) else 0)
        # The audit saw the noisy labels. Planting them again after retrieval lets the record say which are wrong.
        episode = task.retrieve_again(trial.episode, task.pool.without(cleaned.removed))
        shown = {cleaned.labels[demo.pool_row] for demo in episode.demos if demo.pool_row is not None}
        episode = replace(episode, candidates=tuple(sorted({*episode.candidates, *shown})))
        treated.append(with_planted_errors(episode, cleaned.planted, Treatment(NAME)))
    use = "iclbench repair --pool=POOL --clean=FILE.jsonl writes the pool without its suspects."
    return [Arm(NAME, "1 call a query, as before", treated, use=use)]


@lru_cache(maxsize=2)  # every look of the benchmark asks for the same two pools
def _cleaned(task: Retrieved, share: float) -> Pool:
    return clean_pool(task.noisy_pool(share))


REMEDY = Remedy("pool", arms, order=18)
