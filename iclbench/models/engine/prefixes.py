"""Keys and values that outlive their batch, so that small batches don't compute a shared prefix again and again.

Requests come sorted, so what a batch shares with all earlier ones is a prefix of the last sequence before it.
"""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from ..common_prefix import shared_length
from ..encoding import Tokens
from ..requests import Intervention
from .forest import Forest, Path


@dataclass
class _Prefix:
    tokens: Tokens
    start: int  # the first layer in which it differs from the plain prefix
    stop: np.ndarray  # [position]: below which layer its keys and values were computed
    layers: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)  # each [position, head, width]


@dataclass
class _Placed:
    """Some positions of a prefix, and the nodes that they are in one forest."""

    prefix: _Prefix
    positions: np.ndarray
    nodes: np.ndarray


class Handover:
    """Carries keys and values into and out of one walk."""

    def __init__(self, incoming: list[_Placed], outgoing: list[_Placed], device: torch.device) -> None:
        self._incoming = []
        for placed in incoming:
            positions = torch.as_tensor(placed.positions, device=device)
            self._incoming.append((placed.prefix, positions, torch.as_tensor(placed.nodes, device=device)))
        self._outgoing = [(placed.prefix, torch.as_tensor(placed.nodes, device=device)) for placed in outgoing]

    def load(self, layer: int, keys: Tensor, values: Tensor) -> None:
        for prefix, positions, nodes in self._incoming:
            if layer in prefix.layers:
                kept_keys, kept_values = prefix.layers.pop(layer)
                positions, nodes = positions.to(keys.device), nodes.to(keys.device)
                keys.index_copy_(0, nodes, kept_keys.index_select(0, positions))
                values.index_copy_(0, nodes, kept_values.index_select(0, positions))

    def save(self, layer: int, keys: Tensor, values: Tensor) -> None:
        for prefix, nodes in self._outgoing:
            if prefix.start <= layer < prefix.stop[0]:
                nodes = nodes.to(keys.device)
                prefix.layers[layer] = keys.index_select(0, nodes), values.index_select(0, nodes)


class PrefixCache:
    """One prefix for each mask. After a failed walk it holds parts of prefixes, and must be thrown away."""

    def __init__(self, tokens_each: int) -> None:
        self._tokens_each = tokens_each
        self._prefixes: dict[tuple[Intervention | None, bool], _Prefix] = {}

    def attach(self, forest: Forest, read_nodes: np.ndarray, long_rope: bool, device: torch.device) -> Handover:
        """Take the nodes that are known out of the forest's work. Those in `read_nodes` are computed all the same."""
        candidates, outgoing = [], []
        for mask, path in _last_paths(forest).items():
            if (mask, long_rope) in self._prefixes:
                candidates.append(_place(self._prefixes[mask, long_rope], forest, mask))
            nodes = path.nodes[: self._tokens_each]
            prefix = _Prefix(path.tokens[: len(nodes)], int(forest.start[nodes[0]]), forest.stop[nodes])
            self._prefixes[mask, long_rope] = prefix
            outgoing.append(_Placed(prefix, np.arange(len(nodes)), nodes))

        known = np.zeros(forest.size, dtype=bool)
        for placed in candidates:
            known[placed.nodes] = forest.stop[placed.nodes] <= placed.prefix.stop[placed.positions]
        known[read_nodes] = False
        # A computed node takes over its base's hidden state, which isn't kept.
        known[forest.base[~known]] = False
        forest.stop[known] = 0

        incoming = []
        for placed in candidates:
            used = known[placed.nodes]
            if used.any():
                incoming.append(_Placed(placed.prefix, placed.positions[used], placed.nodes[used]))
        return Handover(incoming, outgoing, device)


def _last_paths(forest: Forest) -> dict[Intervention | None, Path]:
    """In each tree, the path of the last sequence that uses it."""
    paths = {}
    for sequence in forest.sequences:
        paths[sequence.mask] = forest.trees[sequence.mask][sequence.tokens]
        if sequence.tokens in forest.trees[None]:
            paths[None] = forest.trees[None][sequence.tokens]
    return paths


def _place(prefix: _Prefix, forest: Forest, mask: Intervention | None) -> _Placed:
    """As much of a prefix as the mask's tree holds."""
    path = max(forest.trees[mask].values(), key=lambda path: shared_length([path.tokens, prefix.tokens]))
    length = shared_length([path.tokens, prefix.tokens])
    return _Placed(prefix, np.arange(length), path.nodes[:length])
