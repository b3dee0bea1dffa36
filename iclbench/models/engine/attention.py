"""Attention over a forest of tokens, plugged into the model through transformers' attention interface."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from math import ceil
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from .override import overridden

# cuDNN's kernel may build a new plan for each new shape, and ours change with every call.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# On a CPU the fused kernel wins once a tile's scores outgrow the cache, as they do behind a long prompt.
_FUSED_KEYS, _FUSED_QUERIES = 256, 32


@dataclass(frozen=True, slots=True)
class Formula:
    """How an architecture turns scores into weights."""

    scale: float
    softcap: float | None
    sinks: Tensor | None

    def weights(self, query: Tensor, key: Tensor, mask: Tensor) -> Tensor:
        """Shapes as in `attend`. Rows sum to less than 1 where sinks take a share."""
        scores = (query * self.scale @ key.mT).float()
        if self.softcap:
            scores = torch.tanh(scores / self.softcap) * self.softcap
        scores += mask
        if self.sinks is None:
            return scores.softmax(-1)
        sinks = self.sinks.view(key.shape[1], -1)
        sinks = sinks.repeat_interleave(query.shape[2] // sinks.shape[1], 1)[None, :, :, None]
        return torch.cat([scores, sinks.expand(len(scores), -1, -1, 1)], -1).softmax(-1)[..., :-1]

    def attend(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
        """The heads that share a key/value head are stacked as extra queries, so keys and values are never repeated.

        query: [batch, key/value heads, group × queries, width]; mask: additive.
        """
        dtype = value.dtype
        if query.is_cpu:
            query, key, value, mask = query.float(), key.float(), value.float(), mask.float()
        few_scores = key.shape[2] < _FUSED_KEYS or query.shape[2] < _FUSED_QUERIES
        if self.softcap or self.sinks is not None or (query.is_cpu and few_scores):
            return (self.weights(query, key, mask).to(value.dtype) @ value).to(dtype)
        with sdpa_kernel(_KERNELS):
            return scaled_dot_product_attention(query, key, value, attn_mask=mask, scale=self.scale).to(dtype)


Handler = Callable[[Any, Tensor, Tensor, Tensor, Formula], Tensor]
"""From the attention module and [tokens, heads, width] queries, keys and values, to the heads' outputs."""

_handler: ContextVar[Handler] = ContextVar("handler")


def _attention(module: Any, query: Tensor, key: Tensor, value: Tensor, *_: Any, **options: Any) -> tuple[Tensor, None]:
    formula = Formula(options.get("scaling") or query.shape[-1] ** -0.5, options.get("softcap"), options.get("s_aux"))
    query, key, value = (tensor[0].transpose(0, 1) for tensor in (query, key, value))
    return _handler.get()(module, query, key, value, formula)[None], None


AttentionInterface.register("iclbench", _attention)


@contextmanager
def handled_by(config: Any, handler: Handler) -> Iterator[None]:
    token = _handler.set(handler)
    try:
        with overridden(config, "_attn_implementation", "iclbench"):
            yield
    finally:
        _handler.reset(token)


def additive(visible: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)


class Tiles:
    """Neighbouring nodes have nearly the same ancestors, so a small tile of them attends to just their union.

    The cost per token thus follows the length of its own sequence, however large the forest is.
    """

    def __init__(self, ancestors: Tensor, nodes: int) -> None:
        """`ancestors` is [rows, depth], with a row's own node wherever it has no visible ancestor."""
        self.rows, depth = ancestors.shape
        # A larger tile gathers the common ancestors less often, and computes more scores that are then hidden.
        self.count = ceil(self.rows / min(max(24, depth // 4), 256))
        self.size = ceil(self.rows / self.count)
        self._padded_rows = torch.arange(self.count * self.size, device=ancestors.device).clamp_(max=self.rows - 1)
        by_tile = ancestors[self._padded_rows].view(self.count, -1)
        # Each node that a tile uses gets a column in it.
        used = by_tile.new_zeros(self.count, nodes, dtype=torch.bool).scatter_(1, by_tile, True)
        columns = used.cumsum(1).gather(1, by_tile) - 1
        width = 8 * ceil((int(columns.max()) + 1) / 8)  # GPU kernels want aligned masks
        self._nodes = by_tile[:, :1].repeat(1, width).scatter_(1, columns, by_tile)  # [tile, column]
        self._visible = used.new_zeros(self.count, self.size, width)  # [tile, row, column]
        self._visible.scatter_(2, columns.view(self.count, self.size, -1), True)

    def attend(self, query: Tensor, keys: Tensor, values: Tensor, formula: Formula) -> Tensor:
        """`keys` and `values` hold every node of the forest: [nodes, key/value heads, width]."""
        heads, key_heads = query.shape[1], keys.shape[1]
        group = heads // key_heads
        nodes = self._nodes.to(query.device).flatten()
        key = keys.index_select(0, nodes).unflatten(0, (self.count, -1)).transpose(1, 2)
        value = values.index_select(0, nodes).unflatten(0, (self.count, -1)).transpose(1, 2)
        if self.count * self.size > self.rows:
            query = query.index_select(0, self._padded_rows.to(query.device))
        # To [tile, key/value head, head of its group, row, width], and back afterwards.
        query = query.unflatten(0, (self.count, self.size)).unflatten(2, (key_heads, group)).permute(0, 2, 3, 1, 4)
        mask = additive(self._visible.to(query.device), query.dtype).repeat(1, group, 1)[:, None]
        output = formula.attend(query.flatten(2, 3), key, value, mask).unflatten(2, (group, self.size))
        return output.permute(0, 3, 1, 2, 4).reshape(self.count * self.size, heads, -1)[: self.rows]
