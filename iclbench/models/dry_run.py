"""Stands in for a backend while planning: counts tokens, and answers with random numbers of the right shape."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from typing import Any

import numpy as np

from ..errors import NotApplicable
from .backend import Backend
from .batching import CHARS_PER_TOKEN
from .billing import estimated_tokens
from .common_prefix import shared_length
from .encoding import Tokens
from .fields import token_limit
from .requests import (
    Capture,
    Generate,
    Generation,
    Inspect,
    Intervention,
    PatchSpans,
    PatchSweep,
    Request,
    Score,
    Train,
)

BILLED = ("billed requests", "billed prompt tokens", "billed generated tokens, at most")
_ANY_WIDTH = 2  # of an activation: nothing that is counted depends on it


class DryRun:
    def __init__(self, backend: Backend, tally: Counter[str]) -> None:
        """From here on the backend sends nothing that could be billed, so make this before asking it anything."""
        self.backend, self.tally = backend, tally
        self._random = np.random.default_rng(0)
        self._reply_numbers = count()
        backend.planning = True

    def __call__(self, requests: Sequence[Request]) -> Iterator[dict[Request, Any]]:
        self.tally["requests"] += len(requests)
        self._count_prompt_tokens(requests)
        for request in requests:
            if bill := self.backend.bill(request):
                self.tally.update(dict(zip(BILLED, bill, strict=True)))
        yield {request: self._answer(request) for request in requests}

    def _count_prompt_tokens(self, requests: Sequence[Request]) -> None:
        texts_by_mask: dict[Intervention | None, list[str]] = defaultdict(list)
        for request in requests:
            texts_by_mask[request.mask] += _texts(request)
        # Most masks get the same prompts, which are then tokenized once.
        masks_by_texts = Counter(tuple(texts) for texts in texts_by_mask.values())
        for texts, masks in masks_by_texts.items():
            rows = sorted(self._tokenize(texts))
            total = sum(len(row) for row in rows)
            shared = sum(shared_length(neighbours) for neighbours in pairwise(rows))
            self.tally["prompt tokens"] += masks * total
            self.tally["after sharing"] += masks * (total - shared)

    def _tokenize(self, texts: Sequence[str]) -> list[Tokens]:
        try:
            return self.backend.encoder.encode(texts)
        except NotApplicable:  # a server's tokenizer is unknown
            return [estimated_tokens(text) for text in texts]

    def _answer(self, request: Request) -> Any:
        match request:
            case Score():
                return (-self._random.random(len(request.continuations))).tolist()
            case Generate():
                return self._reply(request)
            case Inspect():
                return self._internals(request)
            case Capture():
                return self._activations(request)
            case PatchSweep():
                return self._patching_grids(request)
            case PatchSpans():
                return self._patched_spans(request)
            case Train():
                shape = self.backend.shape()
                return {"gains": self._random.random((shape.layers, shape.heads_per_layer))}

    def _reply(self, request: Generate) -> Generation:
        """As long as a reply may be, and unlike any other, so that a judge's work is counted in full."""
        limit = token_limit(request)
        self.tally["generated, at most"] += limit
        text = f"{next(self._reply_numbers)} <answer>0</answer>".rjust(int(limit * CHARS_PER_TOKEN), "x")
        return Generation(text, cut_off=False, entropy=self._random.random())

    def _internals(self, request: Inspect) -> dict[str, np.ndarray]:
        shape = self.backend.shape()
        layers, heads = shape.layers, shape.heads_per_layer
        prompts = 1 + len(request.variants)
        sizes = {
            "residual": (prompts, layers, _ANY_WIDTH),
            "lens": (prompts, layers, 2),
            "attribution": (prompts, layers, heads),
            "allocation": (len(request.spans), layers, heads),
            "sensitivity": (len(request.variants), layers, heads),
            "means": (layers, heads, _ANY_WIDTH),
            "scores": (prompts, len(request.continuations)),
        }
        return {part: self._random.random(sizes[part]) for part in (*request.parts, "scores")}

    def _activations(self, request: Capture) -> dict[str, np.ndarray]:
        shape, length = self.backend.shape(), len(self.backend.encoder.prompt(request.prompt))
        tokens = 1 if request.last_only else length
        sizes = {
            "residual": (shape.layers, tokens, _ANY_WIDTH),
            "heads": (shape.layers, tokens, shape.heads_per_layer, _ANY_WIDTH),
            "attention": (shape.layers, shape.heads_per_layer, tokens, length),
        }
        return {part: self._random.random(sizes[part]) for part in request.parts}

    def _patching_grids(self, request: PatchSweep) -> dict[str, np.ndarray]:
        shape = self.backend.shape()
        source, target, _ = self.backend.encoder.aligned(request)
        positions = 1 if request.last_only else len(target)
        grids = {}
        for component in request.components:
            heads = (shape.heads_per_layer,) if component == "head" else ()
            grids[component] = self._random.random((shape.layers, positions, *heads))
        patched_runs = sum(grid.size for grid in grids.values())
        changed_positions = 1 if request.last_only else len(target) - shared_length([source, target])
        self.tally["prompt tokens"] += patched_runs * len(target)
        # A patched run starts at its token, and on average halfway up the layers.
        self.tally["after sharing"] += patched_runs // positions * changed_positions**2 // 4
        return {"source": np.array(2.0), "target": self._random.random(()), **grids}

    def _patched_spans(self, request: PatchSpans) -> dict[str, np.ndarray]:
        layers = self.backend.shape().layers
        source, target, _ = self.backend.encoder.paired(request.source, request.target, request.answers)
        for span in request.spans:
            changed_positions = 1 if span.token == "last token" else len(target) - shared_length([source, target])
            self.tally["prompt tokens"] += len(target)
            self.tally["after sharing"] += round(changed_positions * (1 - span.layers.start / layers))
        patched = self._random.random(len(request.spans))
        return {"source": np.array(2.0), "target": self._random.random(()), "patched": patched}


def _texts(request: Request) -> list[str]:
    match request:
        case Score():
            return [request.prompt.text + text for text in request.continuations]
        case Inspect():
            return [prompt.text for prompt in (request.prompt, *request.variants)]
        case PatchSweep():
            return [request.prompt.text, request.source.text]
        case PatchSpans():
            return [request.target.text, request.source.text]
        case Train():
            texts = []
            for step in request.steps:
                for score in step:
                    texts += _texts(score)
            return texts
    return [request.prompt.text]
