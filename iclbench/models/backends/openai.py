"""Any OpenAI-compatible server, through the official client."""

import math
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cached_property
from itertools import accumulate
from typing import Any

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from ...errors import IclError, first_line, require
from ..backend import Backend, Options, Supports
from ..encoding import shared_length
from ..fields import TOKEN_LIMITS, user_fields
from ..requests import Generate, Generation, Mode, Request, Score
from ..spec import redact

UNKNOWN = -9999.0  # what servers send in place of minus infinity, or of a value they don't have


class OpenAIOptions(Options):
    base_url: str | None = None
    api_key_env: str = "OPENAI_API_KEY"
    concurrency: PositiveInt = 16
    max_retries: NonNegativeInt = 5
    timeout: PositiveFloat = 600


class OpenAI(Backend):
    options_type = OpenAIOptions
    supports = Supports(request_fields=True)

    @cached_property
    def client(self) -> Any:
        options = self.options
        key, url = (
            os.environ.get(options.api_key_env, "").strip(),
            options.base_url or os.environ.get("OPENAI_BASE_URL"),
        )
        if not key and (not url or "api_key_env" in options.model_fields_set):
            raise IclError(
                f"{self.spec} needs a key in ${options.api_key_env}, or the base_url of a server without one."
            )
        if url and not url.startswith(("http://", "https://")):
            raise IclError("base_url must start with http:// or https://, such as http://127.0.0.1:8000/v1.")
        retries = {"max_retries": options.max_retries, "timeout": options.timeout}
        return require("openai", "openai").OpenAI(api_key=key or "none", base_url=url, **retries)

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "server": redact(str(self.client.base_url))}

    def uses_chat(self, mode: Mode) -> bool:
        if mode == "choice" and self.options.chat:
            raise IclError("A chat endpoint can't score answers. Drop chat=true, or use --icl-mode generate.")
        return mode == "generate" and self.options.chat is not False

    def execute(self, requests: Sequence[Request]) -> Iterator[dict[Request, Any]]:
        """After a failure nothing new is sent, but answers already on their way are kept."""
        client, stop = self.client, threading.Event()

        def ask(request: Request) -> dict[Request, Any]:
            try:
                return {} if stop.is_set() else {request: self._ask(client, request)}
            except IclError:
                stop.set()
                raise

        pool, failure = ThreadPoolExecutor(self.options.concurrency), None
        try:
            # In order of their text, so that the server's prefix cache can help.
            for future in as_completed([pool.submit(ask, r) for r in sorted(requests, key=lambda r: r.prompt.text)]):
                if future.exception():
                    failure = failure or future.exception()
                elif future.result():
                    yield future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        if failure:
            raise failure

    def _ask(self, client: Any, request: Any) -> Any:
        import openai

        try:
            return self._score(client, request) if isinstance(request, Score) else self._generate(client, request)
        except (openai.OpenAIError, AttributeError, IndexError, TypeError, ValueError) as error:
            status = getattr(error, "status_code", None)
            remedy = "Answers so far are kept; run the same command again to go on."
            if status in (401, 403):
                remedy = f"Check the key in ${self.options.api_key_env}."
            elif status in (400, 404, 422) or not isinstance(error, openai.OpenAIError):
                remedy = "Check the model's name, and that base_url ends in /v1."
                remedy += " If it can't score, use --icl-mode generate." * isinstance(request, Score)
            # Servers quote credentials back in their errors.
            said, url = str(error), client.base_url
            for secret in {client.api_key, url.password, url.username, *url.params.values()} - {"", "none"}:
                said = said.replace(secret, "…")
            raise IclError(f"{self.spec} failed: {first_line(Exception(redact(said))).rstrip('.')}. {remedy}") from None

    def _generate(self, client: Any, request: Generate) -> Generation:
        options: dict[str, Any] = {"model": self.spec.name, "temperature": 0}
        options |= {"stop": list(request.stop)} if request.stop else {}
        if client.base_url.host == "api.openai.com":  # it refuses fields that it doesn't know
            options["max_completion_tokens" if request.prompt.chat else "max_tokens"] = request.max_tokens
        else:
            options["max_tokens"] = request.max_tokens
            options["extra_body"] = self._extras(request)
        fields = user_fields(request)
        if fields.keys() & TOKEN_LIMITS:
            options = {name: value for name, value in options.items() if name not in TOKEN_LIMITS}
        options["extra_body"] = options.get("extra_body", {}) | fields
        if not request.prompt.chat:
            choice = _complete(client, prompt=request.prompt.text, **options).choices[0]
            text = choice.text
        else:
            messages = [{"role": message.role, "content": message.content} for message in request.prompt.messages]
            choice = client.chat.completions.create(messages=messages, **options).choices[0]
            text = choice.message.content
        stops = [text.index(stop) for stop in request.stop if text and stop in text]  # some servers run past them
        return Generation(text[: min(stops)] if stops else text, choice.finish_reason == "length" and not stops)

    def _extras(self, request: Generate) -> dict[str, Any]:
        """vLLM would otherwise apply the checkpoint's repetition penalty, and its template's choice about thinking."""
        extras: dict[str, Any] = {"repetition_penalty": 1.0} if self._is_vllm else {}
        return extras | ({"chat_template_kwargs": {"enable_thinking": request.thinking}} if request.prompt.chat else {})

    @cached_property
    def _is_vllm(self) -> bool:
        import openai

        try:
            return any(model.owned_by == "vllm" for model in self.client.models.list().data or ())
        except openai.APIStatusError:
            return False

    def _score(self, client: Any, request: Score) -> list[float]:
        context = request.prompt.text
        echoes = [self._echo(client, context + text) for text in request.continuations]
        # As on local models: from the first token that reaches past the prompt, in any of the candidates.
        start = min(sum(end <= len(context) for end in ends) for ends, _ in echoes)
        start = min(start, shared_length([ends for ends, _ in echoes]))
        scored = [values[start:] for _, values in echoes]
        if any(not values or None in values for values in scored):
            raise self._cannot_score()
        return [-math.inf if min(values) <= UNKNOWN else sum(values) for values in scored]

    def _echo(self, client: Any, text: str) -> tuple[list[int], list[Any]]:
        """Where each of the text's tokens ends, and its log-probability."""
        options: dict[str, Any] = {"max_tokens": 1, "temperature": 0, "echo": True, "logprobs": 1}
        reply = _complete(client, model=self.spec.name, prompt=text, **options)
        logprobs, count = reply.choices[0].logprobs, reply.usage and reply.usage.prompt_tokens
        tokens = (getattr(logprobs, "tokens", None) or [])[: count or -1]
        # Some servers answer 200 and ignore `echo`. What comes before the text is a start token.
        opening = len("".join(tokens)) - len(text)
        if not "".join(tokens).endswith(text) or len(logprobs.token_logprobs or ()) < len(tokens):
            raise self._cannot_score()
        return [end - opening for end in accumulate(map(len, tokens))], logprobs.token_logprobs[: len(tokens)]

    def _cannot_score(self) -> IclError:
        return IclError(f"{self.spec} doesn't return the log-probabilities of a prompt. Use --icl-mode generate.")


def _complete(client: Any, extra_body: dict[str, Any] | None = None, **body: Any) -> Any:
    """`client.completions` warns that OpenAI is retiring this endpoint, which other servers keep."""
    from openai.types import Completion

    return client.post("/completions", cast_to=Completion, body=body | (extra_body or {}))


BACKEND = OpenAI
