"""Which tokens of a family of runs must be computed, and in which layers.

A node is one token of one or more runs. Runs with a common prefix share its nodes. A run with an intervention gets
nodes of its own, but each is computed only from its `start` layer: below that it is identical to its `base` node.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ..encoding import Tokens, shared_length
from ..requests import HeadMask


@dataclass(frozen=True, slots=True, eq=False)
class Patch:
    """Overwrite one activation of one token; for the site `head`, only that head's slice."""

    site: str
    layer: int
    position: int
    value: Tensor
    head: int | None = None


@dataclass(frozen=True, slots=True)
class Run:
    tokens: Tokens
    edit: HeadMask | Patch | None = None


class Forest:
    def __init__(self, runs: Sequence[Run], layers: int, share: bool = True) -> None:
        """Without `share`, every run gets a full row of nodes, as in a right-padded batch."""
        self.runs, self.layers = runs, layers
        self.size = 0
        self._depth = max(len(run.tokens) for run in runs)
        self._paths: list[np.ndarray] = []
        self._stretches: list[tuple[Tokens, int, int]] = []  # tokens, first new position, path
        self._variants: list[tuple[np.ndarray, np.ndarray, int]] = []  # nodes, their bases, start layer
        self._needed: list[tuple[np.ndarray, int]] = []  # plain nodes, and below which layer
        self.masked: dict[HeadMask, list[np.ndarray]] = defaultdict(list)
        if share:
            self.path_of = np.array(self._share())
        else:
            self.path_of = np.array([self._row(run) for run in runs])
        self._finish()

    def nodes(self, points: Sequence[tuple[int, int]]) -> np.ndarray:
        """The node of each (run, position)."""
        run, position = np.array(points, dtype=np.int64).reshape(-1, 2).T
        return self.paths[self.path_of[run], position]

    def active(self, layer: int) -> np.ndarray:
        """The nodes computed in a layer. Every node comes after its ancestors."""
        return np.flatnonzero((self.start <= layer) & (layer < self.stop))

    def resolve(self, nodes: np.ndarray, layer: int) -> np.ndarray:
        """The nodes that hold these nodes' values in a layer."""
        return np.where(self.start[nodes] <= layer, nodes, self.base[nodes])

    def _share(self) -> list[int]:
        start = {run.edit: _start(run.edit) for run in self.runs if isinstance(run.edit, HeadMask)}
        plain = self._tree({run.tokens for run in self.runs if start.get(run.edit, 1) > 0})  # type: ignore[arg-type]
        by_mask = defaultdict(set)
        for run in self.runs:
            if isinstance(run.edit, HeadMask):
                by_mask[run.edit].add(run.tokens)
        trees = {mask: self._tree(sequences) for mask, sequences in by_mask.items()}
        paths = []
        for run in self.runs:
            if isinstance(run.edit, HeadMask):
                path, layer = trees[run.edit][run.tokens], start[run.edit]
                self.masked[run.edit].append(self._paths[path])
                if layer:
                    self._variants.append((self._paths[path], self._paths[plain[run.tokens]], layer))
                    self._needed.append((self._paths[plain[run.tokens]], layer))
            elif run.edit:
                path = self._branch(run.tokens, self._paths[plain[run.tokens]], run.edit)
            else:
                path = plain[run.tokens]
            paths.append(path)
        # A plain node that only masked runs start from is not needed once they all have.
        self._needed += [
            (self._paths[plain[t]], self.layers) for t in {r.tokens for r in self.runs if r.edit not in start}
        ]
        return paths

    def _tree(self, sequences: set[Tokens]) -> dict[Tokens, int]:
        paths: dict[Tokens, int] = {}
        previous: Tokens = ()
        for tokens in sorted(sequences):
            shared = self._paths[-1][: shared_length([previous, tokens])] if previous else _NONE
            paths[tokens], previous = self._extend(tokens, shared), tokens
        return paths

    def _branch(self, tokens: Tokens, plain: np.ndarray, patch: Patch) -> int:
        path = self._extend(tokens, plain[: patch.position])
        own, base = self._paths[path][patch.position :], plain[patch.position :]
        # Later tokens can see the patch only through attention, which has already run unless the input is patched.
        self._variants += [(own, base, patch.layer + (patch.site != "residual")), (own[:1], base[:1], patch.layer)]
        return path

    def _row(self, run: Run) -> int:
        path = self._extend(run.tokens + (0,) * (self._depth - len(run.tokens)), _NONE)
        if isinstance(run.edit, HeadMask):
            self.masked[run.edit].append(self._paths[path])
        return path

    def _extend(self, tokens: Tokens, shared: np.ndarray) -> int:
        count = len(tokens) - len(shared)
        self._stretches.append((tokens, len(shared), len(self._paths)))
        self._paths.append(np.concatenate([shared, np.arange(self.size, self.size + count)]))
        self.size += count
        return len(self._paths) - 1

    def _finish(self) -> None:
        self.tokens = np.array([token for tokens, first, _ in self._stretches for token in tokens[first:]])
        self.positions = np.concatenate([np.arange(first, len(tokens)) for tokens, first, _ in self._stretches])
        self.owner = np.repeat(np.arange(len(self._paths)), [len(t) - first for t, first, _ in self._stretches])
        self.paths = np.zeros((len(self._paths), self._depth), dtype=np.int64)
        for row, path in zip(self.paths, self._paths, strict=True):
            row[: len(path)] = path
        self.base, self.start = np.arange(self.size), np.zeros(self.size, dtype=np.int64)
        self.stop = np.full(self.size, self.layers)
        for nodes, bases, layer in self._variants:
            self.base[nodes], self.start[nodes] = bases, layer
        for nodes, layer in sorted(self._needed, key=lambda need: need[1]):
            self.stop[nodes] = layer


_NONE = np.zeros(0, dtype=np.int64)


def _start(mask: HeadMask) -> int:
    return min(head.layer for head in mask.heads)
