"""Applies a forest's interventions and records its activations, whichever way the model is being run."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..requests import HeadMask
from .anatomy import Anatomy
from .forest import Forest, Patch

Point = tuple[int, int]  # run, position
Watch = dict[str, Sequence[Point]]
Seen = dict[str, dict[int, Tensor]]  # site → layer → [point, …]


class Hooks:
    def __init__(self, anatomy: Anatomy, forest: Forest, watch: Watch) -> None:
        self.anatomy, self.forest = anatomy, forest
        self.rows = np.arange(forest.size)  # the nodes now passing through the model, ascending
        self.seen: Seen = {site: {} for site in watch}
        self._watched = {site: forest.nodes(points) for site, points in watch.items()}
        self._masks: dict[int, list[tuple[HeadMask, np.ndarray]]] = defaultdict(list)
        for mask, paths in forest.masked.items():
            nodes = np.unique(np.concatenate(paths))
            for layer in {head.layer for head in mask.heads}:
                self._masks[layer].append((mask, nodes))
        patches = defaultdict(list)
        for index, run in enumerate(forest.runs):
            if isinstance(run.edit, Patch):
                patches[run.edit.site, run.edit.layer].append((index, run.edit))
        self._patches = {
            place: (forest.nodes([(index, patch.position) for index, patch in found]), [patch for _, patch in found])
            for place, found in patches.items()
        }

    @contextmanager
    def attached(self, record_weights: bool = False) -> Iterator[None]:
        """`record_weights` takes attention weights from the attention modules' own output."""
        places = {*self._patches, *(("head", layer) for layer in self._masks)}
        places |= {(site, layer) for site in self._watched for layer in self.anatomy.layers_with(site)}
        handles = []
        try:
            for site, layer in places:
                module, is_input = self.anatomy.site(site, layer)
                if site != "weights":
                    handles.append(intercept(module, is_input, lambda x, s=site, n=layer: self._visit(s, n, x)))  # type: ignore[misc]
                elif record_weights:
                    handles.append(module.register_forward_hook(lambda _m, _i, out, n=layer: self._weights(n, out[1])))
            yield
        finally:
            for handle in handles:
                handle.remove()

    def watching(self, site: str, layer: int) -> tuple[np.ndarray, np.ndarray]:
        """The watched points among the current rows, and their rows."""
        return self._find(self.forest.resolve(self._watched.get(site, self.rows[:0]), layer))

    def record(self, site: str, layer: int, points: np.ndarray, values: Tensor) -> None:
        if layer not in self.seen[site]:
            self.seen[site][layer] = values.new_zeros(len(self._watched[site]), *values.shape[1:])
        self.seen[site][layer][points] = values

    def _find(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.searchsorted(self.rows, nodes).clip(max=len(self.rows) - 1)
        found = np.flatnonzero(self.rows[rows] == nodes)
        return found, rows[found]

    def _visit(self, site: str, layer: int, tensor: Tensor) -> Tensor:
        flat = tensor.reshape(len(self.rows), -1)
        if site == "head" and layer in self._masks:
            flat = flat.clone()
            for mask, nodes in self._masks[layer]:
                apply_mask(self.anatomy, mask, layer, flat, self._find(nodes)[1])
        if (site, layer) in self._patches:
            flat = self._patched(flat, *self._patches[site, layer])
        points, rows = self.watching(site, layer)
        if len(points):
            self.record(site, layer, points, flat[rows])
        return flat.view(tensor.shape)

    def _patched(self, flat: Tensor, nodes: np.ndarray, patches: list[Patch]) -> Tensor:
        found, rows = self._find(nodes)
        if not len(found):
            return flat
        flat, values = flat.clone(), torch.stack([patches[i].value for i in found]).to(flat)
        if patches[0].head is None:
            flat[rows] = values
        else:
            heads, by_head = [patches[i].head for i in found], (self.anatomy.shape.heads_per_layer, -1)
            flat.unflatten(1, by_head)[rows, heads] = values.unflatten(1, by_head)[np.arange(len(found)), heads]
        return flat

    def _weights(self, layer: int, weights: Tensor) -> None:
        points, rows = self.watching("weights", layer)
        run, position = np.divmod(rows, weights.shape[-1])
        self.record("weights", layer, points, weights[run, :, position].float())


def apply_mask(anatomy: Anatomy, mask: HeadMask, layer: int, flat: Tensor, rows: np.ndarray) -> None:
    """Overwrite the masked heads' slices of these rows of the output projection's input, in place."""
    by_head = flat.unflatten(1, (anatomy.shape.heads_per_layer, -1))
    own = [(i, head.index) for i, head in enumerate(mask.heads) if head.layer == layer and len(rows)]
    if mask.gains and own:
        factors = flat.new_ones(by_head.shape[1], 1)
        factors[[index for _, index in own], 0] = flat.new_tensor([mask.gains[i] for i, _ in own])
        by_head[rows] *= factors
        return
    for i, index in own:
        by_head[rows, index] = flat.new_tensor(mask.fill[i]) if mask.fill else 0.0


def intercept(module: Any, is_input: bool, change: Callable[[Tensor], Tensor]) -> Any:
    """Pass a module's first input or output through `change`. Returns the hook's handle."""

    def before(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if args:
            return (change(args[0]), *args[1:]), kwargs
        return args, {**kwargs, "hidden_states": change(kwargs["hidden_states"])}

    def after(_module: Any, _args: Any, output: Any) -> Any:
        return (change(output[0]), *output[1:]) if isinstance(output, tuple) else change(output)

    if is_input:
        return module.register_forward_pre_hook(before, with_kwargs=True)
    return module.register_forward_hook(after)
