"""Templates whose examples are chat turns: iclbench's own wording, or a user's prompt."""

import json
import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import NotApplicable
from ..models.requests import Message, Prompt, Span
from .episode import Trial
from .template import Rendered, Template, example_values, fill, query_values
from .wording import Wording

PLACEHOLDER = re.compile(r'\{\{\s*([^{}"\s][^{}"]*?)\s*\}\}')


def filled(text: str, values: Mapping[str, str]) -> str:
    """In one pass, so that placeholders inside the values stay text."""
    return PLACEHOLDER.sub(lambda match: values[match[1]], text)


@dataclass(frozen=True, slots=True)
class AnswerForm:
    """What an assistant's turn puts around the answer, such as `{"label": "` and `"}`."""

    before: str = ""
    after: str = ""

    @property
    def is_json_string(self) -> bool:
        opens_string_in_brackets = bool(re.search(r'[\[{].*"$', self.before, re.DOTALL))
        return opens_string_in_brackets and self.after.startswith('"')

    def around(self, answer: str) -> str:
        if self.is_json_string:
            answer = json.dumps(answer, ensure_ascii=False)[1:-1]
        return self.before + answer + self.after

    def answer_in(self, turn: str) -> str | None:
        """None if the turn has another form."""
        if not turn.startswith(self.before) or not turn[len(self.before) :].endswith(self.after):
            return None
        answer = turn.removeprefix(self.before).removesuffix(self.after)
        try:
            return json.loads(f'"{answer}"') if self.is_json_string else answer
        except json.JSONDecodeError:
            return None


class Exchange(NamedTuple):
    """An example among messages."""

    place: int  # of its user turn
    form: AnswerForm


class Turns(Template):
    """The answer is the assistant's whole next turn, so nothing is asked for beyond what the examples show."""

    has_turns = True

    @abstractmethod
    def conversation(self, trial: Trial) -> tuple[Sequence[Message], Sequence[Exchange]]:
        """The messages, and where the trial's examples are among them."""

    def leading_to_answer(self, trial: Trial, chat: bool) -> Rendered:
        messages, exchanges = self.conversation(trial)
        prompt = Prompt(tuple(messages))
        spans, examples, answers = prompt.spans, [], []
        for place, form in exchanges:
            question, reply = spans[place], spans[place + 1]
            examples.append(Span(question.start, reply.end))
            answers.append(Span(reply.start + len(form.before), reply.end - len(form.after)))
        return Rendered(prompt, tuple(examples), tuple(answers))

    def asking_for_reply(self, trial: Trial, reasoning: bool) -> Rendered:
        return self.leading_to_answer(trial, chat=True)


@dataclass(frozen=True)
class WordedTurns(Turns):
    """The instruction is the system message, and each demonstration is split before its answer."""

    wording: Wording

    def conversation(self, trial: Trial) -> tuple[list[Message], list[Exchange]]:
        warning = self.wording.warning if trial.condition.treatment.warned else ""
        system = f"{self.wording.instruction} {warning}".strip()
        messages = [Message("system", system)] if system else []
        exchanges = []
        for example in trial.examples:
            worded, answer = fill(self.wording.demonstration, example_values(example))
            exchanges.append(Exchange(len(messages), AnswerForm()))
            messages += [Message("user", worded[: answer.start].rstrip()), Message("assistant", example.answer)]
        query, _ = fill(self.wording.query, query_values(trial.episode))
        return [*messages, Message("user", query.rstrip())], exchanges

    def continued(self, answer: str) -> str:
        return answer


@dataclass(frozen=True)
class UsersPrompt(Turns):
    """A prompt file, with its placeholders filled and nothing added."""

    can_warn = False

    messages: tuple[Message, ...]
    places: tuple[int, ...]  # of each example's user turn
    answers: tuple[str, ...]  # each example's right answer
    forms: tuple[AnswerForm, ...]  # what each example puts around it
    reply_form: AnswerForm
    has_fixed_form: bool = True
    request_fields: str = ""

    def conversation(self, trial: Trial) -> tuple[list[Message], list[Exchange]]:
        _refuse_warning(trial)
        # The examples that are shown take the file's places in order. Places that are left over stay empty.
        waiting = list(trial.examples)
        messages: list[Message] = []
        exchanges = []
        for index, message in enumerate(self.messages):
            if index in self.places and waiting:
                example = waiting.pop(0)
                place, form = self.places[example.index], self.forms[example.index]
                reply = self.messages[place + 1]
                if example.answer != self.answers[example.index]:
                    reply = Message("assistant", form.around(example.answer))
                exchanges.append(Exchange(len(messages), form))
                messages += [_with_query(self.messages[place], trial), reply]
            elif index not in self.places and index - 1 not in self.places:
                messages.append(_with_query(message, trial))
        return messages, exchanges

    def continued(self, answer: str) -> str:
        return self.reply_form.around(answer)


@dataclass(frozen=True)
class RepeatedExchange(Turns):
    """A prompt file in which one exchange stands for all the examples, which differ from query to query."""

    can_warn = False

    before: tuple[Message, ...]
    question: str  # an example's user turn, with placeholders
    form: AnswerForm
    after: tuple[Message, ...]
    request_fields: str = ""

    def conversation(self, trial: Trial) -> tuple[list[Message], list[Exchange]]:
        _refuse_warning(trial)
        messages = [_with_query(message, trial) for message in self.before]
        exchanges = []
        for example in trial.examples:
            exchanges.append(Exchange(len(messages), self.form))
            messages.append(Message("user", filled(self.question, example.columns)))
            messages.append(Message("assistant", self.form.around(example.answer)))
        messages += [_with_query(message, trial) for message in self.after]
        return messages, exchanges

    def continued(self, answer: str) -> str:
        return self.form.around(answer)


def _with_query(message: Message, trial: Trial) -> Message:
    return Message(message.role, filled(message.content, trial.episode.columns))


def _refuse_warning(trial: Trial) -> None:
    if trial.condition.treatment.warned:
        raise NotApplicable("Your prompt is sent as it is, so no warning is added to it.")
