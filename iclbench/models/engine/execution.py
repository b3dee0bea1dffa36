"""Answers requests batch by batch, and hands out results every few seconds' worth of work."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import groupby
from math import inf
from typing import Any

import torch

from ...errors import IclError, first_line
from ..backends.local import LocalBackend
from ..batching import Costs, split
from ..devices import is_out_of_memory
from ..encoding import Tokens
from ..local_fields import Decoding
from ..requests import Capture, Generate, Inspect, PatchSpans, PatchSweep, Request, Score, Train
from .capturing import capture
from .decoding import Reply, decode
from .engine import Engine
from .inspection import inspect
from .patching import patch_each, patch_spans
from .prefixes import PrefixCache
from .scoring import log_probabilities
from .training import train

_LONE_RETRIES = 3  # a single request's memory depends on the budget only in part
_REPLIES_PER_SLOT = 4  # in a batch, so that the slots of finished replies can be filled again

Results = dict[Request, Any]


class Execution:
    """The work on one list of requests. It starts with no kept prefixes."""

    def __init__(self, backend: LocalBackend, engine: Engine, requests: Sequence[Request]) -> None:
        self.backend, self.engine, self.encoder = backend, engine, backend.encoder
        self._pending = dict.fromkeys(requests)
        self._batch: Sequence[Request] = ()
        self._ran_out = False
        if any(request.mask for request in requests):
            engine.lower_layers.next_list()

    def results(self) -> Iterator[Results]:
        """When memory runs out the engine's budget is halved, and stays so."""
        first_budget, lone_failures = self.engine.budget, 0
        while self._pending:
            try:
                yield from self._answer_pending()
            except (MemoryError, RuntimeError) as error:
                if not is_out_of_memory(error):
                    raise
                if len(self._batch) == 1:
                    lone_failures += 1
                if lone_failures > _LONE_RETRIES or self.engine.budget.activation_bytes == 1:
                    self.engine.budget = first_budget
                    raise IclError(
                        f"Too little memory for one prompt on {self.backend.spec} ({first_line(error)}). "
                        "Use fewer shots, dtype=bfloat16 or device_map=auto."
                    ) from None
                self.engine.budget = self.engine.budget.halved()
                self.engine.lower_layers.clear()
                self._ran_out = True

    @torch.no_grad()
    def _answer_pending(self) -> Iterator[Results]:
        requests = list(self._pending)
        # Each mask keeps a prefix of its own, and so does the plain model beneath them.
        masks = {None, *(request.mask for request in requests)}
        kept_tokens = self.engine.budget.cache_tokens // len(masks)
        costs = Costs(
            count_tokens=lru_cache(1024)(self.encoder.count_tokens),
            shares_prefixes=self.engine.walks,
            kept_tokens=inf if self._ran_out else kept_tokens,  # short of memory, batches shrink whatever that repeats
            layers=self.engine.anatomy.shape.layers,
        )
        batches = split(requests, self._batch_tokens, costs=costs)
        for _, of_one_type in groupby(batches, lambda batch: type(batch[0])):
            # Patching computes in another precision, so no type of request takes over another's prefixes.
            prefixes = PrefixCache(kept_tokens) if kept_tokens else None
            for batch in of_one_type:
                self._batch = batch
                for results in self._answer(batch, prefixes):
                    for request in results:
                        del self._pending[request]
                    yield results

    def _batch_tokens(self, request: Request) -> int:
        budget = self.engine.budget
        return _REPLIES_PER_SLOT * budget.cache_tokens if isinstance(request, Generate) else budget.batch_tokens

    def _answer(self, batch: Sequence[Any], prefixes: PrefixCache | None) -> Iterator[Results]:
        engine, encoder = self.engine, self.encoder
        match batch[0]:
            case Score():
                scores = log_probabilities(engine, encoder, batch, prefixes)
                yield {request: values.tolist() for request, values in zip(batch, scores, strict=True)}
            case Generate():
                yield from self._generate(batch, prefixes)
            case Inspect():
                yield dict(zip(batch, inspect(engine, encoder, batch, prefixes), strict=True))
            case Capture():
                yield dict(zip(batch, capture(engine, encoder, batch, prefixes), strict=True))
            case PatchSweep():
                yield {request: patch_each(engine, encoder, request, prefixes) for request in batch}
            case PatchSpans():
                yield dict(zip(batch, patch_spans(engine, encoder, batch), strict=True))
            case Train():
                yield {request: {"gains": train(engine, encoder, request)} for request in batch}

    def _generate(self, batch: Sequence[Generate], prefixes: PrefixCache | None) -> Iterator[Results]:
        request_of: dict[Reply, Generate] = {}
        for request in batch:
            prompt, max_tokens = self.encoder.budget(request)
            is_whole = partial(self._is_whole, prompt, Decoding.of(request).stop)
            request_of[Reply(prompt, max_tokens, request.mask, is_whole)] = request
        for finished in decode(self.engine, list(request_of), prefixes):
            results: Results = {}
            for reply in finished:
                request, entropy = request_of[reply], sum(reply.entropies) / len(reply.entropies)
                results[request] = self.backend.generation(
                    request, reply.prompt, reply.tokens, not reply.ended, entropy
                )
            yield results

    def _is_whole(self, prompt: Tokens, stops: tuple[str, ...], tokens: list[int]) -> bool:
        if tokens[-1] in self.backend.checkpoint.end_tokens:
            return True
        if not stops:
            return False
        # A token holds at least one byte.
        longest = max(len(stop.encode()) for stop in stops)
        tail = self.encoder.continuation(prompt, tokens[-longest - 4 :])
        return any(stop in tail for stop in stops)
