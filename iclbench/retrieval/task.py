"""A task whose examples are the pool's rows that are nearest to each query.

    task = Retrieved(queries, answers, pool)                 # or load_task(FILE, settings) with select="similar"
    episode = task.draw(index, shots=8, seed=0)              # as for any task; study.episodes() works too
    noisy = task.noisy_pool(0.15)
    twin = Trial(episode)                                    # from the clean pool
    trial = with_planted_errors(episode, noisy.planted)      # from the noisy one; see its `condition.wrong`
    repaired = Trial(task.retrieve_again(episode, noisy.without(suspects)))
    oracle = Trial(task.retrieve_again(episode, noisy.without(noisy.planted)))

Each example's `pool_row` says where it came from.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from random import Random

from ..errors import IclError
from ..trials.condition import UNTREATED, Condition, Treatment
from ..trials.episode import Demo, Episode, Trial
from ..trials.task import Task
from ..trials.wording import LABEL_WORDING
from .pool import Pool, WrongLabel

CANDIDATES = 10
ROWS_FOR_CANDIDATES = 200  # the nearest rows whose labels may fill up the candidates


class Retrieved(Task):
    """The nearest example stands last. An example that is made wrong shows `pool.wrong_label` of its row."""

    name = "retrieved"
    seed_name = "table"
    wording = LABEL_WORDING
    is_sample = True
    labelled = True

    def __init__(
        self,
        queries: Sequence[str],
        answers: Sequence[str],
        pool: Pool,
        wrong_label: WrongLabel = "confusable",
        seed: int = 0,
        candidates: int = CANDIDATES,
    ) -> None:
        """`seed` fixes random wrong labels and planted errors. `candidates` is the fewest labels that are scored."""
        self.queries, self.answers = list(queries), list(answers)
        self.pool, self.wrong_label, self.seed, self.candidates = pool, wrong_label, seed, candidates
        self.labels = sorted({*pool.classes, *answers})
        self._episodes: dict[tuple[int, int], Episode] = {}  # findings ask for the same ones again and again

    def episode(self, index: int, shots: int, random: Random) -> Episode:
        if (index, shots) not in self._episodes:
            self._episodes[index, shots] = self._retrieved(index, shots)
        return self._episodes[index, shots]

    def noisy_pool(self, share: float) -> Pool:
        """The pool with that share of its rows showing the labels that they have as wrong examples."""
        return self.pool.with_noise(share, self.seed, self.wrong_label)

    def retrieve_again(self, episode: Episode, pool: Pool) -> Episode:
        """The same query with the examples and labels of another version of the pool. New labels become candidates."""
        shots = len(episode.demos)
        demos = self._demos(pool, episode.query, pool.retrieve(episode.query, shots), shots)
        candidates = {*episode.candidates, *(demo.answer for demo in demos)}
        return replace(episode, demos=demos, candidates=tuple(sorted(candidates)))

    def _retrieved(self, index: int, shots: int) -> Episode:
        query, answer = self.queries[index], self.answers[index]
        nearest = self.pool.retrieve(query, max(shots, ROWS_FOR_CANDIDATES))
        demos = self._demos(self.pool, query, nearest, shots)
        corrupt_answer = self.pool.confusable.get(answer) if self.wrong_label == "confusable" else None

        # Every label that any condition shows is a candidate in all of them, so that twins differ only in the prompt.
        candidates = {answer, corrupt_answer or answer}
        for demo in demos:
            candidates |= {demo.answer, demo.wrong}
        for label in [*(self.pool.labels[row] for row in nearest), *self.labels]:
            if len(candidates) >= self.candidates:
                break
            candidates.add(label)
        return Episode(query, answer, tuple(sorted(candidates)), demos, corrupt_answer)

    def _demos(self, pool: Pool, query: str, nearest: Sequence[int], shots: int) -> tuple[Demo, ...]:
        if len(nearest) < shots:
            raise IclError(
                f"The pool has {len(nearest)} rows to show for {query[:50]!r}, and {shots} shots need more. "
                "Add rows, or use fewer shots."
            )
        demos = []
        for row in reversed(nearest[:shots]):
            wrong = pool.wrong_label(row, self.wrong_label, self.seed)
            demos.append(Demo(pool.texts[row], pool.labels[row], wrong, pool_row=row))
        return tuple(demos)


def with_planted_errors(episode: Episode, planted: Collection[int], treatment: Treatment = UNTREATED) -> Trial:
    """An episode of the clean pool as `noisy_pool` shows it. Labels play no part in the search, so the rows stay."""
    wrong = tuple(position for position, demo in enumerate(episode.demos) if demo.pool_row in planted)
    return Trial(episode, Condition(wrong, treatment))
