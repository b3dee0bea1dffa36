"""Applies a forest's interventions and records its activations, whichever way the model is being run."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .anatomy import Anatomy, Site
from .forest import Forest, Patch, Point
from .masks import MaskTable
from .override import overridden

_LIBRARIES_WITH_HOOKS = ("transformers", "accelerate", "peft", "compressed_tensors", "bitsandbytes")

Watch = dict[str, Sequence[Point]]  # by site
Activations = dict[str, dict[int, Tensor]]  # by site and layer: [point, …]


class Matches(NamedTuple):
    """Which of some nodes are passing through the model, and in which rows."""

    indices: np.ndarray
    rows: np.ndarray


class Hooks:
    def __init__(self, anatomy: Anatomy, forest: Forest, watch: Watch, device: torch.device) -> None:
        self.anatomy, self.forest = anatomy, forest
        self.activations: Activations = {site: {} for site in watch}
        self.watched_nodes = {site: forest.nodes(points) for site, points in watch.items()}
        self._masks = MaskTable(anatomy.shape, forest.masks, device)
        self._mask_numbers = torch.as_tensor(forest.mask_numbers, device=device)
        self._patches: dict[tuple[str, int], list[Patch]] = defaultdict(list)  # by site and layer
        patched_points = defaultdict(list)
        for index, sequence in enumerate(forest.sequences):
            if patch := sequence.patch:
                for layer in patch.values:
                    self._patches[patch.site, layer].append(patch)
                    patched_points[patch.site, layer].append((index, patch.position))
        self._patched_nodes = {place: forest.nodes(points) for place, points in patched_points.items()}
        self.expect(np.arange(forest.size), torch.arange(forest.size, device=device))

    def expect(self, nodes: np.ndarray, index: Tensor) -> None:
        """These nodes, in rising order, are the rows of the next call. `index` is the same on the device."""
        self._nodes, self._index = nodes, index

    @contextmanager
    def attached(self, record_weights: bool = False) -> Iterator[None]:
        """`record_weights` takes attention weights from the attention modules' own output."""
        places = {*self._patches, *self._masks.places}
        for name in self.watched_nodes:
            places.update((name, layer) for layer in self.anatomy.layers_with(name))
        with ExitStack() as stack:
            for name, layer in places:
                site = self.anatomy.site(name, layer)
                if name != "weights":
                    stack.enter_context(intercept(site, partial(self._visit, name, layer)))
                elif record_weights:
                    stack.enter_context(site.module.register_forward_hook(partial(self._record_weights, layer)))
            yield

    def visited_nodes(self, layer: int) -> list[np.ndarray]:
        """The nodes that are watched, or patched in this layer."""
        patched = [nodes for (_, patched_layer), nodes in self._patched_nodes.items() if patched_layer == layer]
        return [*self.watched_nodes.values(), *patched]

    def watching(self, site: str, layer: int) -> Matches:
        """The watched points among the current rows."""
        nodes = self.watched_nodes.get(site, self._nodes[:0])
        return self._find(self.forest.resolve(nodes, layer))

    def record(self, site: str, layer: int, points: np.ndarray, values: Tensor) -> None:
        if layer not in self.activations[site]:
            self.activations[site][layer] = values.new_zeros(len(self.watched_nodes[site]), *values.shape[1:])
        self.activations[site][layer][points] = values

    def _find(self, nodes: np.ndarray) -> Matches:
        rows = np.searchsorted(self._nodes, nodes).clip(max=len(self._nodes) - 1)
        indices = np.flatnonzero(self._nodes[rows] == nodes)
        return Matches(indices, rows[indices])

    def _visit(self, site: str, layer: int, activation: Tensor) -> Tensor:
        by_row = activation.reshape(len(self._nodes), -1)
        if (site, layer) in self._masks.places:
            by_row = self._masks.apply(site, layer, by_row, self._mask_numbers.index_select(0, self._index))
        points, rows = self.watching(site, layer)
        if len(points):
            self.record(site, layer, points, by_row[rows])
        if (site, layer) in self._patches:  # after recording, as a patch may take its value from these very rows
            by_row = self._patched(by_row, site, layer)
        return by_row.view(activation.shape)

    def _patched(self, by_row: Tensor, site: str, layer: int) -> Tensor:
        indices, rows = self._find(self._patched_nodes[site, layer])
        if not len(indices):
            return by_row
        patches = [self._patches[site, layer][index] for index in indices]
        values = torch.stack([self._value(patch, layer) for patch in patches]).to(by_row)
        by_row = by_row.clone()
        if patches[0].head is None:
            by_row[rows] = values
        else:
            heads = [patch.head for patch in patches]
            by_head = (self.anatomy.shape.heads_per_layer, -1)
            by_row.unflatten(1, by_head)[rows, heads] = values.unflatten(1, by_head)[np.arange(len(patches)), heads]
        return by_row

    def _value(self, patch: Patch, layer: int) -> Tensor:
        value = patch.values[layer]
        return self.activations[patch.site][layer][value] if isinstance(value, int) else value

    def _record_weights(self, layer: int, _module: Any, _inputs: Any, output: tuple[Tensor, Tensor]) -> None:
        weights = output[1]  # [sequence, head, position, position]
        points, rows = self.watching("weights", layer)
        sequences, positions = np.divmod(rows, weights.shape[-1])
        self.record("weights", layer, points, weights[sequences, :, positions].float())


def intercept(site: Site, change: Callable[[Tensor], Tensor]) -> Any:
    """Pass the activation at a site through `change`. Returns the hook's handle."""

    def before(_module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if args:
            return (change(args[0]), *args[1:]), kwargs
        return args, {**kwargs, "hidden_states": change(kwargs["hidden_states"])}

    def after(_module: Any, _args: Any, output: Any) -> Any:
        return (change(output[0]), *output[1:]) if isinstance(output, tuple) else change(output)

    if site.is_input:
        return site.module.register_forward_pre_hook(before, with_kwargs=True)
    return site.module.register_forward_hook(after)


def forward_hooks(module: Any) -> Iterator[Callable[..., Any]]:
    for part in module.modules():
        yield from part._forward_pre_hooks.values()
        yield from part._forward_hooks.values()


def has_user_hooks(module: Any) -> bool:
    return any(map(_is_users, forward_hooks(module)))


@contextmanager
def without_user_hooks(module: Any) -> Iterator[None]:
    """For the engine's own probes, whose inputs a user's hook doesn't expect."""
    with ExitStack() as stack:
        for part in module.modules():
            for name, hooks in (
                ("_forward_pre_hooks", part._forward_pre_hooks),
                ("_forward_hooks", part._forward_hooks),
            ):
                others = OrderedDict((key, hook) for key, hook in hooks.items() if not _is_users(hook))
                if len(others) < len(hooks):
                    stack.enter_context(overridden(part, name, others))
        yield


def _is_users(hook: Callable[..., Any]) -> bool:
    function = hook.func if isinstance(hook, partial) else hook
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    return package not in _LIBRARIES_WITH_HOOKS
