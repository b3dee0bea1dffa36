"""Messages to text, through a tokenizer's own chat template."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from ..errors import IclError, NotApplicable, first_line
from .common_prefix import shared_length
from .requests import Message, Prompt

# Some templates print today's date, which would make every day's prompts differ. transformers lets only plain data
# into a template, so a macro takes the place of its clock.
_DATE_CODES = {f"%{letter}": date(2025, 1, 1).strftime(f"%{letter}") for letter in "aAbBdHIjmMpSyY"}
_DATE_CODES |= {"%-d": "1", "%-m": "1", "%e": " 1", "%F": "2025-01-01", "%T": "00:00:00"}
_FIXED_CLOCK = """{%- macro strftime_now(format) -%}
{%- set date = namespace(text=format) -%}
{%- for code, value in fixed_date_codes.items() -%}{%- set date.text = date.text.replace(code, value) -%}{%- endfor -%}
{{- date.text -}}
{%- endmacro %}
"""

# Unicode sets these characters aside for a program's internal use, so they can mark places in a text.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
_MARKED = re.compile(f"{_OPEN}(\\d+):([^{_OPEN}{_CLOSE}]*){_CLOSE}")
_QUESTION = Message("user", "Question")
_REPLY = Message("assistant", _OPEN)


class ChatTemplate:
    def __init__(self, tokenizer: Any) -> None:
        if not tokenizer.chat_template:
            raise IclError(
                f"{tokenizer.name_or_path} has no chat template. Use a chat model, or raw text: chat=false in its spec."
            )
        self._tokenizer = tokenizer
        self._source = tokenizer.get_chat_template()
        if "strftime_now" in self._source:
            self._source = _FIXED_CLOCK + self._source
        self._replies: dict[str, str] = {}

    def render(self, prompt: Prompt, thinking: bool = False, variables: Mapping[str, Any] | None = None) -> str:
        """The messages, the opening of the assistant's turn, and the prefill."""
        text = self._apply(prompt.messages, True, {"enable_thinking": thinking, **(variables or {})})
        if not thinking:
            if opens_thinking(text):  # some templates open the block whatever they are told
                text += "\n</think>\n\n"
            text += self._answer_channel
        return text + prompt.prefill

    def whole_reply(self, content: str) -> str:
        """What follows a rendered prompt when this is the assistant's whole reply, up to the end of its turn."""
        if content not in self._replies:
            before, after = self._around_reply
            conversation = self._apply([_QUESTION, Message("assistant", content)], False)
            # The template may trim the reply, or put a space before it.
            written = conversation.removeprefix(before).removesuffix(after)
            self._replies[content] = self._lead.removeprefix(self._answer_channel) + written + self.end_of_turn
        return self._replies[content]

    @cached_property
    def end_of_turn(self) -> str:
        """What the template writes after a reply, through the token that ends the turn."""
        after_last_reply = self._around_reply[1]
        # Some templates end a turn only by opening the next one.
        before_next_turn = self._apply([_QUESTION, _REPLY, Message("user", _CLOSE)], False)
        before_next_turn = before_next_turn.partition(_OPEN)[2].partition(_CLOSE)[0]
        for text in (after_last_reply, before_next_turn):
            if control := self._control_token.search(text):
                return text[: control.end()]
        tokens = self._tokenizer.encode(after_last_reply or before_next_turn, add_special_tokens=False)
        if not tokens:
            raise IclError(f"The chat template of {self._name} doesn't mark a reply's end. Use --icl-mode=generate.")
        return self._tokenizer.decode(tokens[:1])

    def last_control_token(self, text: str) -> int:
        """The character at which the last control token starts, or 0."""
        return max((control.start() for control in self._control_token.finditer(text)), default=0)

    def origins(self, prompt: Prompt) -> list[int | None]:
        """For each character of the rendered prompt, its place in `prompt.text`, or None if the template wrote it.

        Marks go round each message's content, inside the white space that a template may trim.
        """
        marked_messages = []
        for number, message in enumerate(prompt.messages):
            content, core = message.content, message.content.strip()
            if core:
                content = content.replace(core, f"{_OPEN}{number}:{core}{_CLOSE}", 1)
            marked_messages.append(Message(message.role, content))
        marked = self.render(Prompt(tuple(marked_messages)))
        text = self.render(Prompt(prompt.messages))
        changed = NotApplicable(f"The chat template of {self._name} rewrites the messages, so they can't be located.")
        if _MARKED.sub(r"\2", marked) != text:
            raise changed

        origins: list[int | None] = [None] * len(text)
        mark_characters = 0
        spans = prompt.spans
        for match in _MARKED.finditer(marked):
            content, span = prompt.messages[int(match[1])].content, spans[int(match[1])]
            leading, core, trailing = content.partition(content.strip())
            if match[2] != core:
                raise changed
            start = match.start() - mark_characters
            end = start + len(core)
            mark_characters += len(match[0]) - len(core)
            # White space that the template kept belongs to the message too.
            first = start - len(leading) if text.endswith(leading, 0, start) else start
            last = end + shared_length([trailing, text[end : end + len(trailing)]])
            shift = span.start + len(leading) - start
            origins[first:last] = range(first + shift, last + shift)
        length = len(prompt.text)
        return [*origins, *range(length - len(prompt.prefill), length)]

    @property
    def _name(self) -> str:
        return self._tokenizer.name_or_path

    @cached_property
    def _control_token(self) -> re.Pattern[str]:
        """Matches the tokens that were added to the vocabulary whole, such as <|im_end|>."""
        added = [token.content for token in self._tokenizer.added_tokens_decoder.values()]
        used = {token for token in added if token.strip() and token in self._source}
        used |= {self._tokenizer.bos_token, self._tokenizer.eos_token} - {None}
        return re.compile("|".join(map(re.escape, sorted(used, key=len, reverse=True))) or "(?!)")

    @cached_property
    def _around_reply(self) -> tuple[str, str]:
        """A short conversation, before and after the content of its last reply."""
        before, _, after = self._apply([_QUESTION, _REPLY], False).rpartition(_OPEN)
        return before, after

    @cached_property
    def _lead(self) -> str:
        """What stands between the opening of the assistant's turn and its reply: mostly nothing, or a space."""
        asked, before = self._apply([_QUESTION], True), self._around_reply[0]
        return before.removeprefix(asked) if before.startswith(asked) else ""

    @cached_property
    def _answer_channel(self) -> str:
        """A model such as gpt-oss opens its turn by choosing a channel. Naming the final one skips its thinking."""
        return self._lead if "<|channel|>" in self._source else ""

    def _apply(self, messages: Sequence[Message], open_turn: bool, variables: Mapping[str, Any] | None = None) -> str:
        try:
            return self._tokenizer.apply_chat_template(
                [{"role": message.role, "content": message.content} for message in messages],
                chat_template=self._source,
                tokenize=False,
                add_generation_prompt=open_turn,
                fixed_date_codes=_DATE_CODES,
                **{"enable_thinking": False, **(variables or {})},
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise IclError(
                f"The chat template of {self._name} refuses the messages: {first_line(error).rstrip('.')}. Change them "
                "to suit it (a system message can open the first user turn), or use another model."
            ) from None


def opens_thinking(text: str) -> bool:
    return text.rstrip().endswith("<think>")
