"""Attention over a forest of tokens, plugged into the model through transformers' attention interface."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from .swap import swapped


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
        if query.is_cpu:  # plain float32 products beat the fused kernel at these sizes
            return (self.weights(query.float(), key.float(), mask) @ value.float()).to(value.dtype)
        if self.softcap or self.sinks is not None:
            return self.weights(query, key, mask).to(value.dtype) @ value
        return scaled_dot_product_attention(query, key, value, attn_mask=mask, scale=self.scale)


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
        with swapped(config, "_attn_implementation", "iclbench"):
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
        count = -(-self.rows // min(max(24, depth // 4), 256))
        self.size = -(-self.rows // count)
        self._padded = torch.arange(count * self.size, device=ancestors.device).clamp_(max=self.rows - 1)
        ancestors = ancestors[self._padded].view(count, -1)
        used = ancestors.new_zeros(count, nodes, dtype=torch.bool).scatter_(1, ancestors, True)
        columns = used.cumsum(1).gather(1, ancestors) - 1
        width = -(-(int(columns.max()) + 1) // 8) * 8  # GPU kernels want aligned masks
        self._keys = ancestors[:, :1].repeat(1, width).scatter_(1, columns, ancestors)
        self._visible = used.new_zeros(count, self.size, width).scatter_(2, columns.view(count, self.size, -1), True)

    def attend(self, query: Tensor, keys: Tensor, values: Tensor, formula: Formula) -> Tensor:
        """`keys` and `values` hold every node of the forest: [nodes, key/value heads, width]."""
        count, shared = len(self._keys), keys.shape[1]
        group = query.shape[1] // shared
        index = self._keys.to(query.device).flatten()
        key, value = (t.index_select(0, index).unflatten(0, (count, -1)).transpose(1, 2) for t in (keys, values))
        if count * self.size > self.rows:
            query = query.index_select(0, self._padded.to(query.device))
        query = query.unflatten(0, (count, self.size)).unflatten(2, (shared, group)).permute(0, 2, 3, 1, 4)
        mask = additive(self._visible.to(query.device), query.dtype).repeat(1, group, 1)[:, None]
        output = formula.attend(query.flatten(2, 3), key, value, mask).unflatten(2, (group, self.size))
        return output.permute(0, 3, 1, 2, 4).reshape(count * self.size, shared * group, -1)[: self.rows]
