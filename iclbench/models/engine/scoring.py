"""Log-probabilities of continuations."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...errors import IclError
from ..encoding import Scored
from ..requests import HeadMask
from .engine import Engine, Read
from .forest import Run

Items = Sequence[tuple[Scored, HeadMask | None]]


def scoring(items: Items) -> tuple[list[Run], Read, Tensor]:
    """The runs, what to read from them, and where the totals will be: one per continuation, item after item."""
    runs: list[Run] = []
    points: list[tuple[int, int]] = []
    targets: list[int] = []
    for scored, mask in items:
        for tokens in scored.sequences:
            points += [(len(runs), position) for position in range(scored.start - 1, len(tokens) - 1)]
            targets += tokens[scored.start :]
            runs.append(Run(tokens[:-1], mask))  # nothing is predicted from the last token
    owners, wanted = torch.tensor([run for run, _ in points]), np.array(targets)
    totals = torch.zeros(len(runs), dtype=torch.float64)

    def add(indices: np.ndarray, rows: np.ndarray, logits: Tensor) -> None:
        values = (logits[rows, wanted[indices]] - _log_total(logits)[rows]).cpu().double()
        if values.isnan().any():
            raise IclError("The model gave NaN scores. Check its weights, or try dtype=float32.")
        totals.index_add_(0, owners[indices], values)

    return runs, Read(points, add), totals


def _log_total(logits: Tensor) -> Tensor:
    """Over a whole vocabulary, log_softmax loses up to 1e-4 to rounding, more on some CPUs than on others.

    Taking it in halves stays within 1e-4 both of the exact value and of what other tools report.
    """
    return torch.logaddexp(*(half.amax(-1) - half.log_softmax(-1).amax(-1) for half in logits.chunk(2, -1)))


def log_probabilities(engine: Engine, items: Items) -> Tensor:
    """Differentiable where gradients are on."""
    runs, read, totals = scoring(items)
    engine.forward(runs, read)
    return totals
