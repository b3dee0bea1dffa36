"""What every way of answering provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...models.requests import Generate, Score
from ..episode import Trial
from ..record import Answer
from ..template import Rendered


@dataclass(frozen=True, slots=True)
class Question:
    """A trial as it is put to a model."""

    trial: Trial
    request: Score | Generate
    rendered: Rendered


class Answering(ABC):
    @abstractmethod
    def request(self, trial: Trial) -> Question:
        """The request for a trial, without its mask: one wording serves every mask."""

    @abstractmethod
    def read(self, questions: Sequence[Question], results: Sequence[Any]) -> list[Answer]:
        """What the model answered to each question."""
