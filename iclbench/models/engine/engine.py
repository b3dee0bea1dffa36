"""One forward pass over many sequences: as a forest where the architecture allows, else in plain batches."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ...errors import NotApplicable
from ..devices import reuse_freed_memory
from .anatomy import Anatomy
from .budget import Budget
from .embedding import Embedding, float32_unembedding
from .forest import Forest, Point, TokenSequence
from .hooks import Activations, Hooks, Watch
from .linear import accelerate_products
from .lower_layers import LowerLayers, MaskInputs
from .override import overridden
from .prefixes import PrefixCache
from .walk import KeyValueReader, Walk


@dataclass(frozen=True)
class LogitReader:
    """Logits to compute. `use` gets them in pieces: indices into `points`, each one's row, and [row, token] logits."""

    points: Sequence[Point]
    use: Callable[[np.ndarray, np.ndarray, Tensor], None]
    columns: list[int] | None = None


_NO_LOGITS = LogitReader((), lambda *_: None)


class _Selection(NamedTuple):
    """Those of some points that lie in one group of sequences."""

    indices: list[int]
    points: list[Point]  # with the sequences numbered within the group


class Engine:
    """It starts without shortcuts. `selfcheck.enable_shortcuts` turns on those that hold for the model."""

    def __init__(self, module: Any, budget: Budget) -> None:
        self.module = module.eval().requires_grad_(False)
        self.anatomy, self.budget = Anatomy(module), budget
        accelerate_products(module)
        reuse_freed_memory()
        self.embedding = Embedding(self.anatomy)
        self.device = self.embedding.device
        self.lower_layers = LowerLayers()
        self.has_lens = False
        self.shares_prefixes = False
        # A user's hook expects one whole sequence in each call, with its last token last.
        self.one_at_a_time = False

    @property
    def walks(self) -> bool:
        """Whether sequences now go through the model as a forest."""
        return self.shares_prefixes and not self.one_at_a_time

    def logits(self, hidden: Tensor, columns: list[int] | None = None) -> Tensor:
        """What the model would output if these rows came out of its last block."""
        if not self.has_lens:
            architecture = self.anatomy.config.model_type
            raise NotApplicable(f"The {architecture} architecture's residual stream can't be decoded.")
        return self.embedding.unembed(hidden, columns)

    def logit_rows(self, columns: list[int] | None = None) -> int:
        return self.budget.logit_rows(len(columns) if columns else self.anatomy.config.vocab_size)

    def forward(
        self,
        sequences: Sequence[TokenSequence],
        reader: LogitReader = _NO_LOGITS,
        watch: Watch | None = None,
        prefixes: PrefixCache | None = None,
    ) -> Activations:
        """Deliver the logits that `reader` asks for, and return the activations in `watch`."""
        watch = watch or {}
        pieces: dict[tuple[str, int], list[Tensor]] = defaultdict(list)
        point_order: dict[str, list[int]] = defaultdict(list)
        for group in self._groups(sequences):
            forest = Forest([sequences[index] for index in group], self.anatomy.shape.layers, self.walks)
            group_watch: Watch = {}
            for site, points in watch.items():
                selection = _select(points, group)
                if selection.points:
                    group_watch[site] = selection.points
                    point_order[site] += selection.indices
            hooks = Hooks(self.anatomy, forest, group_watch, self.device)
            self._run_group(hooks, reader, _select(reader.points, group), prefixes)
            for site, by_layer in hooks.activations.items():
                for layer, values in by_layer.items():
                    pieces[site, layer].append(values)

        activations: Activations = {site: {} for site in watch}
        for (site, layer), parts in pieces.items():
            width = max(values.shape[-1] for values in parts)  # attention rows are as long as their batch
            joined = torch.cat([pad(values, (0, width - values.shape[-1])) for values in parts])
            activations[site][layer] = joined[torch.from_numpy(np.argsort(point_order[site]))]
        return activations

    def walk(
        self, hooks: Hooks, nodes: np.ndarray, prefixes: PrefixCache | None, reader: KeyValueReader | None = None
    ) -> Tensor:
        """The last block's output at some nodes of the hooks' forest."""
        forest, handover, mask_inputs = hooks.forest, None, None
        long_rope = self.anatomy.uses_long_rope(forest.depth)
        # Watching, decoding and a sequence without a mask each need the lower layers themselves.
        if not hooks.watched_nodes and not reader and all(sequence.mask for sequence in forest.sequences):
            mask_inputs = MaskInputs(self.lower_layers, forest, long_rope, self.budget.lower_layer_bytes)
        if prefixes:
            read_nodes = np.concatenate([nodes, *hooks.watched_nodes.values()])
            handover = prefixes.attach(forest, read_nodes, long_rope, self.device)
        return Walk(self.embedding, hooks, self.budget, handover, reader, mask_inputs).run(nodes)

    def _groups(self, sequences: Sequence[TokenSequence]) -> Iterator[list[int]]:
        """The indices of sequences that go through the model together."""
        by_rope: dict[bool, list[int]] = defaultdict(list)
        is_long = {length: self.anatomy.uses_long_rope(length) for length in {len(s.tokens) for s in sequences}}
        for index, sequence in enumerate(sequences):
            by_rope[is_long[len(sequence.tokens)]].append(index)
        for indices in by_rope.values():
            if self.walks:
                yield indices
                continue
            indices.sort(key=lambda index: len(sequences[index].tokens), reverse=True)
            while indices:
                longest = len(sequences[indices[0]].tokens)
                count = 1 if self.one_at_a_time else max(1, self.budget.plain_tokens // longest)
                yield indices[:count]
                indices = indices[count:]

    def _run_group(self, hooks: Hooks, reader: LogitReader, read: _Selection, prefixes: PrefixCache | None) -> None:
        # Sequences that share a token have it unembedded once.
        nodes, rows = np.unique(hooks.forest.nodes(read.points), return_inverse=True)
        indices = np.array(read.indices)
        if not self.walks:
            logits = self._run_padded(hooks, nodes, reader.columns)
            if len(nodes):
                reader.use(indices, rows, logits)
            return
        hidden = self.walk(hooks, nodes, prefixes)
        count = self.logit_rows(reader.columns)
        for first in range(0, len(nodes), count):
            logits = self.embedding.unembed(hidden[first : first + count], reader.columns)
            here = (rows >= first) & (rows < first + count)
            reader.use(indices[here], rows[here] - first, logits)

    def _run_padded(self, hooks: Hooks, nodes: np.ndarray, columns: list[int] | None) -> Tensor:
        """The model's own forward pass. Padding follows each sequence, where a causal model can't see it."""
        ids = self.embedding.tensor(hooks.forest.tokens).view(len(hooks.forest.sequences), -1)
        with ExitStack() as stack:
            # Only eager attention returns its weights, and sdpa leaves out soft-capping.
            if "weights" in hooks.activations or getattr(self.anatomy.config, "attn_logit_softcapping", None):
                stack.enter_context(overridden(self.anatomy.config, "_attn_implementation", "eager"))
            stack.enter_context(hooks.attached(record_weights=True))
            stack.enter_context(float32_unembedding(self.anatomy, nodes if len(nodes) else np.array([0]), columns))
            return self.module(input_ids=ids, use_cache=False).logits[0]


def _select(points: Sequence[Point], group: list[int]) -> _Selection:
    number_in_group = {sequence: number for number, sequence in enumerate(group)}
    selection = _Selection([], [])
    for index, (sequence, position) in enumerate(points):
        if sequence in number_in_group:
            selection.indices.append(index)
            selection.points.append((number_in_group[sequence], position))
    return selection
