"""Answers `Capture` requests: activations as they are, with nothing reduced."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..encoding import Encoder
from ..requests import Capture
from .anatomy import Anatomy
from .engine import Engine
from .forest import Point, TokenSequence
from .inspection import stack_heads, stack_layers
from .prefixes import PrefixCache

_SITES = {"residual": "output", "heads": "head", "attention": "weights"}


def capture(
    engine: Engine, encoder: Encoder, requests: Sequence[Capture], prefixes: PrefixCache | None = None
) -> list[dict[str, np.ndarray]]:
    """See `requests.Capture`."""
    sequences = [TokenSequence(encoder.prompt(request.prompt), request.mask) for request in requests]
    watch: dict[str, list[Point]] = defaultdict(list)
    rows_of: dict[tuple[int, str], slice] = {}  # by request and part: its share of the points watched at the site
    for index, request in enumerate(requests):
        length = len(sequences[index].tokens)
        positions = [length - 1] if request.last_only else range(length)
        for part in request.parts:
            points = watch[_SITES[part]]
            rows_of[index, part] = slice(len(points), len(points) + len(positions))
            points += [(index, position) for position in positions]
    activations = engine.forward(sequences, watch=dict(watch), prefixes=prefixes)

    shape = engine.anatomy.shape
    results: list[dict[str, np.ndarray]] = [{} for _ in requests]
    for (index, part), rows in rows_of.items():
        by_layer = {layer: values[rows] for layer, values in activations[_SITES[part]].items()}
        if part == "residual":
            stacked = stack_layers(by_layer, shape).transpose(0, 1)
        elif part == "heads":
            stacked = stack_heads(by_layer, shape).transpose(0, 1)
        else:  # rows of attention weights are as long as the batch's longest prompt
            length = len(sequences[index].tokens)
            by_layer = {layer: weights[..., :length] for layer, weights in by_layer.items()}
            stacked = stack_layers(by_layer, shape).permute(1, 2, 0, 3)
        results[index][part] = stacked.cpu().numpy()
    return results


def captured_bytes(anatomy: Anatomy, request: Capture, length: int) -> int:
    """About how large the result is, for a prompt of this many tokens."""
    width = anatomy.config.hidden_size
    per_token = {"residual": width, "heads": width, "attention": anatomy.shape.heads_per_layer * length}
    tokens = 1 if request.last_only else length
    return 4 * anatomy.shape.layers * tokens * sum(per_token[part] for part in request.parts)
