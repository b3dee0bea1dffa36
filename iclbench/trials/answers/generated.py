"""`generate`: the model replies, and the answer is read from its reply."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...models.model import Model
from ...models.requests import Generate, Generation
from ..episode import Trial
from ..record import Answer, Status
from ..settings import Settings
from ..task import Task
from ..template import Template
from .answering import Answering, Question
from .extraction import extract, normal, without_thinking


@dataclass(frozen=True)
class Generated(Answering):
    model: Model
    template: Template
    task: Task
    settings: Settings

    def request(self, trial: Trial) -> Question:
        settings, template = self.settings, self.template
        if template.has_turns or self.model.uses_chat("generate"):
            rendered = template.asking_for_reply(trial, settings.reasoning)
            request = Generate(
                rendered.prompt, settings.max_tokens, thinking=settings.thinking, fields=template.request_fields
            )
        else:  # raw text takes no orders: it goes on with the line
            rendered = template.leading_to_answer(trial, chat=False)
            request = Generate(rendered.prompt, settings.max_tokens, stop=("\n",))
        return Question(trial, request, rendered)

    def read(self, questions: Sequence[Question], results: Sequence[Generation]) -> list[Answer]:
        return [self._read(question.trial, result) for question, result in zip(questions, results, strict=True)]

    def _read(self, trial: Trial, result: Generation) -> Answer:
        episode = trial.episode
        reply = without_thinking(result.text or "", result.thinking)
        prediction = extract(reply, episode.candidates, episode.query, result.cut_off)
        status: Status = "answered"
        if prediction is None:
            status = "cut_off" if result.cut_off else "no_content" if result.text is None else "unanswered"
        if prediction is None or prediction in episode.candidates:
            correct = prediction == episode.answer
        else:
            correct = normal(prediction) == normal(episode.answer)
        return Answer(prediction=prediction, correct=correct, status=status, reply=result.text, entropy=result.entropy)
