"""`choice`: the answer is the likeliest of the episode's candidates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import IclError
from ...models.model import Model
from ...models.requests import Score
from ..episode import Trial
from ..record import Answer
from ..template import Template
from .answering import Answering, Question


@dataclass(frozen=True)
class Likelihood(Answering):
    model: Model
    template: Template

    def request(self, trial: Trial) -> Question:
        template = self.template
        rendered = template.leading_to_answer(trial, template.has_turns or self.model.uses_chat("choice"))
        continuations = tuple(template.continued(candidate) for candidate in trial.episode.candidates)
        return Question(trial, Score(rendered.prompt, continuations, ends_turn=template.has_turns), rendered)

    def read(self, questions: Sequence[Question], results: Sequence[list[float]]) -> list[Answer]:
        return [self._likeliest(question, scores) for question, scores in zip(questions, results, strict=True)]

    def _likeliest(self, question: Question, scores: list[float]) -> Answer:
        if any(math.isnan(score) for score in scores):
            raise IclError(f"{self.model.name} gave NaN scores. Check its weights, or run it in float32.")
        episode, best = question.trial.episode, max(scores)
        logprobs: dict[str, float | None] = {}
        winners = []
        for candidate, score in zip(episode.candidates, scores, strict=True):
            logprobs[self.template.continued(candidate)] = score
            if score == best:
                winners.append(candidate)
        if len(winners) > 1:
            return Answer(prediction=None, correct=False, status="tie", logprobs=logprobs)
        correct = winners[0] in episode.right_answers
        return Answer(prediction=winners[0], correct=correct, status="answered", logprobs=logprobs)
