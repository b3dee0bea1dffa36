"""The keys of an `openai:` spec."""

from typing import Any

from pydantic import Field, Json, NonNegativeInt, PositiveInt, field_validator

from ...backend import Options
from ...fields import NEVER_SENT


class OpenAIOptions(Options):
    base_url: str | None = None
    api_key_env: str = "OPENAI_API_KEY"
    extra_body: Json[dict[str, Any]] | None = None  # fields to add to each request; null drops one
    check_length: bool = True
    concurrency: PositiveInt | None = None
    max_retries: NonNegativeInt = 5
    timeout: float = Field(default=600, gt=0, allow_inf_nan=False)

    @field_validator("extra_body")
    @classmethod
    def _leaves_the_question_alone(cls, fields: dict[str, Any] | None) -> dict[str, Any] | None:
        if fields and fields.keys() & NEVER_SENT:
            raise ValueError(f"it can't set {', '.join(NEVER_SENT)}")
        return fields
