"""Runs a forest through the model layer by layer. Only one layer's keys and values exist at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .attention import Formula, Tiles, additive, handled_by
from .budget import Budget
from .embedding import BlockArguments, Embedding
from .hooks import Hooks
from .lower_layers import MaskInputs
from .prefixes import Handover

_WEIGHT_ROWS = 32  # tokens whose attention weights are worked out together

KeyValueReader = Callable[[int, Tensor, Tensor], None]
"""Receives a layer's number, and its keys and values as [node, head, width]."""


@dataclass
class _Chunk:
    """Nodes that go through a block together, and what needn't be worked out for them in each layer again."""

    nodes: np.ndarray
    index: Tensor  # the nodes, on the device
    keys_only: bool  # nothing needs the block's output for them, only their keys and values
    tiles: dict[int | None, Tiles] = field(default_factory=dict)  # by sliding window
    arguments: dict[int, Tensor] = field(default_factory=dict)  # its rows of a block's argument, by that one's id


@dataclass(frozen=True)
class _Step:
    """One call of one block."""

    layer: int
    chunk: _Chunk
    opens_layer: bool


class _KeysStored(Exception):
    """Ends the call of a block once it has given its keys and values."""


class Walk:
    def __init__(
        self,
        embedding: Embedding,
        hooks: Hooks,
        budget: Budget,
        handover: Handover | None = None,
        reader: KeyValueReader | None = None,
        mask_inputs: MaskInputs | None = None,
    ) -> None:
        self.embedding, self.hooks, self.budget = embedding, hooks, budget
        self.anatomy, self.forest = embedding.anatomy, hooks.forest
        self._handover, self._reader, self._mask_inputs = handover, reader, mask_inputs
        self._paths = embedding.tensor(self.forest.paths)
        self._made_by = embedding.tensor(self.forest.made_by)
        self._positions = embedding.tensor(self.forest.positions)
        self._keys = self._values = torch.empty(0)  # of the current layer: [node, head, width]

    def run(self, nodes: np.ndarray) -> Tensor:
        """The last block's output for these nodes."""
        forest = self.forest
        regroup_at = {0, forest.layers - 1, *np.unique(forest.start).tolist(), *np.unique(forest.stop).tolist()}
        with handled_by(self.anatomy.config, self._attend):
            hidden, arguments = self.embedding.embed(forest.tokens, forest.positions)
            with self.hooks.attached():
                for layer in range(forest.layers):
                    if layer in regroup_at:
                        self._start_nodes(layer, hidden)
                        chunks = self._regroup(layer, nodes)
                    for chunk in chunks:
                        self._run_step(_Step(layer, chunk, chunk is chunks[0]), hidden, arguments[layer])
                    if self._handover:
                        self._handover.save(layer, self._keys, self._values)
                    if self._reader:
                        self._reader(layer, self._keys, self._values)
        self._start_nodes(forest.layers, hidden)
        return hidden[nodes]

    def _start_nodes(self, layer: int, hidden: Tensor) -> None:
        """Nodes that start here take over from their bases."""
        starting = np.flatnonzero(self.forest.start == layer)
        if layer > 0 and len(starting):
            if self._mask_inputs:
                self._mask_inputs.exchange(layer, starting, hidden)
            hidden[torch.from_numpy(starting)] = hidden[torch.from_numpy(self.forest.base[starting])]

    def _regroup(self, layer: int, output_nodes: np.ndarray) -> list[_Chunk]:
        forest = self.forest
        self._resolved = self.embedding.tensor(forest.resolve(np.arange(forest.size), layer))
        active = forest.active(layer)
        if layer < forest.layers - 1:
            return self._chunks(active, keys_only=False)
        # No layer follows, so a node that nobody reads matters only to those that attend to it.
        read_nodes = np.concatenate([output_nodes, *self.hooks.visited_nodes(layer)])
        is_read = np.isin(active, forest.resolve(read_nodes, layer))
        return self._chunks(active[~is_read], keys_only=True) + self._chunks(active[is_read], keys_only=False)

    def _chunks(self, nodes: np.ndarray, keys_only: bool) -> list[_Chunk]:
        if not len(nodes):
            return []
        most = min(self.budget.block_tokens, max(16, self.budget.attention_pairs // self.forest.depth))
        parts = np.array_split(nodes, ceil(len(nodes) / most))
        return [_Chunk(part, self.embedding.tensor(part), keys_only) for part in parts]

    def _run_step(self, step: _Step, hidden: Tensor, arguments: BlockArguments) -> None:
        chunk = step.chunk
        self._step = step  # for `_attend`, which the block calls
        self.hooks.expect(chunk.nodes, chunk.index)
        args = self._rows_of(arguments.args, chunk)
        kwargs = {name: self._rows_of(value, chunk) for name, value in arguments.kwargs.items()}
        try:
            output = self.anatomy.layers[step.layer].block(hidden.index_select(0, chunk.index)[None], *args, **kwargs)
        except _KeysStored:
            return
        if isinstance(output, tuple):
            output = output[0]
        hidden.index_copy_(0, chunk.index, output[0].to(hidden))

    def _rows_of(self, argument: Any, chunk: _Chunk) -> Any:
        """A chunk's rows of a block's argument, if that has one entry per token."""
        if isinstance(argument, tuple):
            return tuple(self._rows_of(part, chunk) for part in argument)
        if not isinstance(argument, Tensor) or argument.shape[:2] != (1, self.forest.size):
            return argument
        if id(argument) not in chunk.arguments:
            chunk.arguments[id(argument)] = argument.index_select(1, chunk.index.to(argument.device))
        return chunk.arguments[id(argument)]

    def _attend(self, _module: Any, query: Tensor, key: Tensor, value: Tensor, formula: Formula) -> Tensor:
        layer, chunk = self._step.layer, self._step.chunk
        if self._step.opens_layer:
            self._open_layer(layer, key, value)
        index = chunk.index.to(key.device)
        self._keys.index_copy_(0, index, key)
        self._values.index_copy_(0, index, value)
        if chunk.keys_only:
            raise _KeysStored
        self._record_weights(query, formula)
        window = self.anatomy.window(layer)
        tiles = chunk.tiles.get(window)
        if tiles is None:
            depth = int(self.forest.positions[chunk.nodes].max()) + 1
            ancestors, _ = self._ancestors(chunk.index, depth)
            tiles = Tiles(ancestors, self.forest.size)
            if self.forest.size * self.forest.depth <= self.budget.kept_attention_pairs:
                chunk.tiles[window] = tiles
        return tiles.attend(query, self._keys, self._values, formula)

    def _open_layer(self, layer: int, key: Tensor, value: Tensor) -> None:
        fits = self._keys.device == key.device and self._keys.shape[1:] == key.shape[1:]
        if not fits or torch.is_grad_enabled():  # a graph holds on to each layer's keys and values
            self._keys = key.new_empty(self.forest.size, *key.shape[1:])
            self._values = value.new_empty(self.forest.size, *value.shape[1:])
        if self._handover:
            self._handover.load(layer, self._keys, self._values)

    def _ancestors(self, nodes: Tensor, depth: int) -> tuple[Tensor, Tensor]:
        """For each node and position: the node there (itself where it can't look), and whether it can."""
        behind = self._positions[nodes, None] - torch.arange(depth, device=nodes.device)
        visible = (behind >= 0) & (behind < (self.anatomy.window(self._step.layer) or depth))
        on_path = self._resolved[self._paths[self._made_by[nodes], :depth]]
        return torch.where(visible, on_path, nodes[:, None]), visible

    def _record_weights(self, query: Tensor, formula: Formula) -> None:
        """Only the watched tokens' rows of the attention matrix are ever formed."""
        layer, chunk = self._step.layer, self._step.chunk
        points, rows = self.hooks.watching("weights", layer)
        for first in range(0, len(points), _WEIGHT_ROWS):
            part = slice(first, first + _WEIGHT_ROWS)
            ancestors, visible = self._ancestors(chunk.index[rows[part]], self.forest.depth)
            weights = _weights_by_position(query[rows[part]], self._keys, ancestors.to(query.device), formula)
            self.hooks.record("weights", layer, points[part], weights * visible.to(query.device)[:, None])


def _weights_by_position(query: Tensor, keys: Tensor, ancestors: Tensor, formula: Formula) -> Tensor:
    """[row, head, position]: how much each row's query attends to its ancestor there."""
    rows, heads, _ = query.shape
    nodes, columns = ancestors.unique(return_inverse=True)
    is_ancestor = columns.new_zeros(rows, len(nodes), dtype=torch.bool).scatter_(1, columns, True)
    group = heads // keys.shape[1]
    grouped = query.transpose(0, 1).reshape(1, keys.shape[1], group * rows, -1)
    mask = additive(is_ancestor, torch.float32).repeat(group, 1)
    weights = formula.weights(grouped, keys[nodes].transpose(0, 1)[None], mask).view(heads, rows, -1)
    return weights.gather(2, columns.expand(heads, -1, -1)).transpose(0, 1)
