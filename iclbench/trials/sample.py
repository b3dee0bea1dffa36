"""Which episodes a run uses. It depends on the task and the settings, never on a model."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from ..errors import NotApplicable
from .episode import Episode
from .settings import Settings
from .task import Task


@dataclass(frozen=True)
class Sample:
    task: Task
    settings: Settings

    @property
    def shots(self) -> tuple[int, ...]:
        return (self.task.fixed_shots,) if self.task.fixed_shots else self.settings.shots_on(self.task.name)

    @cached_property
    def order(self) -> list[int]:
        return list(self.task.order(self.settings.seed))

    def episodes(self, shots: int | None = None, side: bool = False) -> list[Episode]:
        """`side` conditions (the warning, further shot counts) may use only the first of the queries."""
        settings = self.settings
        count = settings.task_queries.get(self.task.name, settings.queries)
        if side and settings.side_queries is not None:
            count = min(count, settings.side_queries)
        if settings.sampling == "episodes":
            return self.drawn(self.task.independent_draws(count, settings.seed), shots)
        return self.of(self.order[:count], shots)

    def split(self) -> tuple[list[Episode], list[Episode]]:
        """Episodes for choosing heads, and episodes of other queries for measuring what they do."""
        if len(self.order) < 6:
            raise NotApplicable(f"{self.task.name} has {len(self.order)} queries, too few to hold some out.")
        chosen = min(self.settings.head_queries, max(4, len(self.order) // 2))
        first = [episode for episode in self.of(self.order[:chosen]) if episode.tells_rules_apart]
        used = {episode.query for episode in first}  # a task may ask one input under several rules
        rest = (self.of([index]) for index in self.order[chosen:])
        fresh = (own for group in rest if (own := [e for e in group if e.tells_rules_apart and e.query not in used]))
        second = [episode for group in islice(fresh, self.settings.held_out_queries) for episode in group]
        if min(len(first), len(second)) < 2:
            raise NotApplicable(f"{self.task.name} has too few queries that tell its rules apart to hold some out.")
        return first, second

    def of(self, queries: list[int], shots: int | None = None) -> list[Episode]:
        return self.drawn([(index, rollout) for index in queries for rollout in range(self.settings.rollouts)], shots)

    def drawn(self, draws: list[tuple[int, int]], shots: int | None = None) -> list[Episode]:
        shots = self.shots[0] if shots is None else shots
        return [self.task.draw(index, shots, self.settings.seed, rollout) for index, rollout in draws]
