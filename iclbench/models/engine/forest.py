"""Which tokens of a family of sequences must be computed, and in which layers.

A node is one token of one or more sequences, and a path is the nodes of one sequence. Sequences with a common prefix
share its nodes. One with an intervention gets nodes of its own, but each is computed only from its `start` layer:
below that it is identical to its `base` node.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ..common_prefix import shared_length
from ..encoding import Tokens
from ..requests import Intervention

Point = tuple[int, int]  # a sequence's index, and a position in it
_NO_NODES = np.zeros(0, dtype=np.int64)


@dataclass(frozen=True, slots=True, eq=False)
class Patch:
    """Overwrite one token's activation in one or more layers; for the site `head`, only that head's slice.

    A value may be the index of a point that the same pass watches at this site, in a sequence without an intervention.
    """

    site: str
    position: int
    values: dict[int, Tensor | int]  # by layer
    head: int | None = None

    @property
    def layer(self) -> int:
        """The first."""
        return min(self.values)


@dataclass(frozen=True, slots=True)
class TokenSequence:
    tokens: Tokens
    mask: Intervention | None = None
    patch: Patch | None = None  # never together with a mask


class Path(NamedTuple):
    number: int
    tokens: Tokens
    nodes: np.ndarray
    shared: int  # how many of its nodes an earlier path made


Tree = dict[Tokens, Path]


class Forest:
    """`tokens`, `positions`, `made_by`, `base`, `start`, `stop` and `mask_numbers` have an entry per node."""

    def __init__(self, sequences: Sequence[TokenSequence], layers: int, share: bool = True) -> None:
        """Without `share`, every sequence gets a full row of nodes, as in a right-padded batch."""
        self.sequences, self.layers = sequences, layers
        self.size = 0
        self.depth = max(len(sequence.tokens) for sequence in sequences)
        self.masks = list(dict.fromkeys([None, *(sequence.mask for sequence in sequences)]))
        self.trees: dict[Intervention | None, Tree] = {}
        self._paths: list[Path] = []
        paths = self._grow_trees() if share else [self._padded_row(sequence) for sequence in sequences]

        self.path_of = np.array([path.number for path in paths])  # [sequence]
        self.paths = np.zeros((len(self._paths), self.depth), dtype=np.int64)  # [path, position]
        for path in self._paths:
            self.paths[path.number, : len(path.nodes)] = path.nodes
        self.tokens = np.array([token for path in self._paths for token in path.tokens[path.shared :]])
        self.positions = np.concatenate([np.arange(path.shared, len(path.tokens)) for path in self._paths])
        self.made_by = np.repeat(np.arange(len(self._paths)), [len(path.tokens) - path.shared for path in self._paths])

        self.mask_numbers = np.zeros(self.size, dtype=np.int64)  # indices into `masks`
        numbers = {mask: number for number, mask in enumerate(self.masks)}
        for sequence, path in zip(sequences, paths, strict=True):
            if sequence.mask:
                self.mask_numbers[path.nodes] = numbers[sequence.mask]

        self.base = np.arange(self.size)
        self.start = np.zeros(self.size, dtype=np.int64)
        self.stop = np.full(self.size, layers)
        if share:
            self._share_lower_layers(paths)

    def nodes(self, points: Sequence[Point]) -> np.ndarray:
        sequences, positions = np.array(points, dtype=np.int64).reshape(-1, 2).T
        return self.paths[self.path_of[sequences], positions]

    def active(self, layer: int) -> np.ndarray:
        """The nodes computed in a layer. Every node comes after its ancestors."""
        return np.flatnonzero((self.start <= layer) & (layer < self.stop))

    def resolve(self, nodes: np.ndarray, layer: int) -> np.ndarray:
        """The nodes that hold these nodes' values in a layer."""
        return np.where(self.start[nodes] <= layer, nodes, self.base[nodes])

    def _grow_trees(self) -> list[Path]:
        """A plain tree, a tree for each mask, and a branch for each patch. Returns each sequence's path."""
        by_mask: dict[Intervention | None, set[Tokens]] = defaultdict(set)
        for sequence in self.sequences:
            by_mask[sequence.mask].add(sequence.tokens)
        for mask in self.masks:
            if mask and mask.first_layer > 0:
                by_mask[None] |= by_mask[mask]
        for mask in self.masks:
            self.trees[mask] = self._tree(by_mask[mask])
        paths = []
        for sequence in self.sequences:
            path = self.trees[sequence.mask][sequence.tokens]
            if sequence.patch:
                path = self._add_path(sequence.tokens, path.nodes[: sequence.patch.position])
            paths.append(path)
        return paths

    def _tree(self, sequences: set[Tokens]) -> Tree:
        tree: Tree = {}
        previous = Path(-1, (), _NO_NODES, 0)
        for tokens in sorted(sequences):
            shared = shared_length([previous.tokens, tokens])
            previous = tree[tokens] = self._add_path(tokens, previous.nodes[:shared])
        return tree

    def _padded_row(self, sequence: TokenSequence) -> Path:
        return self._add_path(sequence.tokens + (0,) * (self.depth - len(sequence.tokens)), _NO_NODES)

    def _add_path(self, tokens: Tokens, shared_nodes: np.ndarray) -> Path:
        new_nodes = np.arange(self.size, self.size + len(tokens) - len(shared_nodes))
        self.size += len(new_nodes)
        path = Path(len(self._paths), tokens, np.concatenate([shared_nodes, new_nodes]), len(shared_nodes))
        self._paths.append(path)
        return path

    def _share_lower_layers(self, paths: list[Path]) -> None:
        """Start each changed node at its intervention, and stop each plain node once nothing needs it."""
        plain_tree = self.trees[None]
        last_needed = dict.fromkeys(plain_tree, 0)
        for sequence, path in zip(self.sequences, paths, strict=True):
            if sequence.patch:
                patch = sequence.patch
                changed = path.nodes[patch.position :]
                self.base[changed] = plain_tree[path.tokens].nodes[patch.position :]
                # Later tokens see a patch only through attention, which has already run unless the input is patched.
                self.start[changed] = patch.layer if patch.site == "residual" else patch.layer + 1
                self.start[changed[0]] = patch.layer
            if not sequence.mask:
                last_needed[path.tokens] = self.layers
        for mask, tree in self.trees.items():
            layer = mask.first_layer if mask else 0
            if layer == 0:
                continue
            for tokens, path in tree.items():
                self.base[path.nodes] = plain_tree[tokens].nodes
                self.start[path.nodes] = layer
                last_needed[tokens] = max(last_needed[tokens], layer)
        # In rising order, so that a shared node gets the highest of its paths' layers.
        for tokens, layer in sorted(last_needed.items(), key=lambda item: item[1]):
            self.stop[plain_tree[tokens].nodes] = layer
