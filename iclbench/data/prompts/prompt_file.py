"""Reads a user's prompt: OpenAI-style messages with {{column}} placeholders."""

import json
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from ...errors import IclError
from ...models.requests import Message
from ...trials.episode import FEWEST_SHOTS
from ...trials.turns import PLACEHOLDER
from ..formats.chats import text_of
from ..formats.documents import json_error, load_yaml
from ..formats.records import HALF_CHARACTER
from ..limits import MOST_YAML_BYTES, check_file
from ..table import listed, read_text, shortened

ROLES = ("system", "developer", "user", "assistant")
NOTHING = (None, "null")  # as JSON and YAML give it
NOT_SENT = ("model", "stream", "stream_options")  # the model is the one under test, and replies are read whole


@dataclass(frozen=True)
class PromptFile:
    path: Path
    messages: tuple[Message, ...]
    places: tuple[int, ...]  # the index of each example's user turn. The assistant's turn follows it.
    fields: dict[str, Any]  # the rest of a request body
    notes: tuple[str, ...] = ()

    @property
    def query_place(self) -> int:
        """The index of the user's last turn."""
        users = [index for index, message in enumerate(self.messages) if message.role == "user"]
        return users[-1] if users else len(self.messages) - 1

    @property
    def query(self) -> str:
        return self.messages[self.query_place].content

    @property
    def replies(self) -> list[str]:
        """Each example's assistant turn."""
        return [self.messages[place + 1].content for place in self.places]

    @property
    def placeholders(self) -> dict[str, int]:
        """Each name, with the index of the first message that has it."""
        places: dict[str, int] = {}
        for index, message in enumerate(self.messages):
            for name in PLACEHOLDER.findall(message.content):
                places.setdefault(name, index)
        return places

    @property
    def parts(self) -> dict[str, str]:
        """All but the examples, by name."""
        parts: dict[str, str] = {}
        for index, message in enumerate(self.messages):
            if index != self.query_place and index not in self.places and index - 1 not in self.places:
                name = f"{message.role} message"
                count = sum(other.startswith(name) for other in parts)
                parts[f"{name} {count + 1}" if count else name] = message.content
        parts["query turn"] = self.query
        for name, value in self.fields.items():
            parts[f"request field {name}"] = json.dumps(value, ensure_ascii=False, sort_keys=True)
        return parts

    def place(self, index: int) -> str:
        """For a message about one of the messages."""
        message = self.messages[index]
        return f"{self.path}, message {index + 1} ({message.role}: {shortened(message.content)!r})"


def read_prompt(path: Path) -> PromptFile:
    """Every exchange counts as an example, until the test rows are there to tell."""
    prompt = parse_prompt(path)
    check_turns(prompt)
    check_example_count(prompt)
    check_placeholders(prompt)
    check_fields(prompt)
    return prompt


def parse_prompt(path: Path) -> PromptFile:
    document = _document(path)
    body = document if isinstance(document, dict) else {"messages": document}
    if not isinstance(body.get("messages"), list) or not body["messages"]:
        raise IclError(
            f'{path} holds no messages. Give an array of {{"role": …, "content": …}}, or a request body with '
            '"messages". A table of examples goes with --icl-examples.'
        )
    messages = tuple(_message(path, number, entry) for number, entry in enumerate(body["messages"], 1))
    notes = []
    if left_out := [name for name in NOT_SENT if name in body]:
        notes.append(f"{path.name}: not sent: {listed(left_out)}.")
    if any(isinstance(entry["content"], list) for entry in body["messages"]):
        notes.append(f"{path.name}: content that is a list of text parts is sent as one text.")
    fields = {name: value for name, value in body.items() if name not in ("messages", *NOT_SENT)}
    roles = pairwise(message.role for message in messages)
    places = tuple(index for index, pair in enumerate(roles) if pair == ("user", "assistant"))
    return PromptFile(path, messages, places, fields, tuple(notes))


def _document(path: Path) -> Any:
    if path.suffix.lower() in (".yaml", ".yml"):
        return _yaml_document(path)
    check_file(path, MOST_YAML_BYTES)
    if path.suffix.lower() != ".json":
        raise IclError(
            f"{path}: a prompt is a .json or .yaml file of messages. A table of examples goes with --icl-examples, "
            "and a file of test rows with --icl-task."
        )
    try:
        return json.loads(read_text(path))
    except (RecursionError, ValueError) as error:
        raise json_error(path, 1, error) from None


