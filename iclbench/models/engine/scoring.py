"""Log-probabilities of continuations."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...errors import IclError
from ..encoding import Encoder
from ..requests import Score
from .engine import Engine, LogitReader
from .forest import Point, TokenSequence
from .prefixes import PrefixCache


class Scoring:
    """The sequences that answer some `Score` requests. Pass `reader` to the engine with them, then read `results`."""

    def __init__(self, encoder: Encoder, requests: Sequence[Score]) -> None:
        self.sequences: list[TokenSequence] = []
        points: list[Point] = []
        targets: list[int] = []
        for request in requests:
            scored = encoder.scored(request)
            for tokens in scored.sequences:
                points += [(len(self.sequences), position) for position in range(scored.start - 1, len(tokens) - 1)]
                targets += tokens[scored.start :]
                self.sequences.append(TokenSequence(tokens[:-1], request.mask))  # the last token predicts nothing
        self.reader = LogitReader(points, self._add)
        self._sequence_of_point = torch.tensor([sequence for sequence, _ in points])
        self._targets = np.array(targets)
        self._totals = torch.zeros(len(self.sequences), dtype=torch.float64)
        self._counts = [len(request.continuations) for request in requests]

    def results(self) -> list[Tensor]:
        """For each request: [continuation]."""
        return list(self._totals.split(self._counts)) if self._counts else []

    def _add(self, points: np.ndarray, rows: np.ndarray, logits: Tensor) -> None:
        values = (logits[rows, self._targets[points]] - _log_total(logits)[rows]).cpu().double()
        if values.isnan().any():
            raise IclError("The model gave NaN scores. Check its weights, or try dtype=float32.")
        self._totals.index_add_(0, self._sequence_of_point[points], values)


def _log_total(logits: Tensor) -> Tensor:
    """Over a whole vocabulary, log_softmax loses up to 1e-4 to rounding, more on some CPUs than on others.

    Taking it in halves stays within 1e-4 both of the exact value and of what other tools report.
    """
    first, second = (half.amax(-1) - half.log_softmax(-1).amax(-1) for half in logits.chunk(2, -1))
    return torch.logaddexp(first, second)


def log_probabilities(
    engine: Engine, encoder: Encoder, requests: Sequence[Score], prefixes: PrefixCache | None = None
) -> list[Tensor]:
    """For each request: [continuation]. Differentiable where gradients are on."""
    scoring = Scoring(encoder, requests)
    engine.forward(scoring.sequences, scoring.reader, prefixes=prefixes)
    return scoring.results()
