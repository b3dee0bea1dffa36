"""The parts of a completion that are read."""

import math
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from ....errors import IclError
from .connection import Connection

IMPOSSIBLE = -9999.0  # what servers send in place of minus infinity
ROUNDING = 1e-3


class ContentPart(BaseModel):
    type: str = "text"
    text: str | None = None


class ReplyMessage(BaseModel):
    content: str | list[ContentPart] | None = None


class Choice(BaseModel):
    text: str | None = None
    message: ReplyMessage | None = None
    finish_reason: str | None = None
    logprobs: Any = None  # each server has its own form


class Usage(BaseModel):
    prompt_tokens: int | None = None


class Completion(BaseModel):
    choices: list[Choice] = Field(min_length=1)
    usage: Usage | None = None

    @property
    def prompt_tokens(self) -> int | None:
        return self.usage.prompt_tokens if self.usage else None

    @property
    def logprobs(self) -> dict[str, Any]:
        logprobs = self.choices[0].logprobs
        return logprobs if isinstance(logprobs, dict) else {}

    def text(self, chat: bool) -> str | None:
        choice = self.choices[0]
        if not chat:
            return choice.text
        content = choice.message.content if choice.message else None
        if not isinstance(content, list):
            return content
        texts = [part.text for part in content if part.type in ("text", "output_text") and part.text is not None]
        return "".join(texts) if texts else None


def complete(connection: Connection, path: str, body: dict[str, Any]) -> Completion:
    reply = connection.post(path, body)
    try:
        completion = Completion.model_validate(reply)
    except ValidationError:
        completion = None
    # A gateway whose provider fails midway answers 200, with the error as the reason to finish.
    if completion is None or completion.choices[0].finish_reason == "error":
        raise connection.unreadable(reply)
    return completion


def log_probability(connection: Connection, value: Any) -> float:
    if not isinstance(value, int | float) or math.isnan(value) or value > ROUNDING:
        raise IclError(
            f"{connection.spec} sent NaN, or another value that is no log-probability. "
            "Check the server's weights and precision."
        )
    return -math.inf if value <= IMPOSSIBLE else float(value)
