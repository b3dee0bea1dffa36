"""One forward pass over many runs: as a forest where the architecture allows, else in plain batches."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ...errors import NotApplicable
from .anatomy import Anatomy
from .ends import Ends, float32_head
from .forest import Forest, Run
from .hooks import Hooks, Point, Seen, Watch
from .linear import accelerate_products
from .swap import in_float32, swapped
from .walk import Walk

PLAIN_TOKENS = 2048  # per plain batch
LOGIT_CELLS = 1 << 22  # rows × vocabulary at a time, on a CPU


@dataclass(frozen=True)
class Read:
    """Logits to compute. `use` gets them in pieces: indices into `points`, each one's row, and [row, token] logits."""

    points: Sequence[Point]
    use: Callable[[np.ndarray, np.ndarray, Tensor], None]
    columns: list[int] | None = None


class Engine:
    def __init__(self, module: Any) -> None:
        self.module = module.eval().requires_grad_(False)
        self.anatomy = Anatomy(module)
        accelerate_products(module)
        self.ends = Ends(self.anatomy)
        self.has_lens, self.shares_prefixes = self._verify()

    def float32(self) -> AbstractContextManager[None]:
        return in_float32(self.module, self.anatomy.blocks)

    def logits(self, hidden: Tensor, columns: list[int] | None = None) -> Tensor:
        """What the model would output if these rows came out of its last block."""
        if not self.has_lens:
            raise NotApplicable(
                f"The {self.anatomy.config.model_type} architecture's residual stream can't be decoded."
            )
        return self.ends.logits(hidden, columns)

    def forward(self, runs: Sequence[Run], read: Read | None = None, watch: Watch | None = None) -> Seen:
        """Deliver the logits in `read`, and return the activations in `watch` by site and layer."""
        return self._forward(runs, read, watch or {}, self.shares_prefixes)

    def _forward(self, runs: Sequence[Run], read: Read | None, watch: Watch, share: bool) -> Seen:
        pieces: dict[tuple[str, int], list[tuple[list[int], Tensor]]] = defaultdict(list)
        for group in self._groups(runs, share):
            local = {run: index for index, run in enumerate(group)}
            forest = Forest([runs[run] for run in group], self.anatomy.shape.layers, share)
            watched = {site: _within(points, local) for site, points in watch.items()}
            hooks = Hooks(self.anatomy, forest, {site: points for site, (_, points) in watched.items() if points})
            indices, points = _within(read.points if read else (), local)
            # Runs that share a token are unembedded once.
            nodes, rows = np.unique(forest.nodes(points), return_inverse=True)
            compute = self._walk if share else self._plain
            for first, logits in compute(hooks, nodes, read.columns if read else None):
                here = np.flatnonzero((rows >= first) & (rows < first + len(logits)))
                if read and len(here):
                    read.use(np.array(indices)[here], rows[here] - first, logits)
            for site, layers in hooks.seen.items():
                for layer, values in layers.items():
                    pieces[site, layer].append((watched[site][0], values))
        seen: Seen = {site: {} for site in watch}
        for (site, layer), parts in pieces.items():
            width = max(values.shape[-1] for _, values in parts)  # attention rows are as long as their batch
            joined = torch.cat([pad(values, (0, width - values.shape[-1])) for _, values in parts])
            seen[site][layer] = joined[np.argsort([index for indices, _ in parts for index in indices])]
        return seen

    def _groups(self, runs: Sequence[Run], share: bool) -> Iterator[list[int]]:
        switch = self.anatomy.rope_switch or np.inf
        by_length = sorted(range(len(runs)), key=lambda run: -len(runs[run].tokens))
        for long in (True, False):
            rest = [run for run in by_length if (len(runs[run].tokens) > switch) == long]
            while rest:
                count = len(rest) if share else max(1, PLAIN_TOKENS // len(runs[rest[0]].tokens))
                yield rest[:count]
                rest = rest[count:]

    def _walk(self, hooks: Hooks, nodes: np.ndarray, columns: list[int] | None) -> Iterator[tuple[int, Tensor]]:
        hidden = Walk(self.ends, hooks).run()[nodes]
        step = self.logit_rows(columns)
        for first in range(0, len(nodes), step):
            yield first, self.ends.logits(hidden[first : first + step], columns)

    def logit_rows(self, columns: list[int] | None = None) -> int:
        cells = LOGIT_CELLS * (1 if self.ends.device.type == "cpu" else 32)
        return max(64, cells // (len(columns) if columns else self.anatomy.config.vocab_size))

    def _plain(self, hooks: Hooks, nodes: np.ndarray, columns: list[int] | None) -> Iterator[tuple[int, Tensor]]:
        """Padding follows each sequence, where a causal model can't see it."""
        ids = self.ends.tensor(hooks.forest.tokens).view(len(hooks.forest.runs), -1)
        with ExitStack() as stack:
            # Only eager attention returns its weights, and sdpa leaves out soft-capping.
            if "weights" in hooks.seen or getattr(self.anatomy.config, "attn_logit_softcapping", None):
                stack.enter_context(swapped(self.anatomy.config, "_attn_implementation", "eager"))
            stack.enter_context(hooks.attached(record_weights=True))
            stack.enter_context(float32_head(self.anatomy, nodes if len(nodes) else np.array([0]), columns))
            logits = self.module(input_ids=ids, use_cache=False).logits[0]
        yield 0, logits

    @torch.no_grad()
    def _verify(self) -> tuple[bool, bool]:
        """Compare the shortcuts with the model's own forward pass, in float32, where rounding can't hide an error."""
        config = self.anatomy.config
        words = np.random.default_rng(0).integers(min(config.vocab_size, 1000), size=13).tolist()
        runs = [Run(tuple(words[:9])), Run(tuple(words[:4] + words[9:]))]
        points = [(0, 8), (1, 7)]

        def logits(share: bool, watch: Watch) -> tuple[Tensor, Seen]:
            found: list[Tensor] = []
            read = Read(points, lambda _, rows, values: found.append(values[rows]))
            seen = self._forward(runs, read, watch, share)
            return torch.cat(found), seen

        def agrees(compute: Callable[[], Tensor]) -> bool:
            try:
                return bool((compute() - stock).abs().max() < 2e-3 * stock.std())
            except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError):
                return False  # an architecture that doesn't work as the shortcut assumes

        with ExitStack() as stack:
            if not getattr(config, "quantization_config", None):
                stack.enter_context(self.float32())
            if getattr(config, "sliding_window", None):  # shrink it until this short input feels it
                stack.enter_context(swapped(config, "sliding_window", 4))
            stock, seen = logits(False, {"output": points} if self.anatomy.layers else {})
            has_lens = agrees(lambda: self.ends.logits(seen["output"][self.anatomy.shape.layers - 1]))
            return has_lens, has_lens and self.anatomy.can_share_prefixes and agrees(lambda: logits(True, {})[0])


def _within(points: Sequence[Point], local: dict[int, int]) -> tuple[list[int], list[Point]]:
    """The points that belong to a group of runs: their indices, and the points with the runs renumbered."""
    indices = [index for index, (run, _) in enumerate(points) if run in local]
    return indices, [(local[points[index][0]], points[index][1]) for index in indices]
