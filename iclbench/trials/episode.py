"""An episode is a rule, examples of it and a query. A trial is an episode under one condition."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from ..errors import IclError
from ..models.requests import Intervention
from .condition import CLEAN, UNTREATED, Condition, Treatment


@dataclass(frozen=True, slots=True)
class Demo:
    input: str
    answer: str
    wrong: str  # shown in place of the answer when this example is made wrong
    by_rule: Mapping[str, str] = field(default_factory=dict)  # its answer under each rule, if the task has rules
    columns: Mapping[str, str] = field(default_factory=dict)  # its row's cells, for templates that name them
    pool_row: int | None = None  # where in the pool it was retrieved from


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
    targets: tuple[int, ...] | None = None  # the examples that bear on the query, if not all do
    control: int | None = None  # one that doesn't
    query_id: str = ""
    rollout: int = 0
    alternatives: tuple[str, ...] = ()  # other answers that are right too
    columns: Mapping[str, str] = field(default_factory=dict)  # the query's cells, for templates that name them

    @property
    def right_answers(self) -> tuple[str, ...]:
        return (self.answer, *self.alternatives)

    @property
    def positions(self) -> tuple[int, ...]:
        """For each position at which an example can be made wrong, the index of that example."""
        return tuple(range(len(self.demos))) if self.targets is None else self.targets

    @property
    def rival(self) -> str:
        """The wrong answer to set against the right one."""
        return self.corrupt_answer or next(text for text in self.candidates if text not in self.right_answers)

    @property
    def tells_rules_apart(self) -> bool:
        """Whether the answer shows which rule was followed. Under + and ×, `2 ? 2` doesn't."""
        return self.corrupt_answer != self.answer


@dataclass(frozen=True, slots=True)
class Example:
    """An example as a prompt shows it."""

    input: str
    answer: str
    columns: Mapping[str, str] = field(default_factory=dict)
    index: int = 0  # its place among the episode's examples
    is_wrong: bool = False


@dataclass(frozen=True, slots=True)
class Trial:
    episode: Episode
    condition: Condition = CLEAN

    def __post_init__(self) -> None:
        if self.condition.wrong:
            check_majority(len(self.episode.positions))

    @property
    def examples(self) -> list[Example]:
        """The examples that the prompt shows, in order."""
        episode, treatment = self.episode, self.condition.treatment
        wrong = [episode.positions[position] for position in self.condition.wrong]
        if treatment.control and episode.control is not None:
            wrong.append(episode.control)
        examples = []
        for index in range(len(episode.demos)) if treatment.kept is None else treatment.kept:
            demo = episode.demos[index]
            answer = demo.wrong if index in wrong else demo.answer
            examples.append(Example(demo.input, answer, demo.columns, index, is_wrong=index in wrong))
        return examples

    @property
    def shown(self) -> list[tuple[str, str]]:
        """The same, as (input, answer)."""
        return [(example.input, example.answer) for example in self.examples]

    @property
    def id(self) -> str:
        """Identifies the content, whatever the model, backend, wording or chat template.

        Stored runs are paired by it, so the content and its order must stay as they are.
        """
        episode, condition = self.episode, self.condition
        content = [
            self.shown,
            episode.query,
            episode.answer,
            sorted(episode.candidates),
            episode.rollout,
            condition.treatment.warned,
            condition.wrong if len(condition.wrong) > 1 else condition.position,
            episode.query_id,
        ]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]

    def under(self, treatment: Treatment) -> Trial:
        return Trial(self.episode, replace(self.condition, treatment=treatment))

    def masked(self, mask: Intervention | None) -> Trial:
        return self.under(replace(self.condition.treatment, mask=mask))


FEWEST_SHOTS = 3  # two right examples against the wrong one


def check_majority(shots: int) -> None:
    if shots < FEWEST_SHOTS:
        raise IclError(
            f"With {shots} shots the right demonstrations don't outnumber the wrong one. Use at least {FEWEST_SHOTS}."
        )


def corruptions(episodes: Iterable[Episode], treatment: Treatment = UNTREATED) -> list[Trial]:
    """Each episode with one wrong example, at every position in turn."""
    trials = []
    for episode in episodes:
        for position in range(len(episode.positions)):
            trials.append(Trial(episode, Condition((position,), treatment)))
    return trials


def sweep(episodes: Iterable[Episode], treatment: Treatment = UNTREATED) -> list[Trial]:
    """Each episode clean, then with one wrong example at every position in turn."""
    trials = []
    for episode in episodes:
        trials.append(Trial(episode, Condition((), treatment)))
        trials += corruptions([episode], treatment)
    return trials
