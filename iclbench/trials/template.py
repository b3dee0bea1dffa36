"""A template turns examples and a query into a prompt."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import Formatter
from typing import ClassVar

from ..errors import NotApplicable
from ..models.requests import Prompt, Span
from .episode import Episode, Example, Trial
from .wording import Wording


@dataclass(frozen=True, slots=True)
class Rendered:
    """Spans count characters of `prompt.text`."""

    prompt: Prompt
    examples: tuple[Span, ...]
    answers: tuple[Span, ...]  # each example's answer


class Template(ABC):
    has_turns: ClassVar[bool] = False  # examples are chat turns, so an answer is a whole reply and needs a chat model
    can_warn: ClassVar[bool] = True  # whether a warning may be added to the prompt
    has_fixed_form: bool = True  # whether the answer has a set place in a reply, at which internals can be read
    request_fields: str = ""  # JSON: what else a chat request carries, such as response_format

    @abstractmethod
    def leading_to_answer(self, trial: Trial, chat: bool) -> Rendered:
        """A prompt that the answer follows directly."""

    @abstractmethod
    def asking_for_reply(self, trial: Trial, reasoning: bool) -> Rendered:
        """A chat prompt that the model replies to in its own words."""

    @abstractmethod
    def continued(self, answer: str) -> str:
        """An answer as it would follow the prompt."""


@dataclass(frozen=True)
class OneMessage(Template):
    """The instruction, the examples and the query, one after another in one text."""

    wording: Wording
    choices: tuple[str, ...] = ()  # what a reply may choose from, if not the episode's candidates

    def leading_to_answer(self, trial: Trial, chat: bool) -> Rendered:
        return self.lay_out(trial.examples, self._query(trial), chat, self._opening(trial))

    def asking_for_reply(self, trial: Trial, reasoning: bool) -> Rendered:
        requests = [self.wording.reasoning] if reasoning else []
        choices = sorted(self.choices or trial.episode.candidates)
        requests.append(self.wording.answer_format.format(choices=", ".join(choices)))
        laid_out = self.lay_out(trial.examples, self._query(trial), True, self._opening(trial, *requests))
        return Rendered(Prompt.of(laid_out.prompt.text, chat=True), laid_out.examples, laid_out.answers)

    def continued(self, answer: str) -> str:
        return self.wording.continued(answer)

    def lay_out(self, examples: Sequence[Example], query: str, chat: bool, opening: str) -> Rendered:
        """The opening and the examples are the message, and the worded query is the prefill."""
        text = opening + "\n\n" if opening else ""
        if examples:
            text += self.wording.examples_header
        example_spans, answer_spans = [], []
        for example in examples:
            worded, answer = fill(self.wording.demonstration, example_values(example))
            example_spans.append(Span(len(text), len(text) + len(worded)))
            answer_spans.append(answer.moved(len(text)))
            text += worded + self.wording.separator
        text += self.wording.query_header
        prompt = Prompt.of(text, query, chat)
        return Rendered(prompt, tuple(example_spans), tuple(answer_spans))

    def _opening(self, trial: Trial, *requests: str) -> str:
        warning = self.wording.warning if trial.condition.treatment.warned else ""
        return " ".join(part for part in (self.wording.instruction, warning, *requests) if part)

    def _query(self, trial: Trial) -> str:
        return fill(self.wording.query, query_values(trial.episode))[0]


def example_values(example: Example) -> dict[str, str]:
    """Where a template names some columns itself, the row's `input` column holds the rest."""
    return {"input": example.input, **example.columns, "answer": example.answer}


def query_values(episode: Episode) -> dict[str, str]:
    return {"input": episode.query, **episode.columns}


def fill(template: str, values: Mapping[str, str]) -> tuple[str, Span]:
    """The template with its {fields} filled, and where {answer} went. Braces in the values stay text."""
    text, answer = "", Span(0, 0)
    for literal, name, _, _ in Formatter().parse(template):
        text += literal
        if name is not None and name not in values:
            raise NotApplicable(
                f"The template names the column {{{name}}}, and here there are only inputs and answers."
            )
        if name == "answer":
            answer = Span(len(text), len(text) + len(values[name]))
        if name is not None:
            text += values[name]
    return text, answer
