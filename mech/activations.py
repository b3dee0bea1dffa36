"""A model's activations as plain arrays, for analyses of your own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from iclbench.errors import IclError
from iclbench.models.model import MaskLike, Model, as_intervention
from iclbench.models.requests import Capture, Prompt

PARTS = ("residual", "heads", "attention")


@dataclass(frozen=True)
class Activations:
    """Of one prompt, in float32. A part that wasn't asked for is None, and a layer without attention holds NaN."""

    tokens: list[str]
    residual: np.ndarray | None = None  # [layer, token, width]: each block's output
    heads: np.ndarray | None = None  # [layer, token, head, width]: each head's output, before the output projection
    attention: np.ndarray | None = None  # [layer, head, token, attended token]


def activations(
    model: Model,
    prompts: Iterable[str | Prompt],
    parts: Sequence[str] = ("residual",),
    *,
    last_only: bool = False,
    chat: bool = False,
    mask: MaskLike = (),
) -> list[Activations]:
    """Of raw texts, of texts as a user's turn (`chat`), or of prompts such as `study.prompt(trial)`.

    With `last_only`, the token axis holds only the last token. It still attends to all of them.
    """
    if isinstance(prompts, str | Prompt):
        raise IclError("activations takes a list of prompts: write [prompt].")
    parts = (parts,) if isinstance(parts, str) else tuple(dict.fromkeys(parts))
    if not parts or not set(parts) <= set(PARTS):
        raise IclError(f"The parts {list(parts)} can't be read. Choose one or more of: {', '.join(PARTS)}.")
    intervention = as_intervention(mask)
    requests = []
    for given in prompts:
        prompt = given if isinstance(given, Prompt) else Prompt.of(given, chat=chat)
        requests.append(Capture(prompt, parts, last_only, intervention))
    results = model.run_unkept(requests)
    encoder = model.backend.encoder
    return [
        Activations(encoder.pieces(encoder.prompt(request.prompt)), **arrays)
        for request, arrays in zip(requests, results, strict=True)
    ]
