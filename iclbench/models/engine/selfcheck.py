"""Compares the engine's shortcuts with the model's own forward pass, and turns on those that agree with it."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..devices import is_out_of_memory
from .engine import Engine, LogitReader
from .forest import TokenSequence
from .hooks import Activations, Watch
from .override import overridden
from .precision import model_in_float32

# As shares of the logits' spread. In float32, rounding can't hide a mistake. Quantised layers round whatever they get.
_FLOAT32_TOLERANCE = 2e-3
_QUANTISED_TOLERANCE = 0.05
_LAST_TOKENS = [(0, 8), (1, 7)]


@torch.no_grad()
def enable_shortcuts(engine: Engine) -> None:
    anatomy = engine.anatomy
    if not anatomy.layers:
        return
    with ExitStack() as stack:
        if not anatomy.is_quantised:
            stack.enter_context(model_in_float32(anatomy))
        # Shrink windows and chunks until this short input feels them.
        if getattr(anatomy.config, "sliding_window", None):
            stack.enter_context(overridden(anatomy.config, "sliding_window", 4))
        stack.enter_context(overridden(engine, "budget", replace(engine.budget, block_tokens=6)))

        expected, activations = _logits(engine, {"output": _LAST_TOKENS})
        last_output = activations["output"][anatomy.shape.layers - 1]
        engine.has_lens = _agrees(engine, lambda: engine.embedding.unembed(last_output), expected)
        if not anatomy.can_share_prefixes:
            return
        engine.shares_prefixes = True
        engine.shares_prefixes = engine.has_lens and _agrees(engine, lambda: _logits(engine, {})[0], expected)
    if not engine.shares_prefixes:
        warnings.warn(
            f"This {anatomy.config.model_type} model gives other results when prompts share their prefixes, so each "
            "prompt is computed whole. That is slower, and the results are right.",
            stacklevel=1,
        )


def _logits(engine: Engine, watch: Watch) -> tuple[Tensor, Activations]:
    """Of two sequences with a common prefix, each at its last token."""
    words = np.random.default_rng(0).integers(min(engine.anatomy.config.vocab_size, 1000), size=13).tolist()
    sequences = [TokenSequence(tuple(words[:9])), TokenSequence(tuple(words[:4] + words[9:]))]
    pieces: list[Tensor] = []
    reader = LogitReader(_LAST_TOKENS, lambda _, rows, logits: pieces.append(logits[rows]))
    activations = engine.forward(sequences, reader, watch)
    return torch.cat(pieces), activations


def _agrees(engine: Engine, compute: Callable[[], Tensor], expected: Tensor) -> bool:
    try:
        difference = (compute().to(expected.device) - expected).abs()
    except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
        if is_out_of_memory(error):
            raise
        return False  # an architecture that doesn't work as the shortcut assumes
    if engine.anatomy.is_quantised:
        return bool(difference.mean() < _QUANTISED_TOLERANCE * expected.std())
    return bool(difference.max() < _FLOAT32_TOLERANCE * expected.std())
