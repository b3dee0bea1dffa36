"""The `openai:` backend. It finds out what its server can do, and hands each request to the part that does it."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from ....errors import IclError
from ...backend import Backend, Supports
from ...billing import Bill, estimated_length
from ...fields import TOKEN_LIMITS, token_limit
from ...requests import Generate, Mode, Prompt, Request, Score
from ...spec import Spec
from .connection import Connection, ServerError
from .echo import EchoScorer
from .generation import Generator, as_json
from .llama_cpp import LlamaCppScorer
from .options import OpenAIOptions
from .parallel import answer_all
from .scoring import CannotScore, Scorer
from .software import Software, identify
from .vllm_server import VllmScorer

CONCURRENCY = 16


class OpenAI(Backend):
    options_type = OpenAIOptions
    supports = Supports(chat_scores=True, request_fields=True)  # `can_score` says what this one server can do
    options: OpenAIOptions

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        # Each for chat messages (True) and for raw text (False).
        self._ways: dict[bool, list[Scorer]] = {}
        self._scorers: dict[bool, Scorer | None] = {}  # the way that a probe showed to work

    @cached_property
    def connection(self) -> Connection:
        return Connection(self.spec, self.options)

    @cached_property
    def software(self) -> Software:
        return identify(self.connection)

    @cached_property
    def generator(self) -> Generator:
        return Generator(self.connection, self.software)

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "server": self.connection.shown_url}

    def address(self) -> str:
        """The key is left out, so that a run that used up one key can go on with another."""
        server = [self.connection.url, self.software.name, self.software.weights]
        return json.dumps([self.spec.name, server, self.options.extra_body, self.options.check_length])

    def uses_chat(self, mode: Mode) -> bool:
        return mode == "generate" if self.options.chat is None else self.options.chat

    def can_score(self, chat: bool) -> bool:
        chat = chat or self.uses_chat("choice")
        if self.planning:  # a probe may be billed
            return self.software.name in ("vllm", "llamacpp")
        return self._probed_scorer(chat) is not None

    def check(self, requests: Sequence[Request]) -> None:
        if any(isinstance(request, Score) and not all(request.continuations) for request in requests):
            raise IclError("An empty continuation has no score. Give each one at least one character.")

    def execute(self, requests: Sequence[Request]) -> Iterator[dict[Request, Any]]:
        generator = self.generator
        chat_or_raw = {request.prompt.chat for request in requests if isinstance(request, Score)}
        scorers = {chat: self._scorer(chat) for chat in chat_or_raw}

        def answer(request: Any) -> Any:
            if isinstance(request, Generate):
                return generator.generate(request)
            try:
                return scorers[request.prompt.chat].score(request)
            except ServerError as error:
                if error.is_refusal:
                    raise IclError(f"{error} If it can't score, use --icl-mode generate.") from None
                raise

        # In order of their text, so that the server's prefix cache can help.
        return answer_all(answer, sorted(requests, key=lambda request: request.prompt.text), self._concurrency)

    def as_sent(self, request: Score | Generate) -> str:
        prompt = request.prompt
        if isinstance(request, Generate):
            body = self.generator.body(request)
            for name in body.keys() & (self.options.extra_body or {}):  # any value in a spec may be a credential
                body[name] = "…"
        else:
            body = (
                {"messages": as_json(prompt.messages), "prefill": prompt.prefill}
                if prompt.chat
                else {"prompt": prompt.text}
            )
        return json.dumps({"model": self.spec.name, **body}, indent=2, ensure_ascii=False)

    def bill(self, request: Request) -> Bill:
        if isinstance(request, Score):
            return self._scorer_to_bill.bill(request)
        assert isinstance(request, Generate)
        extra_body = self.options.extra_body or {}
        limits = [extra_body[name] for name in TOKEN_LIMITS if isinstance(extra_body.get(name), int)]
        return Bill(1, estimated_length(request.prompt), max(limits, default=token_limit(request)))

    @cached_property
    def _scorer_to_bill(self) -> Scorer:
        try:
            return self._ways_to_score(chat=False)[0]
        except ServerError:  # a plan may be made before the server is up
            return EchoScorer(self.connection)

    def _ways_to_score(self, chat: bool) -> list[Scorer]:
        """Those that this server may have, best first."""
        if chat in self._ways:
            return self._ways[chat]
        ways: list[Scorer] = []
        if self.software.name == "llamacpp":
            ways.append(LlamaCppScorer(self.connection))
        elif self.software.name == "vllm":
            ways.append(VllmScorer(self.connection))
        if not chat and self.software.name not in ("llamacpp", "ollama"):
            ways.append(EchoScorer(self.connection))
        self._ways[chat] = ways
        return ways

    def _scorer(self, chat: bool) -> Scorer:
        """Where there is only one way, the requests themselves will show whether it works."""
        ways = self._ways_to_score(chat)
        scorer = self._scorers.get(chat) or (ways[0] if len(ways) == 1 else self._probed_scorer(chat))
        if scorer is None:
            what = "answers to chat messages" if chat else "answers"
            raise IclError(f"{self.spec} can't score {what}. Use --icl-mode generate.")
        return scorer

    def _probed_scorer(self, chat: bool) -> Scorer | None:
        if chat not in self._scorers:
            self._scorers[chat] = self._probe(chat)
        return self._scorers[chat]

    def _probe(self, chat: bool) -> Scorer | None:
        """The first way that works. An outage, a rate limit or a bad key is an error, and never "can't score"."""
        has_answered = self.software.listed
        for scorer in self._ways_to_score(chat):
            try:
                scorer.probe(chat)
                return scorer
            except CannotScore:
                has_answered = True
            except ServerError as error:
                if not error.is_refusal:
                    raise
        if not has_answered:  # some servers, such as Gemini's, refuse a bad key as they would a field
            self.generator.generate(Generate(Prompt.of("Say OK.", chat=self.uses_chat("generate")), max_tokens=16))
        return None

    @cached_property
    def _concurrency(self) -> int:
        if self.options.concurrency:
            return self.options.concurrency
        if self.software.name == "llamacpp":
            # A request beyond its slots would evict a prompt that the next request of another trial still needs.
            try:
                return max(1, int(self.connection.get("/props", at_root=True)["total_slots"]))
            except ServerError, KeyError, TypeError:
                return CONCURRENCY
        return CONCURRENCY
