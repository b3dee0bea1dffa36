"""Activation patching: every cell of the grid is one more branch of the same forest."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...errors import NotApplicable
from ..encoding import Encoder, shared_length
from ..requests import PatchSweep
from .engine import Engine, LogitReader
from .forest import Patch, TokenSequence
from .hooks import Activations, Watch
from .precision import model_in_float32


class _Cell(NamedTuple):
    component: str
    patch: Patch


def patch_each(engine: Engine, encoder: Encoder, request: PatchSweep) -> dict[str, np.ndarray]:
    """See `requests.PatchSweep`."""
    anatomy = engine.anatomy
    if anatomy.is_quantised and engine.module.dtype != torch.float32:
        raise NotApplicable(
            "Patching computes in float32, to which quantised weights can't be converted. "
            "Add dtype=float32 to the spec, or patch the unquantised model."
        )
    source, target, answers = encoder.aligned(request)
    # Before the first difference both prompts are the same, so patching there changes nothing.
    first = len(target) - 1 if request.last_only else shared_length([source, target])
    positions = range(first, len(target))
    source_points = [(0, position + len(source) - len(target)) for position in positions]
    watch: Watch = {_site(component): source_points for component in request.components}

    with model_in_float32(anatomy):
        unpatched = [TokenSequence(source), TokenSequence(target)]
        (source_difference, target_difference), activations = _logit_differences(engine, unpatched, answers, watch)
        grids: dict[str, np.ndarray] = {}  # each [layer, position, head]
        cells: list[_Cell] = []
        for component in request.components:
            heads = anatomy.shape.heads_per_layer if component == "head" else 1
            grids[component] = np.full((anatomy.shape.layers, len(target), heads), np.nan, dtype=np.float32)
            grids[component][_layers(engine, component)] = target_difference
            cells += _cells(engine, component, positions, activations)
        cells.sort(key=lambda cell: cell.patch.layer)  # cells that start together fill the same passes
        # On average a cell is computed in half of the layers.
        for group in _groups(cells, len(target), 2 * engine.budget.forest_tokens):
            patched = [TokenSequence(target, patch=cell.patch) for cell in group]
            differences, _ = _logit_differences(engine, patched, answers, {})
            for (component, patch), difference in zip(group, differences, strict=True):
                grids[component][patch.layer, patch.position, patch.head or 0] = difference

    result = {"source": source_difference, "target": target_difference}
    for component, grid in grids.items():
        if request.last_only:
            grid = grid[:, -1:]
        result[component] = grid if component == "head" else grid[:, :, 0]
    return result


def _site(component: str) -> str:
    return "output" if component == "final" else component


def _layers(engine: Engine, component: str) -> list[int]:
    layers = engine.anatomy.layers_with(_site(component))
    return layers[-1:] if component == "final" else layers


def _cells(engine: Engine, component: str, positions: range, source: Activations) -> Iterator[_Cell]:
    site = _site(component)
    heads = range(engine.anatomy.shape.heads_per_layer) if component == "head" else [None]
    for layer in _layers(engine, component):
        for row, position in enumerate(positions):
            value = source[site][layer][row]
            for head in heads:
                yield _Cell(component, Patch(site, layer, position, value, head))


def _groups(cells: Sequence[_Cell], length: int, most_tokens: int) -> Iterator[list[_Cell]]:
    group: list[_Cell] = []
    tokens = 0.0
    for cell in cells:
        # Each cell also holds a row of indices as long as the prompt, worth about a token per 256 entries.
        cell_tokens = length - cell.patch.position + length / 256
        if group and tokens + cell_tokens > most_tokens:
            yield group
            group, tokens = [], 0.0
        group.append(cell)
        tokens += cell_tokens
    if group:
        yield group


def _logit_differences(
    engine: Engine, sequences: list[TokenSequence], answers: list[int], watch: Watch
) -> tuple[np.ndarray, Activations]:
    differences = np.zeros(len(sequences), dtype=np.float32)

    def note(points: np.ndarray, rows: np.ndarray, logits: Tensor) -> None:
        differences[points] = (logits[:, 0] - logits[:, 1]).cpu().numpy()[rows]

    last_tokens = [(index, len(sequence.tokens) - 1) for index, sequence in enumerate(sequences)]
    activations = engine.forward(sequences, LogitReader(last_tokens, note, answers), watch)
    return differences, activations
