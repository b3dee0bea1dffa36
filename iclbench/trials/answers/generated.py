"""`generate`: the model replies, and a scorer reads the reply."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ...errors import IclError
from ...models.model import Model
from ...models.requests import Generate, Generation
from ..episode import Episode, Trial
from ..record import Answer, Status
from ..settings import Settings
from ..task import Task
from ..template import Template
from .answering import Answering, Question
from .form import Form
from .scorer import Reply, Scorer
from .survey import Survey
from .thinking import after_thinking, whole_characters

_LONGEST_PREDICTION = 1000  # characters. The whole reply is stored beside it.


@dataclass(frozen=True)
class Generated(Answering):
    model: Model
    template: Template
    task: Task
    settings: Settings
    scorer: Scorer

    def request(self, trial: Trial) -> Question:
        settings, template = self.settings, self.template
        if self._is_chat:
            rendered = template.asking_for_reply(trial, settings.reasoning)
            request = Generate(
                rendered.prompt, settings.max_tokens, thinking=settings.thinking, fields=template.request_fields
            )
        else:  # raw text takes no orders: it goes on as the examples do
            rendered = template.leading_to_answer(trial, chat=False)
            request = Generate(rendered.prompt, settings.max_tokens, stop=(self._end_of_answer,))
        return Question(trial, request, rendered)

    def read(self, questions: Sequence[Question], results: Sequence[Generation]) -> list[Answer]:
        pairs = zip(questions, results, strict=True)
        return [self._answer(question.trial.episode, result) for question, result in pairs]

    @cached_property
    def _is_chat(self) -> bool:
        return self.template.has_turns or self.model.uses_chat("generate")

    @cached_property
    def _end_of_answer(self) -> str:
        """In raw text: the end of the line, or for answers of several lines, the start of the next example."""
        answers = Survey.of(self.task, self.settings).shown
        wording = self.task.wording_for(self.settings.layout)
        next_heading = wording.demonstration.partition("{")[0].rstrip(" ")
        for ending in ("\n", wording.separator + next_heading):
            if ending and not any(ending in answer for answer in answers):
                return ending
        raise IclError(
            f"The answers of {self.task.name} have several lines, and in raw text nothing shows where one ends. "
            'Give a task file with a separator that no answer holds, such as separator = "\\n---\\n".'
        )

    @cached_property
    def _raw_form(self) -> Form:
        return Form(self.template.continued)

    def _answer(self, episode: Episode, result: Generation) -> Answer:
        text = after_thinking(result)
        if not self._is_chat and not result.cut_off:  # what the examples put around an answer is no part of it
            text = self._raw_form.answer_in(text) or text
        reading = self.scorer.read(Reply(text, episode.query, result.cut_off))

        # Only from here on is the right answer looked at.
        verdicts = set()
        if reading is not None:
            verdicts = {self.scorer.matches(reading, answer, episode.query) for answer in episode.right_answers}
        prediction = None
        status: Status = "no_content" if result.text is None else "unanswered"
        if reading is not None and verdicts != {None}:
            prediction, status = self._spelled(reading, episode), "answered"
        elif result.cut_off:
            status = "cut_off"
        reply = result.text and whole_characters(result.text)
        return Answer(
            prediction=prediction, correct=True in verdicts, status=status, reply=reply, entropy=result.entropy
        )

    def _spelled(self, reading: str, episode: Episode) -> str:
        """As a rule's answer is spelled, where it is one, so that findings can tell which rule was followed."""
        if episode.corrupt_answer is not None and reading not in episode.candidates:
            for candidate in sorted(episode.candidates):
                if self.scorer.matches(reading, candidate, episode.query):
                    return candidate
        return reading[:_LONGEST_PREDICTION]
