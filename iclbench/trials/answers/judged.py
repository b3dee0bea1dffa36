"""`generate` with a judge: another model says whether each whole reply is right."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...models.model import Model
from ...models.requests import Generation
from ..episode import Trial
from ..record import Answer
from .answering import Answering, Question
from .generated import Generated
from .judge import Case, judge_replies
from .thinking import after_thinking


@dataclass(frozen=True)
class Judged(Answering):
    generated: Generated
    judge: Model

    def request(self, trial: Trial) -> Question:
        return self.generated.request(trial)

    def read(self, questions: Sequence[Question], results: Sequence[Generation]) -> list[Answer]:
        answers = self.generated.read(questions, results)
        to_judge, cases = [], []
        for question, result, answer in zip(questions, results, answers, strict=True):
            episode, reply = question.trial.episode, after_thinking(result)
            if answer.correct:  # the verdict replaces `correct`, so this is how the scorer's view is kept
                answer.prediction = episode.answer
            if answer.status in ("answered", "unanswered") and reply.strip():
                to_judge.append(answer)
                cases.append(Case(reply, episode.right_answers))
        for answer, verdict in zip(to_judge, judge_replies(self.judge, cases), strict=True):
            answer.judged, answer.correct = verdict, bool(verdict)
            answer.status = "unjudged" if verdict is None else "answered"
        return answers
