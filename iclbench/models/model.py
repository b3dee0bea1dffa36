"""The model handle. All work passes through `run`, which shares, caches and reports on it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from ..errors import IclError
from .backend import Backend
from .cache import Cache
from .requests import Generate, Generation, Head, HeadMask, Inspect, Mode, Prompt, Request, Score
from .spec import Spec


class Model:
    def __init__(self, backend: Backend, cache: Cache | None = None, run_id: str | None = None) -> None:
        """`run_id` lets a model whose weights can't be identified use the cache, within that one run."""
        self.backend, self.cache, self.run_id = backend, cache, run_id
        self.name = str(backend.spec)
        self.executor: Callable[[Sequence[Request]], Iterable[dict[Request, Any]]] = backend.execute
        self.on_progress: Callable[[int, int], None] = lambda done, total: None
        self.counts: Counter[str] = Counter()  # requests computed, shared within this process, and read from the cache
        self._results: dict[Request, Any] = {}
        self._from_cache: set[Request] = set()
        self._reused: set[int] = set()  # hashes, so that `forget` can free the requests themselves

    def __repr__(self) -> str:
        return f"Model({self.name!r})"

    @property
    def reused(self) -> int:
        """How many distinct requests were answered from the cache."""
        return len(self._reused)

    def run(self, requests: Iterable[Request]) -> list[Any]:
        """Results in order. Nothing is computed twice, and weights load only if something is missing."""
        requests = list(requests)
        wanted = set(requests)
        missing = [request for request in dict.fromkeys(requests) if request not in self._results]
        for request in missing:
            self.backend.refuse_unsupported(request)
        scope = self._cache_scope() if missing else None
        if self.cache and scope:
            found = self.cache.get(scope, missing)
            self._keep(found)
            self._from_cache.update(found)
            self._reused.update(map(hash, found))
            missing = [request for request in missing if request not in found]
        cached = len(wanted & self._from_cache)
        self.counts.update(cached=cached, shared=len(wanted) - cached - len(missing))
        if missing:
            self.backend.check(missing)
            done = 0
            self.on_progress(done, len(missing))
            for results in self.executor(missing):
                if self.cache and scope:
                    self.cache.put(scope, results)
                self._keep(results)
                self.counts["computed"] += len(results)
                done += len(results)
                self.on_progress(done, len(missing))
        return [self._results[request] for request in requests]

    def score(self, pairs: Iterable[tuple[str, str]], mask: Iterable[str | Head] = ()) -> list[float]:
        """The log-probability of each (context, continuation), as raw text, with the heads in `mask` zeroed."""
        heads = _mask(mask)
        return [scores[0] for scores in self.run(Score(Prompt.of(context), (text,), heads) for context, text in pairs)]

    def generate(
        self,
        prompts: Iterable[str],
        max_tokens: int = 256,
        *,
        stop: Iterable[str] = (),
        chat: bool = False,
        thinking: bool = False,
        mask: Iterable[str | Head] = (),
    ) -> list[Generation]:
        """Greedy continuations of raw text, or replies under the chat template."""
        if isinstance(prompts, str):
            raise IclError("generate takes a list of prompts: write [prompt].")
        if max_tokens < 1:
            raise IclError(f"max_tokens must be at least 1, not {max_tokens}.")
        heads, stops = _mask(mask), (stop,) if isinstance(stop, str) else tuple(stop)
        return self.run(Generate(Prompt.of(text, chat=chat), max_tokens, stops, thinking, heads) for text in prompts)

    def uses_chat(self, mode: Mode) -> bool:
        return self.backend.uses_chat(mode)

    def forget(self) -> None:
        """Drop the results held in memory."""
        self._results.clear()
        self._from_cache.clear()

    def release(self) -> None:
        """Free the weights and the results held in memory."""
        self.forget()
        self.backend.release()

    def _keep(self, results: dict[Request, Any]) -> None:
        self._results.update(results)
        for request, result in results.items():
            if isinstance(request, Inspect) and request.continuations:
                for score, values in zip(request.scores, result["scores"].tolist(), strict=True):
                    self._results.setdefault(score, values)

    def _cache_scope(self) -> str | None:
        if not self.cache:
            return None
        return self.backend.fingerprint() or (self.run_id and f"{self.run_id} {self.name}")


def _mask(heads: Iterable[str | Head]) -> HeadMask | None:
    mask = HeadMask.of([heads] if isinstance(heads, str) else heads)
    return mask if mask.heads else None


def load_model(spec: str, cache: str | Path | None = None) -> Model:
    """A handle on `[backend:]name[,key=value…]`. Weights load on first use; `cache` is a folder to keep results in."""
    return Model(Spec.parse(spec).open(), Cache(Path(cache)) if cache else None)
