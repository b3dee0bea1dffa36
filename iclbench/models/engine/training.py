"""Learns one gain per attention head. The model's own weights never change."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import kl_div

from ..batching import split
from ..encoding import Encoder, Tokens
from ..requests import Score, Train
from .engine import Engine, LogitReader
from .forest import TokenSequence
from .hooks import intercept
from .scoring import log_probabilities

GAIN_RANGE = (0.0, 2.0)


def train(engine: Engine, encoder: Encoder, request: Train) -> np.ndarray:
    """The gains, as [layer, head]."""
    anatomy, shape = engine.anatomy, engine.anatomy.shape
    gains = torch.ones(shape.layers, shape.heads_per_layer, requires_grad=True)
    optimizer = torch.optim.Adam([gains], request.rate)
    # The rate falls to zero, so that the last steps settle instead of following their own few trials.
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, len(request.steps))
    neutral_texts = encoder.encode(request.neutral)

    def scaled(layer: int, heads: Tensor) -> Tensor:
        return heads * gains[layer].to(heads).repeat_interleave(heads.shape[-1] // shape.heads_per_layer)

    for number, questions in enumerate(request.steps):
        neutral = neutral_texts[number % len(neutral_texts)][: encoder.context]
        original = _predictions(engine, neutral)
        with ExitStack() as stack, torch.enable_grad():
            for layer in anatomy.layers_with("head"):
                stack.enter_context(intercept(anatomy.site("head", layer), partial(scaled, layer)))
            for part in split(questions, lambda _: engine.budget.gradient_tokens):
                (_loss(engine, encoder, part) / len(questions)).backward()
            drift = kl_div(_predictions(engine, neutral), original, reduction="batchmean", log_target=True)
            (request.kl_weight * drift).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        gains.data.clamp_(*GAIN_RANGE)
    return gains.detach().numpy()


def _loss(engine: Engine, encoder: Encoder, questions: Sequence[Score]) -> Tensor:
    """Cross-entropy among each question's continuations, of which the first is right."""
    right_answers = [scores.log_softmax(0)[0] for scores in log_probabilities(engine, encoder, questions)]
    return -torch.stack(right_answers).sum()


def _predictions(engine: Engine, tokens: Tokens) -> Tensor:
    """Log-probabilities of the next token, at every position."""
    pieces: list[Tensor] = []
    points = [(0, position) for position in range(len(tokens))]
    reader = LogitReader(points, lambda _, rows, logits: pieces.append(logits[rows].log_softmax(-1)))
    engine.forward([TokenSequence(tokens)], reader)
    return torch.cat(pieces)
