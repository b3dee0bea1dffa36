"""Answers `Inspect` requests: one pass for all of them, reduced to small arrays beside the model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from ...errors import NotApplicable
from ..encoding import Encoder
from ..requests import Inspect
from .attribution import head_contributions, logit_direction
from .engine import Engine
from .forest import Run
from .hooks import Point, Seen
from .scoring import scoring

EPSILON = 1e-8


@dataclass
class _Plan:
    """Where one request's activations are among all that are watched."""

    request: Inspect
    right: list[int] = field(default_factory=list)
    wrong: list[int] = field(default_factory=list)
    rows: dict[tuple[str, str], slice] = field(default_factory=dict)


# For each part: the sites it needs, and at which tokens.
_NEEDS = {
    "residual": (("output",), "last"),
    "lens": (("output",), "readout"),
    "attribution": (("output", "head", "attention"), "readout"),
    "allocation": (("weights",), "reference"),
    "sensitivity": (("head",), "last"),
    "means": (("head",), "every"),
}


def inspect(engine: Engine, encoder: Encoder, requests: Sequence[Inspect]) -> list[dict[str, np.ndarray]]:
    runs, read, totals = scoring([(encoder.scored(score), r.mask) for r in requests for score in r.scores])
    watch: dict[str, list[Point]] = defaultdict(list)
    plans = []
    for request in requests:
        plan = _Plan(request)
        points: dict[str, list[Point]] = defaultdict(list)
        for prompt in (request.prompt, *request.variants):
            tokens = encoder.prompt(prompt)
            points["last"].append((len(runs), len(tokens) - 1))
            points["every"] = points["every"] or [(len(runs), position) for position in range(len(tokens))]
            runs.append(Run(tokens, request.mask))
            if request.readout:
                tokens, plan.right, plan.wrong = encoder.readout(prompt, request.readout)
                points["readout"].append((len(runs), len(tokens) - 1))
                runs.append(Run(tokens, request.mask))
        points["reference"] = points["last"][:1]
        for site, where in dict.fromkeys((s, _NEEDS[part][1]) for part in request.parts for s in _NEEDS[part][0]):
            plan.rows[site, where] = slice(len(watch[site]), len(watch[site]) + len(points[where]))
            watch[site] += points[where]
        plans.append(plan)
    seen = engine.forward(runs, read, dict(watch))
    results = [_Reducer(engine, encoder, plan, seen).result() for plan in plans]
    scores = totals.split([len(request.scores) * len(request.continuations) for request in requests])
    for request, result, own in zip(requests, results, scores, strict=True):
        if request.continuations:
            result["scores"] = own.view(len(request.scores), -1).numpy()
    return results


class _Reducer:
    def __init__(self, engine: Engine, encoder: Encoder, plan: _Plan, seen: Seen) -> None:
        self.engine, self.encoder, self.plan, self.seen = engine, encoder, plan, seen
        self.shape = engine.anatomy.shape

    def result(self) -> dict[str, np.ndarray]:
        return {part: getattr(self, part)().cpu().numpy() for part in self.plan.request.parts}

    def _get(self, site: str, where: str) -> dict[int, Tensor]:
        return {layer: values[self.plan.rows[site, where]] for layer, values in self.seen[site].items()}

    def _stack(self, by_layer: dict[int, Tensor]) -> Tensor:
        """[row, layer, …], with NaN in the layers that lack the site."""
        lacking = torch.full_like(next(iter(by_layer.values())), torch.nan, dtype=torch.float32)
        layers = [by_layer.get(layer, lacking).to(lacking) for layer in range(self.shape.layers)]
        return torch.stack(layers, 1)

    def _by_head(self, where: str) -> Tensor:
        return self._stack(self._get("head", where)).unflatten(2, (self.shape.heads_per_layer, -1))

    def residual(self) -> Tensor:
        return self._stack(self._get("output", "last"))

    def lens(self) -> Tensor:
        hidden = self._stack(self._get("output", "readout"))
        pieces = []
        for rows in hidden.flatten(0, 1).to(self.engine.module.dtype).split(2 * self.engine.logit_rows()):
            shares = self.engine.logits(rows).softmax(-1)
            pieces.append(torch.stack([shares[:, ids].amax(-1) for ids in (self.plan.right, self.plan.wrong)], -1))
        return torch.cat(pieces).unflatten(0, hidden.shape[:2])

    def attribution(self) -> Tensor:
        anatomy, right = self.engine.anatomy, self.plan.right
        final = self._get("output", "readout")[self.shape.layers - 1]
        token = right[int(self.engine.logits(final[:1], right).argmax())] if len(right) > 1 else right[0]
        projected = self._get("attention", "readout")
        with self.engine.float32():
            direction = logit_direction(anatomy, final.float(), [token])
        return self._stack(
            {
                layer: head_contributions(anatomy, layer, heads.float(), projected[layer].float(), direction)
                for layer, heads in self._get("head", "readout").items()
            }
        )

    def allocation(self) -> Tensor:
        weights = self._stack(self._get("weights", "reference"))[0]
        starts, ends = np.array(self.encoder.offsets(self.plan.request.prompt)).T
        inside = [np.flatnonzero((ends > first) & (starts < last)) for first, last in self.plan.request.spans]
        if not all(len(tokens) for tokens in inside):
            raise NotApplicable("A span of the prompt holds no token that the model reads, so it gets no attention.")
        return torch.stack([weights[:, :, tokens].mean(-1) for tokens in inside])

    def sensitivity(self) -> Tensor:
        heads = self._by_head("last")
        return (heads[1:] - heads[0]).norm(dim=-1) / (heads[0].norm(dim=-1) + EPSILON)

    def means(self) -> Tensor:
        return self._by_head("every").mean(0)
