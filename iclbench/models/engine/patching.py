"""Activation patching: every patched run is one more branch of the same forest."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...errors import NotApplicable
from ..common_prefix import shared_length
from ..encoding import Encoder, Tokens
from ..requests import LayerSpan, PatchSpans, PatchSweep
from .engine import Engine, LogitReader
from .forest import Patch, Point, TokenSequence
from .hooks import Activations, Watch
from .precision import model_in_float32
from .prefixes import PrefixCache


class _Run(NamedTuple):
    sequence: TokenSequence
    answers: list[int]  # the two tokens whose logits are compared after it


class _Cell(NamedTuple):
    component: str
    patch: Patch


def patch_each(
    engine: Engine, encoder: Encoder, request: PatchSweep, prefixes: PrefixCache | None
) -> dict[str, np.ndarray]:
    """See `requests.PatchSweep`. `prefixes` must hold only what patching computed, which is in float32."""
    shape = engine.anatomy.shape
    source, target, answers = encoder.aligned(request)
    # Before the first difference both prompts are the same, so patching there changes nothing.
    opening = shared_length([source[:-1], target[:-1]])
    surplus = len(target) - len(source)
    first = len(target) - 1 if request.last_only else opening + max(surplus, 0)
    positions = range(first, len(target))
    source_points = [(0, position - surplus) for position in positions]
    watch: Watch = {_site(component): source_points for component in request.components}

    with _in_float32(engine):
        unpatched = [_Run(TokenSequence(source), answers), _Run(TokenSequence(target), answers)]
        (source_difference, target_difference), activations = _logit_differences(engine, unpatched, watch, prefixes)
        grids: dict[str, np.ndarray] = {}  # each [layer, position, head]
        cells: list[_Cell] = []
        for component in request.components:
            heads = shape.heads_per_layer if component == "head" else 1
            grids[component] = np.full((shape.layers, len(target), heads), np.nan, dtype=np.float32)
            grids[component][_layers(engine, component), :opening] = target_difference
            cells += _cells(engine, component, positions, activations)
        cells.sort(key=lambda cell: cell.patch.layer)  # cells that start together fill the same passes
        # On average a cell is computed in half of the layers.
        for group in _groups(cells, len(target), 2 * engine.budget.forest_tokens):
            patched = [_Run(TokenSequence(target, patch=cell.patch), answers) for cell in group]
            differences, _ = _logit_differences(engine, patched, {}, prefixes)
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
                yield _Cell(component, Patch(site, position, {layer: value}, head))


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


class _SpanCell(NamedTuple):
    request: int
    number: int  # among the request's spans
    target: _Run
    site: str
    position: int
    layers: list[int]
    point: int  # which of the site's watched points it copies

    def patched(self, sources: Activations | None) -> _Run:
        """Without `sources`, it takes its values from the pass that it runs in."""
        values: dict[int, Tensor | int] = {}
        for layer in self.layers:
            values[layer] = self.point if sources is None else sources[self.site][layer][self.point]
        patch = Patch(self.site, self.position, values)
        return _Run(TokenSequence(self.target.sequence.tokens, patch=patch), self.target.answers)


def patch_spans(engine: Engine, encoder: Encoder, requests: Sequence[PatchSpans]) -> list[dict[str, np.ndarray]]:
    """See `requests.PatchSpans`. Sources, targets and patched runs are one forest, so nothing is computed twice."""
    unpatched: list[_Run] = []  # each request's source, then its target
    cells: list[_SpanCell] = []
    points: dict[str, list[Point]] = {}
    for index, request in enumerate(requests):
        source, target, answers = encoder.paired(request.source, request.target, request.answers)
        unpatched += [_Run(TokenSequence(source), answers), _Run(TokenSequence(target), answers)]
        for number, span in enumerate(request.spans):
            layers = [layer for layer in engine.anatomy.layers_with(span.component) if layer in span.layers]
            if layers:
                back = _tokens_from_end(span, source, target)
                watched = points.setdefault(span.component, [])
                position = len(target) - back
                cells.append(_SpanCell(index, number, unpatched[-1], span.component, position, layers, len(watched)))
                watched.append((2 * index, len(source) - back))

    watch: Watch = dict(points)
    longest = max(len(run.sequence.tokens) for run in unpatched)
    with _in_float32(engine):
        if engine.walks and not engine.anatomy.uses_long_rope(longest):
            differences, _ = _logit_differences(engine, unpatched + [cell.patched(None) for cell in cells], watch)
        else:  # the runs may not all go through the model together, so the sources go first
            differences, sources = _logit_differences(engine, unpatched, watch)
            patched, _ = _logit_differences(engine, [cell.patched(sources) for cell in cells], {})
            differences = np.concatenate([differences, patched])

    results = []
    for index, request in enumerate(requests):
        by_span = np.full(len(request.spans), np.nan, dtype=np.float32)
        results.append({"source": differences[2 * index], "target": differences[2 * index + 1], "patched": by_span})
    for cell, difference in zip(cells, differences[len(unpatched) :], strict=True):
        results[cell.request]["patched"][cell.number] = difference
    return results


def _tokens_from_end(span: LayerSpan, source: Tokens, target: Tokens) -> int:
    """Where the span's token stands: 1 for the last."""
    if span.token == "last token":
        return 1
    common_ending = shared_length([source[::-1], target[::-1]])
    return min(common_ending + 1, len(source), len(target))


def _in_float32(engine: Engine) -> AbstractContextManager[None]:
    if engine.anatomy.is_quantised and engine.module.dtype != torch.float32:
        raise NotApplicable(
            "Patching computes in float32, to which quantised weights can't be converted. "
            "Add dtype=float32 to the spec, or patch the unquantised model."
        )
    return model_in_float32(engine.anatomy)


def _logit_differences(
    engine: Engine, runs: Sequence[_Run], watch: Watch, prefixes: PrefixCache | None = None
) -> tuple[np.ndarray, Activations]:
    differences = np.zeros(len(runs), dtype=np.float32)
    if not runs:
        return differences, {}
    answers = np.array([run.answers for run in runs])
    tokens = np.unique(answers)
    columns = np.searchsorted(tokens, answers)  # [run, 2]

    def note(points: np.ndarray, rows: np.ndarray, logits: Tensor) -> None:
        values = logits.cpu().numpy()
        differences[points] = values[rows, columns[points, 0]] - values[rows, columns[points, 1]]

    sequences = [run.sequence for run in runs]
    last_tokens = [(index, len(sequence.tokens) - 1) for index, sequence in enumerate(sequences)]
    activations = engine.forward(sequences, LogitReader(last_tokens, note, tokens.tolist()), watch, prefixes)
    return differences, activations
