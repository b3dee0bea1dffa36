"""Replies from a server."""

import re
from typing import Any

from ....errors import IclError
from ...fields import TOKEN_LIMITS, user_fields
from ...requests import Generate, Generation, Message
from .connection import Connection, ServerError
from .replies import complete
from .software import Software

TEMPLATE_VARIABLES = "chat_template_kwargs"
# Tokenizers split at least this finely: a word, or a few characters of a script that has no spaces.
_WORD = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]{1,4}|[^\W_]{1,20}")
MOST_CHARS_PER_TOKEN = 6


class Generator:
    def __init__(self, connection: Connection, software: Software) -> None:
        self.connection, self.software = connection, software
        self._takes_template_variables = software.name in ("vllm", "llamacpp", "sglang")

    def generate(self, request: Generate) -> Generation:
        prompt = request.prompt
        if prompt.chat and prompt.prefill:
            raise IclError(f"{self.connection.spec} can't be given the start of its reply. Use --icl-mode choice.")
        body = self.body(request)
        try:
            completion = complete(self.connection, "/chat/completions" if prompt.chat else "/completions", body)
        except ServerError as error:
            # vLLM refuses them for a Mistral tokenizer, which has no template, and so no switch for thinking.
            if error.is_refusal and "chat_template" in error.said and self._chose_template_variables(request, body):
                self._takes_template_variables = False
                return self.generate(request)
            raise
        if self.connection.options.check_length:
            self._check_read_whole(request, completion.prompt_tokens)

        cut_off = completion.choices[0].finish_reason == "length"
        text = completion.text(prompt.chat)
        if text is None:
            return Generation(None, cut_off)
        for stop in request.stop:
            if stop in text:  # some servers run past it
                text, cut_off = text.partition(stop)[0], False
        return Generation(self.connection.without_secrets(text, prompt.text), cut_off)

    def body(self, request: Generate) -> dict[str, Any]:
        """Our fields, then those of the user's request body, then the spec's. The later ones win."""
        body: dict[str, Any] = {"temperature": 0, self._limit_field(request): request.max_tokens}
        if request.prompt.chat:
            body["messages"] = as_json(request.prompt.messages)
            body |= self._thinking_switch(request.thinking)
        else:
            body["prompt"] = request.prompt.text
        if request.stop:
            body["stop"] = list(request.stop)
        if self.software.name == "vllm":  # it would apply the checkpoint's penalty
            body["repetition_penalty"] = 1.0
        for fields in (user_fields(request), self.connection.options.extra_body or {}):
            if any(fields.get(name) is not None for name in TOKEN_LIMITS):
                body = {name: value for name, value in body.items() if name not in TOKEN_LIMITS}
            body |= fields
        return self.connection.with_extra_body(body)

    def _limit_field(self, request: Generate) -> str:
        """OpenAI's reasoning models take only the newer name, which many other servers ignore."""
        is_openai = self.connection.host == "api.openai.com"
        return "max_completion_tokens" if is_openai and request.prompt.chat else "max_tokens"

    def _thinking_switch(self, thinking: bool) -> dict[str, Any]:
        """There is no standard field for this, and hosted APIs refuse fields that they don't know."""
        if self._takes_template_variables:
            return {TEMPLATE_VARIABLES: {"enable_thinking": thinking}}
        if self.software.name == "ollama" and not thinking:
            return {"reasoning_effort": "none"}
        return {}

    def _chose_template_variables(self, request: Generate, body: dict[str, Any]) -> bool:
        """Whether they were sent on our account, and not the user's."""
        given = user_fields(request) | (self.connection.options.extra_body or {})
        return TEMPLATE_VARIABLES in body and TEMPLATE_VARIABLES not in given

    def _check_read_whole(self, request: Generate, tokens_read: int | None) -> None:
        """Ollama, for one, drops what doesn't fit its context and answers as if nothing were missing."""
        text = " ".join(message.content for message in request.prompt.messages)
        fewest_tokens = min(len(_WORD.findall(text)), len(text) // MOST_CHARS_PER_TOKEN)
        if tokens_read and tokens_read < fewest_tokens:
            raise IclError(
                f"{self.connection.spec} read only {tokens_read:,} tokens of a prompt of {len(text):,} characters, so "
                "it cut the prompt. Raise its context length (Ollama: OLLAMA_CONTEXT_LENGTH), or use fewer shots. "
                "If it only miscounts, set check_length=false in the spec."
            )


def as_json(messages: tuple[Message, ...]) -> list[dict[str, Any]]:
    return [{"role": message.role, "content": message.content} for message in messages]
