"""Runs a forest through the model layer by layer. Only one layer's keys and values exist at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .attention import Formula, Tiles, additive, handled_by
from .ends import Ends
from .hooks import Hooks

CPU_ROWS, GPU_ROWS = 640, 16_384  # per call of a block: on a CPU, few enough for the activations to stay in its cache
CALL_PAIRS = 1 << 22  # rows × ancestors in one call
KEPT_PAIRS = 1 << 26  # tiles are kept from layer to layer only below this


class Walk:
    def __init__(self, ends: Ends, hooks: Hooks, keep: Callable[[int, Tensor, Tensor], None] | None = None) -> None:
        """`keep` receives each layer's keys and values, [node, head, width]."""
        self.ends, self.hooks, self.keep = ends, hooks, keep
        self.anatomy, self.forest = ends.anatomy, hooks.forest
        self._paths, self._owner, self._positions = map(
            ends.tensor, (self.forest.paths, self.forest.owner, self.forest.positions)
        )
        self._depth = self.forest.paths.shape[1]
        self._stores: list[Tensor] = []
        self._tiles: dict[tuple[int, int | None], Tiles] = {}
        self._selected: dict[tuple[int, int], Tensor] = {}

    def run(self) -> Tensor:
        """The last block's output for every node."""
        forest = self.forest
        most = min(CPU_ROWS if self.ends.device.type == "cpu" else GPU_ROWS, max(16, CALL_PAIRS // self._depth))
        with handled_by(self.anatomy.config, self._attend):
            hidden, calls = self.ends.embed(forest.tokens, forest.positions)
            with self.hooks.attached():
                for self._layer, (layer, (args, kwargs)) in enumerate(zip(self.anatomy.layers, calls, strict=True)):  # noqa: B020
                    if self._layer == 0 or self._layer in forest.start or self._layer in forest.stop:
                        self._join(hidden)
                        active = forest.active(self._layer)
                        chunks = [(c, self.ends.tensor(c)) for c in np.array_split(active, -(-len(active) // most))]
                    for self.hooks.rows, self._rows in chunks:
                        own = {name: self._select(value) for name, value in kwargs.items()}
                        output = layer.block(hidden.index_select(0, self._rows)[None], *self._select(args), **own)
                        output = output[0] if isinstance(output, tuple) else output
                        hidden.index_copy_(0, self._rows, output[0].to(hidden))
                    if self.keep:
                        self.keep(self._layer, *self._stores)
                    if torch.is_grad_enabled():  # the graph holds on to this layer's stores
                        self._stores = []
        self._layer += 1
        self._join(hidden)
        return hidden

    def _join(self, hidden: Tensor) -> None:
        """Nodes that start here take over from their bases."""
        joining = np.flatnonzero(self.forest.start == self._layer)
        if self._layer and len(joining):
            hidden[joining] = hidden[self.forest.base[joining]]
        self._holder = self.ends.tensor(self.forest.resolve(np.arange(self.forest.size), self._layer))
        self._tiles.clear()
        self._selected.clear()

    def _select(self, value: Any) -> Any:
        """The current rows of a block's argument, if it has one entry per token."""
        if isinstance(value, tuple):
            return tuple(map(self._select, value))
        if not isinstance(value, Tensor) or value.shape[:2] != (1, self.forest.size):
            return value
        key = (id(value), self.hooks.rows[0])
        if key not in self._selected:
            self._selected[key] = value.index_select(1, self._rows.to(value.device))
        return self._selected[key]

    def _ancestors(self, rows: Tensor, depth: int) -> tuple[Tensor, Tensor]:
        """For each row and position: the node there (the row's own where it can't look), and whether it can."""
        behind = self._positions[rows, None] - torch.arange(depth, device=rows.device)
        visible = (behind >= 0) & (behind < (self.anatomy.window(self._layer) or depth))
        return torch.where(visible, self._holder[self._paths[self._owner[rows], :depth]], rows[:, None]), visible

    def _attend(self, _: Any, query: Tensor, key: Tensor, value: Tensor, formula: Formula) -> Tensor:
        if not self._stores or (self._stores[0].device, self._stores[0].shape[1:]) != (key.device, key.shape[1:]):
            self._stores = [new.new_empty(self.forest.size, *new.shape[1:]) for new in (key, value)]
        for store, new in zip(self._stores, (key, value), strict=True):
            store.index_copy_(0, self._rows.to(new.device), new)
        self._record_weights(query, formula)
        name = (self.hooks.rows[0], self.anatomy.window(self._layer))
        tiles = self._tiles.get(name)
        if tiles is None:
            depth = int(self.forest.positions[self.hooks.rows].max()) + 1
            tiles = Tiles(self._ancestors(self._rows, depth)[0], self.forest.size)
            if self.forest.size * self._depth <= KEPT_PAIRS:
                self._tiles[name] = tiles
        return tiles.attend(query, self._stores[0], self._stores[1], formula)

    def _record_weights(self, query: Tensor, formula: Formula) -> None:
        """Only the watched tokens' rows of the attention matrix are ever formed."""
        points, rows = self.hooks.watching("weights", self._layer)
        for point, row in zip(points, rows, strict=True):
            nodes, visible = (t.to(query.device) for t in self._ancestors(self._rows[row : row + 1], self._depth))
            key = self._stores[0][nodes].transpose(1, 2)
            own = query[row].unflatten(0, (key.shape[1], -1))[None]
            weights = formula.weights(own, key, additive(visible, torch.float32))
            self.hooks.record("weights", self._layer, np.array([point]), weights.flatten(1, 2))
