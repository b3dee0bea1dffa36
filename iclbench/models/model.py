"""The model handle. All work passes through `run`, which shares, caches and reports on it."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import IclError, NotApplicable
from .backend import Backend, open_backend
from .cache import Cache
from .requests import (
    Generate,
    Generation,
    Head,
    HeadMask,
    Inspect,
    Intervention,
    Mode,
    PatchSpans,
    Prompt,
    Request,
    Score,
)
from .spec import Spec

MaskLike = Intervention | Iterable[str | Head] | None  # heads that are named are zeroed

HOW_TO_RESUME = "To keep the answers so far, repeat the command with --icl-resume, if the model is still the same."


class Model:
    def __init__(self, backend: Backend, cache: Cache | None = None, run_id: str | None = None) -> None:
        """`run_id` lets a model whose weights can't be identified use the cache, within that one run."""
        self.backend, self.cache, self.run_id = backend, cache, run_id
        self.name = str(backend.spec)
        self.executor: Callable[[Sequence[Request]], Iterable[dict[Request, Any]]] = backend.execute
        self.on_progress: Callable[[int, int], None] = lambda done, total: None
        self.counts: Counter[str] = Counter()  # requests computed, shared within this process, and read from the cache
        self._version: object = None
        self._results: dict[Request, Any] = {}
        self._from_cache: set[Request] = set()
        self._reused: set[int] = set()  # hashes, so that `forget` can free the requests themselves

    def __repr__(self) -> str:
        return f"Model({self.name!r})"

    @property
    def reused(self) -> int:
        """How many distinct requests were answered from the cache. `counts` counts one each time it is asked for."""
        return len(self._reused)

    def run(self, requests: Iterable[Request]) -> list[Any]:
        """Results in order. Nothing is computed twice, and weights load only if something is missing."""
        requests = list(requests)
        self._forget_if_changed()
        distinct = list(dict.fromkeys(requests))
        missing = self._missing(distinct)
        for request in missing:
            self.backend.refuse_unsupported(request)
        scope = self._cache_scope() if missing and self._version is None else None
        if self.cache and scope:
            stored = self.cache.get(scope, missing)
            self._keep(stored)
            self._from_cache.update(stored)
            self._reused.update(map(hash, stored))
            missing = self._missing(missing)
        cached = len(self._from_cache.intersection(distinct))
        self.counts.update(cached=cached, shared=len(distinct) - cached - len(missing))
        if missing:
            self.backend.check(missing)
            try:
                self._compute(missing, scope)
            except IclError as error:
                if scope and not isinstance(error, NotApplicable) and not self.backend.fingerprint():
                    error.args = (f"{error} {HOW_TO_RESUME}",)
                raise
        return [self._results[request] for request in requests]

    def run_unkept(self, requests: Sequence[Request]) -> list[Any]:
        """For large results, which are the caller's alone: they stay neither in memory nor in the cache."""
        self._forget_if_changed()
        for request in requests:
            self.backend.refuse_unsupported(request)
        results: dict[Request, Any] = {}
        if requests:
            self.backend.check(requests)
            for batch in self.executor(list(dict.fromkeys(requests))):
                results.update(batch)
        self.counts["computed"] += len(results)
        return [results[request] for request in requests]

    def score(self, pairs: Iterable[tuple[str, str]], mask: MaskLike = ()) -> list[float]:
        """The log-probability of each (context, continuation), as raw text, under a mask or a steering vector."""
        intervention = as_intervention(mask)
        requests = [Score(Prompt.of(context), (continuation,), intervention) for context, continuation in pairs]
        return [scores[0] for scores in self.run(requests)]

    def generate(
        self,
        prompts: Iterable[str],
        max_tokens: int = 256,
        *,
        stop: Iterable[str] = (),
        chat: bool = False,
        thinking: bool = False,
        mask: MaskLike = (),
    ) -> list[Generation]:
        """Greedy continuations of raw text, or replies under the chat template."""
        if isinstance(prompts, str):
            raise IclError("generate takes a list of prompts: write [prompt].")
        if max_tokens < 1:
            raise IclError(f"max_tokens must be at least 1, not {max_tokens}.")
        intervention = as_intervention(mask)
        stops = (stop,) if isinstance(stop, str) else tuple(stop)
        return self.run(
            Generate(Prompt.of(text, chat=chat), max_tokens, stops, thinking, intervention) for text in prompts
        )

    def uses_chat(self, mode: Mode) -> bool:
        return self.backend.uses_chat(mode)

    def forget(self) -> None:
        """Drop the results held in memory."""
        self._results.clear()
        self._from_cache.clear()
        self.backend.forget()

    def release(self) -> None:
        """Free the weights and the results held in memory."""
        self.forget()
        self.backend.release()

    def _forget_if_changed(self) -> None:
        if (version := self.backend.version()) != self._version:
            self._version = version
            self.forget()

    def _missing(self, requests: Sequence[Request]) -> list[Request]:
        return [request for request in requests if request not in self._results]

    def _compute(self, requests: Sequence[Request], scope: str | None) -> None:
        done = 0
        self.on_progress(done, len(requests))
        for batch in self.executor(requests):
            results = {request: _storable(result) for request, result in batch.items()}
            if self.cache and scope:
                self.cache.put(scope, results)
            self._keep(results)
            self.counts["computed"] += len(results)
            done += len(results)
            self.on_progress(done, len(requests))

    def _keep(self, results: dict[Request, Any]) -> None:
        self._results.update(results)
        for request, result in results.items():
            if isinstance(request, Inspect) and request.continuations:
                for score, values in zip(request.scores, result["scores"].tolist(), strict=True):
                    self._results.setdefault(score, values)
            if isinstance(request, PatchSpans):
                self._results.setdefault(replace(request, spans=()), {**result, "patched": result["patched"][:0]})

    def _cache_scope(self) -> str | None:
        """What cached results must share with this model to be used. None if nothing can be."""
        if not self.cache:
            return None
        if fingerprint := self.backend.fingerprint():
            return fingerprint
        if not self.run_id:
            return None
        address = hashlib.sha256(self.backend.address().encode()).hexdigest()
        return f"run {self.run_id} at {address}"


def _storable(result: Any) -> Any:
    """A reply cut in the middle of an emoji holds half a surrogate pair, which can't be written as UTF-8."""
    if isinstance(result, Generation) and result.text:
        return replace(result, text=result.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    return result


def as_intervention(mask: MaskLike) -> Intervention | None:
    if mask is None or isinstance(mask, Intervention):
        return mask
    zeroed = HeadMask.of([mask] if isinstance(mask, str) else mask)
    return zeroed if zeroed.heads else None


def load_model(spec: Any, cache: str | Path | None = None, *, tokenizer: Any = None) -> Model:
    """A handle on `[backend:]name[,key=value…]`. Weights load on first use; `cache` is a folder to keep results in.

    In place of a spec, give a transformers model and its `tokenizer`. That model is left as it was, and each call sees
    its weights and forward hooks as they are then.
    """
    if isinstance(spec, str | Path):
        if tokenizer is not None:
            raise IclError("A spec brings its own tokenizer. Give `tokenizer` only with a model that is in memory.")
        return Model(open_backend(Spec.parse(str(spec))), Cache(Path(cache)) if cache else None)
    if cache:
        raise IclError("The results of a model in memory aren't cached on disk. Leave out `cache`.")
    from .backends.in_memory import InMemory

    return Model(InMemory(spec, tokenizer))
