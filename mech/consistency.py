"""How far two rankings of heads agree, and how far they would by their layers alone."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from .heads import leaders

DRAWS = 100


def jaccard(first: np.ndarray, second: np.ndarray) -> float:
    return len(set(first) & set(second)) / len(set(first) | set(second))


def agreement(groups: Sequence[np.ndarray], count: int) -> float:
    """The mean Jaccard similarity of the top heads, over all pairs of [query, head] scores."""
    return float(np.mean([jaccard(a, b) for a, b in combinations([leaders(group, count) for group in groups], 2)]))


def layer_null(first: np.ndarray, second: np.ndarray, layers: np.ndarray) -> float:
    """The Jaccard similarity of two sets of heads if, within each layer, their members were picked at random."""
    sizes, a, b = (np.bincount(own, minlength=layers.max() + 1) for own in (layers, layers[first], layers[second]))
    shared = (a * b / np.maximum(sizes, 1)).sum()
    return float(shared / (len(first) + len(second) - shared))


def null_agreement(groups: Sequence[np.ndarray], count: int, layers: np.ndarray) -> float:
    return float(np.mean([layer_null(a, b, layers) for a, b in combinations([leaders(g, count) for g in groups], 2)]))


def split_half(groups: Sequence[np.ndarray], count: int) -> float:
    """The ceiling that noise sets: the agreement of each group's halves with each other."""
    random = np.random.default_rng(0)
    halves = (np.array_split(random.permutation(group), 2) for group in groups for _ in range(DRAWS))
    return float(np.mean([agreement(pair, count) for pair in halves]))
