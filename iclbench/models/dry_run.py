"""Stands in for a backend while planning: counts tokens, and answers with random numbers of the right shape."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import NotApplicable
from .backend import Backend
from .batching import CHARS_PER_TOKEN
from .encoding import shared_length
from .requests import Generate, Generation, Inspect, Request, Score, Sweep, Train


class DryRun:
    def __init__(self, backend: Backend, tally: Counter[str]) -> None:
        self.backend, self.tally, self._random = backend, tally, np.random.default_rng(0)

    def __call__(self, requests: Sequence[Request]) -> Iterator[dict[Request, Any]]:
        by_mask: dict[Any, list[str]] = defaultdict(list)
        for request in requests:
            by_mask[request.mask] += _texts(request)
        for texts, masks in Counter(map(tuple, by_mask.values())).items():  # most masks get the same prompts
            rows = sorted(self._tokens(list(texts)))
            shared = sum(shared_length(pair) for pair in pairwise(rows))
            self.tally["prompt tokens"] += masks * sum(map(len, rows))
            self.tally["after sharing"] += masks * (sum(map(len, rows)) - shared)
        self.tally["requests"] += len(requests)
        yield {request: self._answer(request) for request in requests}

    def _tokens(self, texts: list[str]) -> list[tuple[Any, ...]]:
        try:
            return list(self.backend.encoder.encode(texts))
        except NotApplicable:  # a server's tokenizer is unknown
            return [
                tuple(text[int(n * CHARS_PER_TOKEN)] for n in range(int(len(text) / CHARS_PER_TOKEN))) for text in texts
            ]

    def _answer(self, request: Request) -> Any:
        draw = self._random.random
        if isinstance(request, Score):
            return (-draw(len(request.continuations))).tolist()
        if isinstance(request, Generate):
            self.tally["generated, at most"] += request.max_tokens
            return Generation("<answer>0</answer>", False, draw())
        shape = self.backend.shape()
        heads = (shape.layers, shape.heads_per_layer)
        if isinstance(request, Train):
            return {"gains": draw(heads)}
        if isinstance(request, Sweep):
            source, target, _ = self.backend.encoder.aligned(request)
            width = 1 if request.last_only else len(target)
            grids = {name: draw((shape.layers, width, *heads[1:][: name == "head"])) for name in request.components}
            # A patched run starts at its token, and on average halfway up the layers.
            changed = 1 if request.last_only else len(target) - shared_length([source, target])
            cells = sum(grid.size for grid in grids.values())
            self.tally.update({"prompt tokens": cells * len(target), "after sharing": cells // width * changed**2 // 4})
            return {"source": np.array(2.0), "target": draw(()), **grids}
        count = 1 + len(request.variants)
        sizes = {
            "residual": (count, shape.layers, 2),
            "lens": (count, shape.layers, 2),
            "attribution": (count, *heads),
            "allocation": (len(request.spans), *heads),
            "sensitivity": (count - 1, *heads),
            "means": (*heads, 2),
            "scores": (count, len(request.continuations)),
        }
        return {part: draw(sizes[part]) for part in (*request.parts, "scores")}


def _texts(request: Request) -> list[str]:
    match request:
        case Score():
            return [request.prompt.text + text for text in request.continuations]
        case Inspect():
            return [prompt.text for prompt in (request.prompt, *request.variants)]
        case Sweep():
            return [request.prompt.text, request.source.text]
        case Train():
            return [text for step in request.steps for score in step for text in _texts(score)]
    return [request.prompt.text]
