"""An episode is a rule, demonstrations of it and a query. A trial shows it clean, or with one wrong demonstration."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ..errors import IclError

FEWEST_SHOTS = 3  # two right demonstrations against the wrong one


@dataclass(frozen=True, slots=True)
class Demo:
    input: str
    answer: str
    wrong: str  # shown instead when this demonstration is the corrupted one
    by_rule: Mapping[str, str] = field(default_factory=dict)  # its answer under each rule, if the task has rules


@dataclass(frozen=True, slots=True)
class Episode:
    query: str
    answer: str
    candidates: tuple[str, ...]  # distinct, and including the answer
    demos: tuple[Demo, ...]
    corrupt_answer: str | None = None  # what the corrupting rule says to the query
    decoy: str | None = None  # a wrong answer as available as that one
    rule: str | None = None
    wrong_rule: str | None = None
    by_rule: Mapping[str, str] = field(default_factory=dict)
    targets: tuple[int, ...] | None = None  # the demonstrations that bear on the query, if not all do
    control: int | None = None  # one that doesn't
    query_id: str = ""
    rollout: int = 0

    @property
    def positions(self) -> tuple[int, ...]:
        """For each position of corruption, the index of its demonstration."""
        return tuple(range(len(self.demos))) if self.targets is None else self.targets

    @property
    def rival(self) -> str:
        """The wrong answer to set against the right one."""
        return self.corrupt_answer or next(text for text in self.candidates if text != self.answer)

    @property
    def telling(self) -> bool:
        """Whether the answer shows which rule was followed. Under + and ×, `2 ? 2` doesn't."""
        return self.corrupt_answer != self.answer


@dataclass(frozen=True, slots=True)
class Trial:
    episode: Episode
    position: int | None = None  # counted from 0; None when clean
    warned: bool = False
    control: bool = False  # corrupt the episode's control demonstration instead

    def __post_init__(self) -> None:
        if self.position is not None:
            check_majority(len(self.episode.positions))

    @property
    def corrupted(self) -> int | None:
        """The index of the wrong demonstration."""
        if self.control:
            return self.episode.control
        return None if self.position is None else self.episode.positions[self.position]

    @property
    def shown(self) -> list[tuple[str, str]]:
        wrong = self.corrupted
        return [(d.input, d.wrong if index == wrong else d.answer) for index, d in enumerate(self.episode.demos)]

    @property
    def id(self) -> str:
        """Identifies the content, whatever the model, backend, wording or chat template."""
        episode = self.episode
        content = [self.shown, episode.query, episode.answer, sorted(episode.candidates), episode.rollout, self.warned]
        return hashlib.sha256(json.dumps([*content, self.position, episode.query_id]).encode()).hexdigest()[:16]


def check_majority(shots: int) -> None:
    if shots < FEWEST_SHOTS:
        raise IclError(
            f"With {shots} shots the right demonstrations don't outnumber the wrong one. Use at least {FEWEST_SHOTS}."
        )


def sweep(episodes: Iterable[Episode], warned: bool = False) -> list[Trial]:
    """Each episode clean, then corrupted at every position."""
    return [Trial(e, position, warned) for e in episodes for position in (None, *range(len(e.positions)))]
