"""Activation patching sweeps: every cell is one more branch of the same forest."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from torch import Tensor

from ..encoding import Tokens, shared_length
from .engine import Engine, Read
from .forest import Patch, Run
from .hooks import Seen, Watch


def sweep(
    engine: Engine,
    source: Tokens,
    target: Tokens,
    answers: list[int],
    components: Sequence[str],
    last_only: bool,
    nodes: int,
) -> dict[str, np.ndarray]:
    """See `requests.Sweep`. No pass holds many more than `nodes` tokens, however many cells there are."""
    shape = engine.anatomy.shape
    # Before the first difference both runs are the same, so patching there changes nothing.
    first = len(target) - 1 if last_only else shared_length([source, target])
    positions = range(first, len(target))
    sites = {name: "output" if name == "final" else name for name in components}
    layers = {name: engine.anatomy.layers_with(site)[-1 if name == "final" else 0 :] for name, site in sites.items()}
    points = [(0, position + len(source) - len(target)) for position in positions]
    with engine.float32():
        watch: Watch = dict.fromkeys(sites.values(), points) if points else {}
        ends, seen = _differences(engine, [Run(source), Run(target)], answers, watch)
        result = {"source": ends[0], "target": ends[1]}
        cells = []
        for name, site in sites.items():
            heads = range(shape.heads_per_layer) if name == "head" else [None]
            grid = result[name] = np.full((shape.layers, len(target), len(heads)), np.nan, dtype=np.float32)
            grid[layers[name]] = ends[1]
            cells += [
                (grid, Patch(site, layer, position, value, head))
                for layer in layers[name]
                for position, value in zip(positions, seen[site][layer] if points else (), strict=True)
                for head in heads
            ]
        cells.sort(key=lambda cell: cell[1].layer)  # cells that start together fill the same passes
        for group in _groups(cells, len(target), nodes):
            values, _ = _differences(engine, [Run(target, patch) for _, patch in group], answers, {})
            for (grid, patch), value in zip(group, values, strict=True):
                grid[patch.layer, patch.position, patch.head or 0] = value
    for name in sites:
        result[name] = result[name][:, first if last_only else 0 :, slice(None) if name == "head" else 0]
    return result


def _groups(cells: list[tuple[np.ndarray, Patch]], length: int, nodes: int) -> Iterator[list[tuple[np.ndarray, Patch]]]:
    # Each cell also holds a row of indices as long as the prompt, worth about a token per 256 entries.
    sizes = np.cumsum([length - patch.position + length / 256 for _, patch in cells])
    edges = [0, *(np.flatnonzero(np.diff(sizes // max(nodes, length))) + 1), len(cells)]
    return (cells[a:b] for a, b in pairwise(edges) if b > a)


def _differences(engine: Engine, runs: list[Run], answers: list[int], watch: Watch) -> tuple[np.ndarray, Seen]:
    values = np.zeros(len(runs), dtype=np.float32)

    def note(indices: np.ndarray, rows: np.ndarray, logits: Tensor) -> None:
        values[indices] = (logits[:, 0] - logits[:, 1]).cpu().numpy()[rows]

    last = [(index, len(run.tokens) - 1) for index, run in enumerate(runs)]
    return values, engine.forward(runs, Read(last, note, answers), watch)
