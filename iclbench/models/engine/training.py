"""Learns one gain per attention head. The model's own weights never change."""

from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import kl_div

from ..batching import split
from ..encoding import Encoder, Tokens
from ..requests import Score, Train
from .engine import Engine, Read
from .forest import Run
from .hooks import intercept
from .scoring import log_probabilities

GAIN_RANGE = (0.0, 2.0)
GRAPH_TOKENS = 640  # a backward pass needs every layer's activations, so a step is taken in parts


def train(engine: Engine, encoder: Encoder, request: Train) -> np.ndarray:
    shape = engine.anatomy.shape
    gains = torch.ones(shape.layers, shape.heads_per_layer, requires_grad=True)
    optimizer = torch.optim.Adam([gains], request.rate)
    # The rate falls to zero, so that the last steps settle instead of following their own few trials.
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, len(request.steps))
    texts = encoder.encode(request.neutral)

    def scaled(layer: int, heads: Tensor) -> Tensor:
        return heads * gains[layer].to(heads).repeat_interleave(heads.shape[-1] // shape.heads_per_layer)

    for number, step in enumerate(request.steps):
        text = texts[number % len(texts)][: encoder.context]
        original = _predictions(engine, text)
        with ExitStack() as stack, torch.enable_grad():
            for layer in engine.anatomy.layers_with("head"):
                stack.enter_context(intercept(*engine.anatomy.site("head", layer), partial(scaled, layer)))
            for part in split(step, lambda _: GRAPH_TOKENS):
                (_loss(engine, encoder, part) / len(step)).backward()
            drift = kl_div(_predictions(engine, text), original, reduction="batchmean", log_target=True)
            (request.closeness * drift).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        gains.data.clamp_(*GAIN_RANGE)
    return gains.detach().numpy()


def _loss(engine: Engine, encoder: Encoder, questions: list[Score]) -> Tensor:
    """Cross-entropy among each question's continuations, of which the first is right."""
    scores = log_probabilities(engine, [(encoder.scored(question), None) for question in questions])
    choices = scores.split([len(question.continuations) for question in questions])
    return -torch.stack([own.log_softmax(0)[0] for own in choices]).sum()


def _predictions(engine: Engine, tokens: Tokens) -> Tensor:
    """Log-probabilities of the next token, at every position."""
    pieces: list[Tensor] = []
    points = [(0, position) for position in range(len(tokens))]
    engine.forward([Run(tokens)], Read(points, lambda _, rows, logits: pieces.append(logits[rows].log_softmax(-1))))
    return torch.cat(pieces)
