"""Which episodes a run uses. All its models get the same ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil

from ..errors import IclError, NotApplicable
from ..models.spec import Spec
from .episode import Episode, Trial
from .settings import Settings
from .task import Task
from .trained import parsed, trained_queries

Draw = tuple[int, int]  # a query's index, and a rollout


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
        """With fixed examples, a second rollout would be the same prompt."""
        return 1 if self.task.fixed_shots else self.settings.rollouts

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

    def episodes(self, shots: int | None = None, side: bool = False) -> list[Episode]:
        """`side` conditions (the warning, further shot counts) may use only the first of the queries."""
        settings = self.settings
        count = settings.task_queries.get(self.task.base_name or "", settings.queries)
        count = settings.task_queries.get(self.task.name, count)
        if side and settings.side_queries is not None:
            count = min(count, settings.side_queries)
        if self.pin:
            draws = list(self.pin.draws[: count * settings.rollouts])
        elif settings.sampling == "episodes" and not self.is_of_rows:
            draws = self._with_replacement(count)
        else:
            draws = self._rolled_out(self.order[:count])
        return self.drawn(self._without_repeats(draws), shots)

    def split(self) -> tuple[list[Episode], list[Episode]]:
        """Episodes for choosing heads, and episodes of other queries for measuring what they do."""
        if len(self.order) < 6:
            raise NotApplicable(f"{self.task.name} has {len(self.order)} queries, too few to hold some out.")
        chosen = min(self.settings.head_queries, max(4, len(self.order) // 2))
        choosing = [episode for episode in self.of(self.order[:chosen]) if episode.tells_rules_apart]
        used = {episode.query for episode in choosing}  # a task may ask one input under several rules
        measuring: list[Episode] = []
        queries = 0
        for index in self.order[chosen:]:
            if queries == self.settings.held_out_queries:
                break
            fresh = [episode for episode in self.of([index]) if episode.tells_rules_apart and episode.query not in used]
            if fresh:
                measuring += fresh
                queries += 1
        if min(len(choosing), len(measuring)) < 2:
            raise NotApplicable(f"{self.task.name} has too few queries that tell its rules apart to hold some out.")
        return choosing, measuring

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
