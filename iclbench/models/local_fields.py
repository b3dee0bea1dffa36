"""What the fields of a user's request body mean for a model that runs here, where decoding is greedy."""

import json
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..errors import IclError
from .fields import TOKEN_LIMITS, token_limit, user_fields
from .requests import Generate

# No value of these changes a greedy reply.
_HARMLESS = {
    *("user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key"),
    *("logprobs", "top_logprobs", "parallel_tool_calls"),
    *("seed", "top_p", "top_k", "min_p"),
}
# These change nothing at this value.
_NEUTRAL = {
    "temperature": 0,
    "n": 1,
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "repetition_penalty": 1,
    "logit_bias": {},
    "tools": [],
    "tool_choice": "none",
    "response_format": {"type": "text"},
}

Stop = Annotated[str, Field(min_length=1)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="allow", strict=True)

    stop: Stop | list[Stop] | None = None
    chat_template_kwargs: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class Decoding:
    """A `Generate` request's settings, with its fields applied."""

    max_tokens: int
    stop: tuple[str, ...]
    thinking: bool
    template_variables: dict[str, Any]

    @classmethod
    def of(cls, request: Generate) -> Decoding:
        body = _read(user_fields(request))
        stop = [body.stop] if isinstance(body.stop, str) else body.stop or []
        variables = body.chat_template_kwargs or {}
        return cls(
            max_tokens=token_limit(request),
            stop=(*request.stop, *stop),
            thinking=bool(variables.get("enable_thinking", request.thinking)),
            template_variables=variables,
        )


def _read(fields: dict[str, Any]) -> _Body:
    try:
        body = _Body.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        raise IclError(f"Bad value for the request's {problem['loc'][0]}. {problem['msg']}.") from None
    for name, value in (body.model_extra or {}).items():
        if value is None or name in _HARMLESS or name in TOKEN_LIMITS or value == _NEUTRAL.get(name):
            continue
        remedy = f"Set it to {json.dumps(_NEUTRAL[name])}, use" if name in ("temperature", "n") else "Use"
        raise IclError(
            f"A local model can't honour the request's {name!r}, which would change its replies. "
            f"{remedy} --icl-mode=choice, or test a server with --icl-model=openai:NAME,base_url=URL."
        )
    return body
