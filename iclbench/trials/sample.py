"""Which episodes a run uses. All its models get the same ones."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, islice
from math import ceil

from ..errors import IclError, NotApplicable
from ..models.spec import Spec
from ..stats.looks import FEWEST_CLUSTERS
from .episode import Demo, Episode, Trial
from .look import Cap, Look
from .settings import Settings
from .task import Task
from .trained import parsed, trained_queries

Draw = tuple[int, int]  # a query's index, and a rollout
CHOOSING_SHARE = 0.3  # of a task's inputs are for choosing heads, and the rest for testing them
MOST_FOR_MECHANISM = 5000  # queries
FRESH = 1 << 20  # rollouts from here on are in no other sample


def cluster_of(episode: Episode) -> str:
    """What is independent. A task with rules may ask one input under several."""
    return episode.query if episode.by_rule else episode.query_id


@dataclass(frozen=True)
class Pin:
    """What a baseline asked, for its candidate to ask again."""

    draws: tuple[Draw, ...]
    wrong: Mapping[tuple[str, str], str] = field(default_factory=dict)  # by a fixed example's input and answer


@dataclass(frozen=True)
class Sample:
    task: Task
    settings: Settings
    pin: Pin | None = None
    model: Spec | None = None  # the one that is asked, which the settings need not name
    look: Look = field(default_factory=Look)

    @property
    def shots(self) -> tuple[int, ...]:
        if self.task.fixed_shots:
            return (self.task.fixed_shots,)
        return max(self.settings.shots_on(self.task.name), self.settings.shots_on(self.task.base_name or ""), key=len)

    @property
    def is_of_rows(self) -> bool:
        """Whether the queries stand for others like them, so that asking one again adds no evidence."""
        return self.task.is_sample or bool(self.task.fixed_shots)

    @property
    def rollouts(self) -> int:
        return 1 if self.task.has_one_prompt_per_query else self.settings.rollouts

    @cached_property
    def trained_on(self) -> set[int]:
        """The queries that any repaired model of the run has seen. None of them is asked."""
        specs = [parsed(name) for name in self.settings.models]
        if self.model:
            specs.append(self.model)
        seen = trained_queries(specs, self.task)
        if seen and len(self.task.queries) - len(seen) < 2:
            raise IclError(
                f"A repaired model was trained on {len(seen)} of the {len(self.task.queries)} queries of "
                f"{self.task.name}, which leaves too few to test it on. Give it other rows."
            )
        return seen

    @cached_property
    def order(self) -> list[int]:
        return [index for index in self.task.order(self.settings.seed) if index not in self.trained_on]

    def count(self, side: bool = False) -> int:
        """How many queries there are to ask at most. Only a cap factor asks them again, with new examples."""
        settings = self.settings
        size = settings.task_queries.get(self.task.base_name or "", settings.queries)
        size, factor = settings.task_queries.get(self.task.name, size), settings.factor("queries")
        if self.pin:
            size = min(size * factor, ceil(len(self.pin.draws) / self.rollouts))
        elif self._is_with_replacement:
            size *= factor
        else:
            size = min(size * factor, len(self.order) * (1 if self.task.has_one_prompt_per_query else factor))
        if side and settings.side_queries is not None:
            size = min(size, settings.side_queries * settings.factor("side_queries"))
        return size

    def cap(self) -> Cap:
        size, clusters, first = self.count(), set(), 0
        for index in self.order[:size]:
            clusters.add(self._cluster(index))
            first += 1
            if len(clusters) == FEWEST_CLUSTERS:
                break
        is_all = size >= len(self.order) and self.task.has_one_prompt_per_query
        setting = "rollouts" if size >= len(self.order) and "queries" not in self.settings.caps else "queries"
        return Cap(size, setting, max(first, FEWEST_CLUSTERS), is_all)

    def episodes(self, shots: int | None = None, side: bool = False) -> list[Episode]:
        """`side` conditions (the warning, further shot counts) may use only some of the queries."""
        has_own_size = side and self.settings.side_queries is not None
        size = self._now(self.count(side), "side_queries" if has_own_size else "queries")
        if self.pin:
            draws = list(self.pin.draws[: size * self.settings.rollouts])
        elif self._is_with_replacement:
            draws = self._with_replacement(size)
        elif side and size < self.count():
            draws = list(islice(self._rounds(self._spread(self.order, size)), size * self.rollouts))
        else:
            draws = list(islice(self._rounds(self.order), size * self.rollouts))
        return self.drawn(self._without_repeats(draws), shots)

    def for_internals(self, size: int | None = None) -> list[Episode]:
        """Episodes for reading heads and layers. Masks are chosen on the first `head_queries` of them."""
        size = size or self._now(self.internals_cap().size, "internals_queries")
        return self._telling(self._halves[0], size, "internals_queries")

    def held_out(self, size: int | None = None, fresh: bool = False) -> list[Episode]:
        """Episodes of other inputs, for measuring what masks do. `fresh` ones have other examples."""
        size = size or self._now(self.held_out_cap().size, "held_out_queries")
        return self._telling(self._halves[1], size, "held_out_queries", FRESH if fresh else 0)

    def internals_cap(self) -> Cap:
        size = self.settings.internals_queries * self.settings.factor("internals_queries")
        return Cap(size, "internals_queries", is_all=self._has_run_out(self._halves[0], size))

    def held_out_cap(self) -> Cap:
        size = self.settings.held_out_queries * self.settings.factor("held_out_queries")
        return Cap(size, "held_out_queries", is_all=self._has_run_out(self._halves[1], size))

    def spare_examples(self, episode: Episode) -> list[Demo]:
        """Other right examples that the episode could have shown. A task without any lends the episode's own."""
        index, shots = self._index_of[episode.query_id], len(episode.demos)
        with suppress(IclError):  # a small file may have too few rows
            [longer] = self.drawn([(index, episode.rollout)], 2 * shots)
            spares = [demo for demo in longer.demos if demo not in episode.demos]
            if spares and (longer.rule, longer.answer) == (episode.rule, episode.answer):
                return spares
        return [*episode.demos[1:], episode.demos[0]]

    def _now(self, size: int, setting: str) -> int:
        return self.look.size(size) if setting in self.settings.caps else size

    @cached_property
    def _index_of(self) -> dict[str, int]:
        return {query: index for index, query in enumerate(self.task.queries)}

    @cached_property
    def _has_rules(self) -> bool:
        return bool(self.task.draw(self.order[0], 0, self.settings.seed).by_rule)

    @property
    def _is_with_replacement(self) -> bool:
        return self.settings.sampling == "episodes" and not self.is_of_rows

    def _has_run_out(self, queries: list[int], size: int) -> bool:
        return len(queries) < FEWEST_CLUSTERS or (self.task.has_one_prompt_per_query and len(queries) <= size)

    def _cluster(self, index: int) -> str:
        return cluster_of(self.task.draw(index, 0, self.settings.seed)) if self._has_rules else self.task.queries[index]

    @cached_property
    def _halves(self) -> tuple[list[int], list[int]]:
        """Queries for choosing, and queries for testing. No input is in both."""
        if len(self.order) < 6:
            raise NotApplicable(f"{self.task.name} has {len(self.order)} queries, too few to hold some out.")
        cluster_by_query = {index: self._cluster(index) for index in self.order[:MOST_FOR_MECHANISM]}
        clusters = list(dict.fromkeys(cluster_by_query.values()))
        size = max(ceil(CHOOSING_SHARE * len(clusters)), min(FEWEST_CLUSTERS, len(clusters) // 2))
        for_choosing = set(clusters[-size:])
        choosing = [index for index, cluster in cluster_by_query.items() if cluster in for_choosing]
        testing = [index for index, cluster in cluster_by_query.items() if cluster not in for_choosing]
        return self._spread(choosing), self._spread(testing)

    def _spread(self, queries: list[int], enough: int | None = None) -> list[int]:
        """The queries, with every input once before any comes again. An input's rules take turns at coming first."""
        by_cluster: dict[str, list[int]] = {}
        for index in queries:
            by_cluster.setdefault(self._cluster(index), []).append(index)
            if enough and len(by_cluster) > enough:
                break
        places = {}
        for number, group in enumerate(by_cluster.values()):
            for turn, index in enumerate(group):
                places[index] = ((turn - number) % len(group), number)
        return sorted(places, key=lambda index: places[index])

    def _telling(self, queries: list[int], size: int, setting: str, first_rollout: int = 0) -> list[Episode]:
        """Episodes whose answer shows which rule was followed. Only a cap asks a query again."""
        is_asked_once = self.task.has_one_prompt_per_query or setting not in self.settings.caps
        rounds = 1 if is_asked_once else ceil(2 * size / max(len(queries), 1))
        episodes = []
        for index, rollout in islice(self._rounds(queries), rounds * len(queries) * self.rollouts):
            [episode] = self.drawn([(index, first_rollout + rollout)])
            if episode.tells_rules_apart:
                episodes.append(episode)
            if len(episodes) == size * self.rollouts:
                break
        if len(episodes) < 2:
            raise NotApplicable(f"{self.task.name} has too few queries that tell its rules apart to hold some out.")
        return episodes

    def _rounds(self, queries: list[int]) -> Iterable[Draw]:
        """First every query, and then every query again with new examples, without end."""
        for first_rollout in count(0, self.rollouts) if queries else ():
            for index in queries:
                for rollout in range(first_rollout, first_rollout + self.rollouts):
                    yield index, rollout

    def of(self, queries: list[int], shots: int | None = None) -> list[Episode]:
        return self.drawn(self._without_repeats(self._rolled_out(queries)), shots)

    def drawn(self, draws: list[Draw], shots: int | None = None) -> list[Episode]:
        shots = self.shots[0] if shots is None else shots
        episodes = [self.task.draw(index, shots, self.settings.seed, rollout) for index, rollout in draws]
        if self.pin and self.pin.wrong:
            return [_with_wrong_answers(episode, self.pin.wrong) for episode in episodes]
        return episodes

    def _rolled_out(self, queries: list[int]) -> list[Draw]:
        return [(index, rollout) for index in queries for rollout in range(self.rollouts)]

    def _with_replacement(self, count: int) -> list[Draw]:
        attempts = ceil(count * len(self.task.queries) / (len(self.task.queries) - len(self.trained_on)))
        while True:
            draws = self.task.independent_draws(attempts, self.settings.seed)
            unseen = [(index, rollout) for index, rollout in draws if index not in self.trained_on]
            if len(unseen) >= count:
                return unseen[:count]
            attempts *= 2

    def _without_repeats(self, draws: list[Draw]) -> list[Draw]:
        """In a small file, two rollouts of a row can come out as the same prompt."""
        if not self.is_of_rows or all(rollout == 0 for _, rollout in draws):
            return draws
        first_draws: dict[object, Draw] = {}
        for draw, episode in zip(draws, self.drawn(draws), strict=True):
            first_draws.setdefault((episode.query_id, *Trial(episode).shown), draw)
        return list(first_draws.values())


def _with_wrong_answers(episode: Episode, wrong: Mapping[tuple[str, str], str]) -> Episode:
    demos = []
    for demo in episode.demos:
        pinned = wrong.get((demo.input, demo.answer), demo.wrong)
        demos.append(demo if pinned == demo.wrong else replace(demo, wrong=pinned))
    return replace(episode, demos=tuple(demos))
