"""The fields of a user's own request body, such as `response_format`, that travel with a `Generate` request."""

import json
from dataclasses import replace
from typing import Any

from ..errors import IclError
from .requests import Generate, Request

TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")
# The spec names the model, the prompt gives the messages, and replies are read whole.
NEVER_SENT = ("model", "messages", "prompt", "stream", "stream_options")
# A server writes these into the prompt. Scoring takes no fields, and always has thinking off.
IN_THE_PROMPT = ("chat_template_kwargs", "chat_template", "tools", "functions", "documents", "reasoning_effort")
THINKING_OFF = [("chat_template_kwargs", {"enable_thinking": False}), ("reasoning_effort", "none")]


def fields_in_the_prompt(fields: str) -> list[str]:
    """Of a JSON object of fields, those without which a scored prompt would not be the user's."""
    given = json.loads(fields or "{}")
    return [name for name in IN_THE_PROMPT if given.get(name) and (name, given[name]) not in THINKING_OFF]


def user_fields(request: Generate) -> dict[str, Any]:
    fields = json.loads(request.fields or "{}")
    return {name: value for name, value in fields.items() if name not in NEVER_SENT}


def fields_beyond_greedy(request: Generate) -> list[str]:
    """The fields that ask for more than every backend does: greedy decoding, up to a limit."""
    names = []
    for name, value in user_fields(request).items():
        is_greedy = (name, value) in (("temperature", 0), ("top_p", 1), ("n", 1)) or name == "seed"
        if not is_greedy and name not in TOKEN_LIMITS and value is not None:
            names.append(name)
    return names


def with_users_token_limit(request: Request) -> Request:
    if not isinstance(request, Generate):
        return request
    return replace(request, max_tokens=token_limit(request))


def token_limit(request: Generate) -> int:
    """The user's limit on the reply's length, or else ours."""
    fields = user_fields(request)
    for name in TOKEN_LIMITS:
        limit = fields.get(name)
        if limit is None:
            continue
        if not isinstance(limit, int) or limit < 1:
            raise IclError(f"The request field {name} must be a whole number from 1, not {limit!r}.")
        return limit
    return request.max_tokens
