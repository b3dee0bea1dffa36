"""Answers `Inspect` requests: one pass for all of them, reduced to small arrays beside the model."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ...errors import NotApplicable
from ..backend import Shape
from ..encoding import Encoder
from ..requests import Inspect
from .attribution import head_contributions, logit_direction
from .engine import Engine
from .forest import Point, TokenSequence
from .hooks import Activations
from .prefixes import PrefixCache
from .scoring import Scoring

EPSILON = 1e-8

# Each prompt's last token, or the token where its readout is read; the reference's last token, or all of its tokens.
Where = Literal["last", "readout", "reference", "every"]


def inspect(
    engine: Engine, encoder: Encoder, requests: Sequence[Inspect], prefixes: PrefixCache | None = None
) -> list[dict[str, np.ndarray]]:
    scoring = Scoring(encoder, [score for request in requests for score in request.scores])
    sequences = list(scoring.sequences)
    watch: dict[str, list[Point]] = defaultdict(list)
    inspections = [_Inspection(engine, encoder, request) for request in requests]
    for inspection in inspections:
        inspection.add_to(sequences, watch)
    activations = engine.forward(sequences, scoring.reader, dict(watch), prefixes)

    scores = iter(scoring.results())
    results = []
    for inspection in inspections:
        result = inspection.reduce(activations)
        if inspection.request.continuations:
            result["scores"] = torch.stack([next(scores) for _ in inspection.request.scores]).numpy()
        results.append(result)
    return results


class _Inspection:
    """One request: first which activations it needs, then what it makes of them."""

    def __init__(self, engine: Engine, encoder: Encoder, request: Inspect) -> None:
        self.engine, self.encoder, self.request = engine, encoder, request
        self.shape = engine.anatomy.shape
        self._right_tokens: list[int] = []
        self._wrong_tokens: list[int] = []
        self._rows: dict[tuple[str, Where], slice] = {}  # its share of the points watched at a site
        self._activations: Activations = {}

    def add_to(self, sequences: list[TokenSequence], watch: dict[str, list[Point]]) -> None:
        request = self.request
        points: dict[Where, list[Point]] = defaultdict(list)
        for prompt in (request.prompt, *request.variants):
            tokens = self.encoder.prompt(prompt)
            points["last"].append((len(sequences), len(tokens) - 1))
            sequences.append(TokenSequence(tokens, request.mask))
            if request.readout:
                tokens, self._right_tokens, self._wrong_tokens = self.encoder.readout(prompt, request.readout)
                points["readout"].append((len(sequences), len(tokens) - 1))
                sequences.append(TokenSequence(tokens, request.mask))
        reference, last_position = points["last"][0]
        points["reference"] = [(reference, last_position)]
        points["every"] = [(reference, position) for position in range(last_position + 1)]

        for name in request.parts:
            part = _PARTS[name]
            for site in part.sites:
                if (site, part.where) not in self._rows:
                    first = len(watch[site])
                    watch[site] += points[part.where]
                    self._rows[site, part.where] = slice(first, len(watch[site]))

    def reduce(self, activations: Activations) -> dict[str, np.ndarray]:
        self._activations = activations
        return {name: _PARTS[name].reduce(self).cpu().numpy() for name in self.request.parts}

    def residual(self) -> Tensor:
        return stack_layers(self._by_layer("output", "last"), self.shape)

    def lens(self) -> Tensor:
        hidden = stack_layers(self._by_layer("output", "readout"), self.shape)
        pieces = []
        for rows in hidden.flatten(0, 1).to(self.engine.module.dtype).split(2 * self.engine.logit_rows()):
            probabilities = self.engine.logits(rows).softmax(-1)
            right = probabilities[:, self._right_tokens].amax(-1)
            wrong = probabilities[:, self._wrong_tokens].amax(-1)
            pieces.append(torch.stack([right, wrong], -1))
        return torch.cat(pieces).unflatten(0, hidden.shape[:2])

    def attribution(self) -> Tensor:
        anatomy = self.engine.anatomy
        final = self._by_layer("output", "readout")[self.shape.layers - 1]
        token = self._right_tokens[0]
        if len(self._right_tokens) > 1:  # take the one that the model likes best
            token = self._right_tokens[int(self.engine.logits(final[:1], self._right_tokens).argmax())]
        direction = logit_direction(anatomy, final.float(), token)
        projected = self._by_layer("attention", "readout")
        contributions = {}
        for layer, heads in self._by_layer("head", "readout").items():
            contributions[layer] = head_contributions(anatomy, layer, heads, projected[layer], direction)
        return stack_layers(contributions, self.shape)

    def allocation(self) -> Tensor:
        weights = stack_layers(self._by_layer("weights", "reference"), self.shape)[0]
        starts, ends = np.array(self.encoder.offsets(self.request.prompt)).T
        means = []
        for first, last in self.request.spans:
            tokens = np.flatnonzero((ends > first) & (starts < last))
            if not len(tokens):
                raise NotApplicable("A span of the prompt holds no token that the model reads.")
            means.append(weights[:, :, torch.from_numpy(tokens)].mean(-1))
        return torch.stack(means)

    def sensitivity(self) -> Tensor:
        heads = stack_heads(self._by_layer("head", "last"), self.shape)
        reference, variants = heads[0], heads[1:]
        return (variants - reference).norm(dim=-1) / (reference.norm(dim=-1) + EPSILON)

    def means(self) -> Tensor:
        return stack_heads(self._by_layer("head", "every"), self.shape).mean(0)

    def _by_layer(self, site: str, where: Where) -> dict[int, Tensor]:
        return {layer: values[self._rows[site, where]] for layer, values in self._activations[site].items()}


def stack_layers(by_layer: dict[int, Tensor], shape: Shape) -> Tensor:
    """[row, layer, …] in float32, with NaN in the layers that lack the site."""
    lacking = torch.full_like(next(iter(by_layer.values())), torch.nan, dtype=torch.float32)
    return torch.stack([by_layer.get(layer, lacking).to(lacking) for layer in range(shape.layers)], 1)


def stack_heads(by_layer: dict[int, Tensor], shape: Shape) -> Tensor:
    """[row, layer, head, width]. Where layers differ in width, the narrower heads end in zeros."""
    widest = max(values.shape[-1] for values in by_layer.values()) // shape.heads_per_layer
    padded = {}
    for layer, values in by_layer.items():
        heads = values.unflatten(1, (shape.heads_per_layer, -1))
        padded[layer] = pad(heads, (0, widest - heads.shape[-1]))
    return stack_layers(padded, shape)


class _Part(NamedTuple):
    sites: tuple[str, ...]
    where: Where
    reduce: Callable[[_Inspection], Tensor]


_PARTS = {
    "residual": _Part(("output",), "last", _Inspection.residual),
    "lens": _Part(("output",), "readout", _Inspection.lens),
    "attribution": _Part(("output", "head", "attention"), "readout", _Inspection.attribution),
    "allocation": _Part(("weights",), "reference", _Inspection.allocation),
    "sensitivity": _Part(("head",), "last", _Inspection.sensitivity),
    "means": _Part(("head",), "every", _Inspection.means),
}
