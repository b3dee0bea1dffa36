"""When a gate looks at its candidate. Before the last look it can only fail it: the rows still to come may hold a
class that the candidate has lost, so nothing passes early."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from ..runs.gate_results import Outcome
from ..stats.looks import FEWEST_CLUSTERS

EARLY_DIVISORS = (16, 8, 4, 2)
# The same for each early look (Haybittle and Peto). The findings' schedule spends next to nothing on its first looks,
# which are those at which a bad candidate should stop.
EARLY_SHARE = 0.05


@dataclass(frozen=True)
class GateLook:
    episodes: int  # how many of the baseline's are compared
    of_episodes: int
    error_share: float  # its part of the gate's false alarms. The parts add up to one.

    @property
    def is_early(self) -> bool:
        return self.episodes < self.of_episodes


def gate_looks(episodes: int) -> list[GateLook]:
    sizes = [episodes // divisor for divisor in EARLY_DIVISORS]
    early = [GateLook(size, episodes, EARLY_SHARE) for size in sizes if size >= FEWEST_CLUSTERS]
    return [*early, GateLook(episodes, episodes, 1 - EARLY_SHARE * len(early))]


class HasOutcome(Protocol):
    @property
    def outcome(self) -> Outcome: ...


def until_failed[Result: HasOutcome](
    episodes: Mapping[str, int], compare_at: Callable[[str, GateLook], Result]
) -> dict[str, Result]:
    """Each task's latest result. All tasks grow together, so that a failure in the last one spares the first."""
    looks = {task: gate_looks(count) for task, count in episodes.items()}
    results: dict[str, Result] = {}
    for looks_left in range(max(map(len, looks.values())), 0, -1):
        for task, waiting in looks.items():
            # A small task has fewer looks. After its first, it waits for the others to catch up.
            if task not in results or len(waiting) == looks_left:
                results[task] = compare_at(task, waiting.pop(0))
        if any(result.outcome == "fail" for result in results.values()):
            break
    return results
