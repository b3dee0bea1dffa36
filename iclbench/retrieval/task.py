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
from pathlib import PurePath
from random import Random

from ..errors import IclError
from ..trials.condition import UNTREATED, Condition, Treatment
from ..trials.episode import Demo, Episode, Trial
from ..trials.task import Task
from ..trials.template import OneMessage, Template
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
        candidates: int | None = CANDIDATES,
    ) -> None:
        """`seed` fixes random wrong labels and planted errors. `candidates` is the fewest to score, or None for all."""
        self.queries, self.answers = list(queries), list(answers)
        if len(self.queries) != len(self.answers):
            raise IclError(f"There are {len(queries):,} queries and {len(answers):,} answers. Give each query one.")
        self.pool, self.wrong_label, self.seed = pool, wrong_label, seed
        self.labels = sorted({*pool.classes, *answers})
        self.candidates = min(candidates or len(self.labels), len(self.labels))
        self.retrieval = {
            "pool": f"{len(pool):,} rows with the checksum {pool.checksum}",
            "retriever": PurePath(pool.index.retriever).name,  # a model's folder may lie anywhere
            "wrong label": wrong_label,
            "number of candidates": str(self.candidates),
        }
        self._episodes: dict[tuple[int, int], Episode] = {}  # findings ask for the same ones again and again

    def episode(self, index: int, shots: int, random: Random) -> Episode:
        if (index, shots) not in self._episodes:
            self._episodes[index, shots] = self._retrieved(index, shots)
        return self._episodes[index, shots]

    def template(self, layout: str) -> Template:
        """A model that replies in words is offered every label. The shortlist only saves scoring."""
        template = super().template(layout)
        return replace(template, choices=tuple(self.labels)) if isinstance(template, OneMessage) else template

    def noisy_pool(self, share: float) -> Pool:
        """The pool with that share of its rows showing the labels that they have as wrong examples."""
        return self.pool.with_noise(share, self.seed, self.wrong_label)

    def retrieve_again(self, episode: Episode, pool: Pool) -> Episode:
        """The same query with the examples and labels of another version of the pool. New labels become candidates."""
        demos = self._demos(pool, episode.query, len(episode.demos))
        candidates = {*episode.candidates, *(demo.answer for demo in demos)}
        return replace(episode, demos=demos, candidates=tuple(sorted(candidates)))

    def _retrieved(self, index: int, shots: int) -> Episode:
        query, answer = self.queries[index], self.answers[index]
        demos = self._demos(self.pool, query, shots)
        if len(demos) < shots:
            raise IclError(
                f"The pool has {len(demos)} rows to show for {query[:50]!r}, and {shots} shots need {shots}. "
                "Add rows, or use fewer shots."
            )
        corrupt_answer = self.pool.confusable.get(answer) if self.wrong_label == "confusable" else None

        # Every label that any condition shows is a candidate in all of them, so that twins differ only in the prompt.
        needed = {answer, corrupt_answer or answer}
        for demo in demos:
            needed |= {demo.answer, demo.wrong}
        return Episode(query, answer, self._shortlist(query, needed), demos, corrupt_answer)

    def _shortlist(self, query: str, needed: set[str]) -> tuple[str, ...]:
        """Filled up with the labels of the next nearest rows, which the model is likeliest to prefer."""
        if self.candidates == len(self.labels):
            return tuple(self.labels)
        nearest = [self.pool.labels[row] for row in self.pool.most_similar(query, ROWS_FOR_CANDIDATES)]
        candidates = set(needed)
        for label in [*nearest, *self.labels]:
            if len(candidates) >= self.candidates:
                break
            candidates.add(label)
        return tuple(sorted(candidates))

    def _demos(self, pool: Pool, query: str, shots: int) -> tuple[Demo, ...]:
        return tuple(self._demo(pool, row) for row in reversed(pool.retrieve(query, shots)))

    def _demo(self, pool: Pool, row: int) -> Demo:
        return Demo(pool.texts[row], pool.labels[row], pool.wrong_label(row, self.wrong_label, self.seed), pool_row=row)


def with_planted_errors(episode: Episode, planted: Collection[int], treatment: Treatment = UNTREATED) -> Trial:
    """An episode of the clean pool as `noisy_pool` shows it. Labels play no part in the search, so the rows stay."""
    wrong = tuple(position for position, demo in enumerate(episode.demos) if demo.pool_row in planted)
    return Trial(episode, Condition(wrong, treatment))