def _yaml_document(path: Path) -> Any:
    """Request fields have their types, but messages stay as they are written: `content: no` is a text."""
    typed, written = load_yaml(path, yaml.SafeLoader), load_yaml(path, yaml.BaseLoader)
    if isinstance(typed, dict) and "messages" in written:
        return typed | {"messages": written["messages"]}
    return written


def _message(path: Path, number: int, entry: Any) -> Message:
    place = f"{path}, message {number}"
    if not isinstance(entry, dict):
        raise IclError(f'{place}: expected {{"role": …, "content": …}}, not {listed([str(entry)])}.')
    if entry.get("role") not in ROLES:
        raise IclError(f"{place}: the role is {listed([str(entry.get('role'))])}. Use one of {', '.join(ROLES)}.")
    text = text_of(entry.get("content"))
    if text is None:
        raise IclError(
            f"{place}: the content is not text: {listed([str(entry.get('content'))])}. Put it in quotes. "
            "Images, audio and tool calls can't be tested."
        )
    if HALF_CHARACTER.search(text):
        raise IclError(f"{place} holds half of an emoji or other character. Remove it.")
    if extra := [str(key) for key, value in entry.items() if key not in ("role", "content") and value not in NOTHING]:
        raise IclError(f"{place}: only a role and a content can be sent. Remove {listed(extra)}.")
    return Message(entry["role"], text)


def check_turns(prompt: PromptFile) -> None:
    for index, message in enumerate(prompt.messages):
        if message.role != "assistant":
            continue
        if index >= prompt.query_place:
            raise IclError(
                f"{prompt.place(index)}: the user's query must come after the assistant's last turn. "
                "A reply that is begun for the model can't be tested. Remove it."
            )
        if not message.content.strip():
            raise IclError(f"{prompt.place(index)}: the assistant's turn is empty. Write it in.")
        if index > 0 and prompt.messages[index - 1].role == "assistant":
            raise IclError(f"{prompt.place(index)}: the assistant has two turns in a row. Join them.")


def check_example_count(prompt: PromptFile) -> None:
    if not prompt.places:
        raise IclError(
            f"{prompt.place(prompt.query_place)} has no examples before it, as a user's turn and the assistant's "
            "answer. If they stand inside a message, put them in a table, and give it with --icl-examples. "
            "To retrieve them, add --icl-select=similar."
        )
    if len(prompt.places) < FEWEST_SHOTS:
        raise IclError(
            f"{prompt.place(prompt.query_place)} has too few examples before it, as the right ones must "
            f"outnumber a wrong one. Give at least {FEWEST_SHOTS}, each a user's turn and the assistant's answer. "
            "To retrieve them, add --icl-select=similar."
        )


def check_placeholders(prompt: PromptFile) -> None:
    for index, message in enumerate(prompt.messages):
        if "{%" in message.content and "%}" in message.content:
            raise IclError(f"{prompt.place(index)}: {{% … %}} is not supported, only {{{{column}}}}. Write it out.")
        if re.search(r"\{\{\{\s*\w[\w .]*\}\}\}", message.content):
            raise IclError(
                f"{prompt.place(index)}: three braces could be a placeholder, or one inside braces. "
                "Write {{column}}, or { {{column}} }."
            )
        if message.role == "assistant" and PLACEHOLDER.search(message.content):
            raise IclError(
                f"{prompt.place(index)}: an assistant's turn can't hold a placeholder, unless examples are retrieved. "
                "Write it out, or add --icl-select=similar."
            )
    if not prompt.placeholders:
        raise IclError(
            f"{prompt.place(prompt.query_place)}: there is no placeholder for the test rows. "
            "Write {{column}} where a row's text goes."
        )


def check_fields(prompt: PromptFile) -> None:
    if "system" in prompt.fields:
        raise IclError(f'{prompt.path}: move "system" into the messages, as {{"role": "system", "content": …}}.')
    for name, value in prompt.fields.items():
        try:
            text = json.dumps({name: value}, ensure_ascii=False, allow_nan=False, sort_keys=True)
            text.encode()
        except TypeError, ValueError:
            raise IclError(f"{prompt.path}: the field {name!r} can't be sent as JSON. Put it in quotes.") from None
        if PLACEHOLDER.search(text):
            raise IclError(f"{prompt.path}: the field {name!r} holds a placeholder. Only messages are filled in.")
