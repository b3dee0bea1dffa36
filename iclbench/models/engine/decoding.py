"""Greedy decoding. Shared prefixes are computed once, and finished rows leave the batch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig

from ..encoding import Tokens
from ..requests import HeadMask
from .attention import Formula, additive, handled_by
from .engine import Engine
from .forest import Forest, Run
from .hooks import Hooks, apply_mask, intercept
from .swap import swapped
from .walk import Walk


@dataclass
class Row:
    prompt: Tokens
    budget: int
    mask: HeadMask | None
    ends: Callable[[list[int]], bool]  # whether these generated tokens are a whole reply
    tokens: list[int] = field(default_factory=list)
    entropies: list[float] = field(default_factory=list)
    ended: bool = False

    @property
    def done(self) -> bool:
        return self.ended or len(self.tokens) >= self.budget


def decode(engine: Engine, rows: Sequence[Row]) -> None:
    """Fill in each row's tokens."""
    switch = engine.anatomy.rope_switch or np.inf
    # Past longrope's threshold all earlier keys change, which only the model's own loop knows how to handle.
    fast = [engine.shares_prefixes and len(row.prompt) + row.budget <= switch for row in rows]
    if any(fast):
        _Decoder(engine, [row for row, can in zip(rows, fast, strict=True) if can]).run()
    rest = sorted((row for row, can in zip(rows, fast, strict=True) if not can), key=lambda row: len(row.prompt))
    for _, same_length in groupby(rest, lambda row: len(row.prompt)):
        _decode_plainly(engine, list(same_length))


def _choose(rows: Sequence[Row], logits: Tensor) -> None:
    logs = logits.float().log_softmax(-1)
    entropies = -(logs.exp() * logs.clamp_(min=-1e4)).sum(-1)
    for row, token, entropy in zip(rows, logits.max(-1).indices.tolist(), entropies.tolist(), strict=True):
        if not row.done:
            row.tokens.append(token)
            row.entropies.append(entropy)
            row.ended = row.ends(row.tokens)


@contextmanager
def _masking(engine: Engine, rows: list[Row]) -> Iterator[None]:
    """Apply each row's mask. `rows` may shrink meanwhile."""

    def masked(layer: int, heads: Tensor) -> Tensor:
        flat = heads.reshape(-1, heads.shape[-1]).clone()
        for mask in masks:
            mine = np.repeat([row.mask == mask for row in rows], len(flat) // len(rows))
            apply_mask(engine.anatomy, mask, layer, flat, np.flatnonzero(mine))
        return flat.view(heads.shape)

    masks = {row.mask for row in rows if row.mask}
    with ExitStack() as stack:
        for layer in {head.layer for mask in masks for head in mask.heads}:
            stack.enter_context(intercept(*engine.anatomy.site("head", layer), partial(masked, layer)))
        yield


class _Decoder:
    """Keys and values sit in place, [row, head, position, width], so a step copies none of them."""

    def __init__(self, engine: Engine, rows: list[Row]) -> None:
        self.engine, self.rows = engine, rows
        self._layer_of = {parts.attention: layer for layer, parts in enumerate(engine.anatomy.layers)}
        self._stores: list[list[Tensor]] = []
        self._capacity = max(len(row.prompt) + row.budget for row in rows)

    def run(self) -> None:
        engine, rows = self.engine, self.rows
        self._prefill()
        with handled_by(engine.anatomy.config, self._attend), _masking(engine, rows):
            while self._drop_finished():
                places = [len(row.prompt) + len(row.tokens) - 1 for row in rows]
                ids, self._places = engine.ends.tensor([[row.tokens[-1] for row in rows]]), engine.ends.tensor(places)
                self._span, self._masks = max(places) + 1, dict[Any, Tensor]()
                self._each = torch.arange(len(rows), device=ids.device)
                _choose(rows, engine.module(input_ids=ids, position_ids=self._places[None], use_cache=False).logits[0])

    def _prefill(self) -> None:
        engine = self.engine
        forest = Forest([Run(row.prompt, row.mask) for row in self.rows], engine.anatomy.shape.layers)
        paths = forest.paths[forest.path_of]
        last = forest.nodes([(index, len(row.prompt) - 1) for index, row in enumerate(self.rows)])
        # Padding repeats a real node: hidden or not, an uninitialised one could hold NaN.
        paths = np.where(np.arange(paths.shape[1]) <= forest.positions[last, None], paths, last[:, None])

        def keep(layer: int, *stores: Tensor) -> None:
            self._stores.append([s.new_zeros(len(paths), s.shape[1], self._capacity, s.shape[2]) for s in stores])
            for own, shared in zip(self._stores[layer], stores, strict=True):
                own[:, :, : paths.shape[1]] = shared[forest.resolve(paths, layer)].transpose(1, 2)

        hidden = Walk(engine.ends, Hooks(engine.anatomy, forest, {}), keep).run()
        _choose(self.rows, engine.logits(hidden[last]))

    def _drop_finished(self) -> bool:
        """Move unfinished rows from the end into the gaps. Returns whether any remain."""
        count = sum(not row.done for row in self.rows)
        gaps = [index for index in range(count) if self.rows[index].done]
        movers = [index for index in range(count, len(self.rows)) if not self.rows[index].done]
        if gaps:
            for store in (store for pair in self._stores for store in pair):
                store[gaps] = store[movers]
            for gap, mover in zip(gaps, movers, strict=True):
                self.rows[gap] = self.rows[mover]
        del self.rows[count:]
        return count > 0

    def _attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, formula: Formula) -> Tensor:
        layer = self._layer_of[module]
        places, window = self._places.to(query.device), self.engine.anatomy.window(layer) or self._span
        for store, new in zip(self._stores[layer], (key, value), strict=True):
            store[self._each.to(query.device), :, places] = new
        if (window, query.device) not in self._masks:
            behind = places[:, None, None, None] - torch.arange(self._span, device=query.device)
            self._masks[window, query.device] = additive((behind >= 0) & (behind < window), query.dtype)
        keys, values = (store[: len(query), :, : self._span] for store in self._stores[layer])
        grouped = query.unflatten(1, (key.shape[1], -1))
        return formula.attend(grouped, keys, values, self._masks[window, query.device]).flatten(1, 2)


def _decode_plainly(engine: Engine, rows: list[Row]) -> None:
    """The model's own loop, on prompts of one length, with the checkpoint's sampling settings out of the way."""

    def note(_ids: Tensor, logits: Tensor) -> Tensor:
        _choose(rows, logits)
        return logits

    def finished(ids: Tensor, *_: Any, **__: Any) -> Tensor:
        return torch.full((len(ids),), all(row.done for row in rows), device=ids.device)

    ids = engine.ends.tensor([row.prompt for row in rows])
    greedy = GenerationConfig(do_sample=False, max_new_tokens=max(row.budget for row in rows), pad_token_id=0)
    with swapped(engine.module, "generation_config", greedy), _masking(engine, rows):
        engine.module.generate(
            ids, attention_mask=torch.ones_like(ids), logits_processor=[note], stopping_criteria=[finished]
        )
