"""Log-probabilities of continuations."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..encoding import Scored
from ..requests import HeadMask
from .engine import Engine, Read
from .forest import Run


def log_probabilities(engine: Engine, items: Sequence[tuple[Scored, HeadMask | None]]) -> Tensor:
    """One value per continuation, item after item. Differentiable where gradients are on."""
    runs: list[Run] = []
    points, targets = [], []
    for scored, mask in items:
        for tokens in scored.sequences:
            points += [(len(runs), position) for position in range(scored.start - 1, len(tokens) - 1)]
            targets += tokens[scored.start :]
            runs.append(Run(tokens[:-1], mask))  # nothing is predicted from the last token
    owners, wanted = torch.tensor([run for run, _ in points]), np.array(targets)
    totals = torch.zeros(len(runs), dtype=torch.float64)

    def add(indices: np.ndarray, rows: np.ndarray, logits: Tensor) -> None:
        totals.index_add_(0, owners[indices], logits.log_softmax(-1)[rows, wanted[indices]].cpu().double())

    engine.forward(runs, Read(points, add))
    return totals
