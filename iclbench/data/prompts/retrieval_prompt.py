"""A user's prompt with a place for retrieved examples."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from ...errors import IclError
from ...models.requests import Message
from ...trials.turns import PLACEHOLDER, AnswerForm, RepeatedExchange
from ..table import header, listed
from .prompt_file import PromptFile, check_fields, check_placeholders, check_turns, parse_prompt

EXCHANGE = '{"role": "user", "content": "{{text}}"}, {"role": "assistant", "content": "{{label}}"}'


@dataclass(frozen=True)
class RetrievalPrompt:
    file: PromptFile  # without the exchange that stands for the examples
    template: RepeatedExchange
    answer_column: str | None  # if the exchange names it

    @property
    def parts(self) -> dict[str, str]:
        """All of it, by name."""
        example = {"example's turn": self.template.question, "example's answer": self.template.form.around("…")}
        return replace(self.file, places=()).parts | example


def read_retrieval_prompt(path: Path) -> RetrievalPrompt:
    """The exchange whose answer is a placeholder is repeated. Without any exchange, the query's turn is."""
    prompt = parse_prompt(path)
    check_turns(prompt)
    check_fields(prompt)
    places = [place for place in prompt.places if PLACEHOLDER.search(prompt.messages[place + 1].content)]
    if prompt.places and len(places) != 1:
        raise IclError(
            f"{path} doesn't say where retrieved examples go. Put in just one exchange with placeholders for a row's "
            f"text and label, such as {EXCHANGE}. Exchanges that you keep are sent as they are."
        )
    place, question, form, answer_column = prompt.query_place, prompt.query, AnswerForm(), None
    if places:
        place, question = places[0], prompt.messages[places[0]].content
        form, answer_column = _answer_form(prompt, place + 1)
        _check_same_columns(prompt, place)
        prompt = replace(prompt, messages=prompt.messages[:place] + prompt.messages[place + 2 :], places=())
    check_placeholders(prompt)
    if not PLACEHOLDER.search(prompt.query):
        raise IclError(f"{prompt.place(prompt.query_place)}: the last user turn needs a placeholder for the query.")
    fields = json.dumps(prompt.fields, ensure_ascii=False) if prompt.fields else ""
    before, after = prompt.messages[:place], prompt.messages[place:]
    return RetrievalPrompt(prompt, RepeatedExchange(before, question, form, after, fields), answer_column)


def _answer_form(prompt: PromptFile, index: int) -> tuple[AnswerForm, str]:
    """What the assistant's turn puts around the label, and the label's column."""
    pieces = PLACEHOLDER.split(prompt.messages[index].content)
    if len(pieces) != 3:
        raise IclError(f"{prompt.place(index)}: this turn can hold only one placeholder, the label's. Remove the rest.")
    before, column, after = pieces
    return AnswerForm(before, after), column


def _check_same_columns(prompt: PromptFile, place: int) -> None:
    shown, asked = _columns(prompt.messages[place]), _columns(prompt.messages[prompt.query_place])
    if shown != asked:
        raise IclError(
            f"{prompt.place(place)}: an example's turn needs the same placeholders as the query's, "
            f"which has {listed(sorted(asked)) or 'none'}. Make them agree."
        )


def _columns(message: Message) -> set[str]:
    return {header(name) for name in PLACEHOLDER.findall(message.content)}
