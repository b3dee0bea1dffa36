"""`generate` with a judge: another model says whether each whole reply is right."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...models.model import Model
from ...models.requests import Generation
from ..episode import Trial
from ..record import Answer
from .answering import Answering, Question
from .extraction import without_thinking
from .generated import Generated
from .judge import judge_replies


@dataclass(frozen=True)
class Judged(Answering):
    generated: Generated
    judge: Model

    def request(self, trial: Trial) -> Question:
        return self.generated.request(trial)

    def read(self, questions: Sequence[Question], results: Sequence[Generation]) -> list[Answer]:
        answers = self.generated.read(questions, results)
        whole, pairs = [], []
        for question, result, answer in zip(questions, results, answers, strict=True):
            if answer.status in ("answered", "unanswered"):
                whole.append(answer)
                pairs.append((without_thinking(result.text or "", result.thinking), question.trial.episode.answer))
        for answer, verdict in zip(whole, judge_replies(self.judge, pairs), strict=True):
            answer.judged, answer.correct = verdict, bool(verdict)
            answer.status = "unjudged" if verdict is None else "answered"
        return answers
