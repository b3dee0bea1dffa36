"""What a task's answers are like, taken all together."""

from collections import Counter
from dataclasses import dataclass

from ..episode import Episode
from ..settings import Settings
from ..task import Task
from .numbers import is_plain_number

_MOST_DRAWN = 1000  # episodes, of a task that doesn't list its answers
_FEW_DRAWN = 20  # of one that does


@dataclass(frozen=True)
class Survey:
    answers: list[str]  # the distinct right answers, or those of the drawn episodes
    labels: list[str]  # all the answers that there are to choose from, if they are a fixed set
    episodes: list[Episode]  # some, spread over the task

    @classmethod
    def of(cls, task: Task, settings: Settings) -> Survey:
        count = len(task.queries)
        drawn = min(count, _FEW_DRAWN if task.answers or task.labels else _MOST_DRAWN)
        shots = task.fixed_shots or settings.shots_on(task.name)[0]
        episodes = [task.draw(number * count // drawn, shots, seed=0) for number in range(drawn)]
        answers = list(dict.fromkeys(task.answers or task.labels))
        if not answers:
            answers = list(dict.fromkeys(answer for episode in episodes for answer in episode.right_answers))
        labels = list(task.labels)
        if not labels and not task.open_answers and not task.answers and drawn == count:
            labels = _recurring_candidates(episodes)
        return cls(answers, labels, episodes)

    @property
    def shown(self) -> list[str]:
        """The right answers, with the alternatives and the examples' answers that the drawn episodes have."""
        answers = list(self.answers)
        for episode in self.episodes:
            answers += [*episode.alternatives, *(demo.answer for demo in episode.demos)]
        return list(dict.fromkeys(answers))


def _recurring_candidates(episodes: list[Episode]) -> list[str]:
    """The candidates, if they are few and all come up again, so that other episodes will hardly bring new ones."""
    counts = Counter(candidate for episode in episodes for candidate in episode.candidates)
    if all(map(is_plain_number, counts)):  # results of sums recur too, and any other number is an answer as well
        return []
    if 2 * len(counts) <= len(episodes) and min(counts.values()) > 1:
        return sorted(counts)
    return []
