"""How far two rankings of heads agree, and how far they would by their layers alone."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from .heads import top_columns

DRAWS = 100


def jaccard(first: np.ndarray, second: np.ndarray) -> float:
    return len(set(first) & set(second)) / len(set(first) | set(second))


def layer_null(first: np.ndarray, second: np.ndarray, layers: np.ndarray) -> float:
    """The Jaccard similarity of two sets of heads if, within each layer, their members were picked at random."""
    sizes = np.bincount(layers)
    in_first = np.bincount(layers[first], minlength=len(sizes))
    in_second = np.bincount(layers[second], minlength=len(sizes))
    shared = (in_first * in_second / np.maximum(sizes, 1)).sum()
    return float(shared / (len(first) + len(second) - shared))


def agreement(groups: Sequence[np.ndarray], count: int) -> float:
    """The mean Jaccard similarity of the top heads, over all pairs of [query, head] scores."""
    tops = [top_columns(group, count) for group in groups]
    return float(np.mean([jaccard(first, second) for first, second in combinations(tops, 2)]))


def null_agreement(groups: Sequence[np.ndarray], count: int, layers: np.ndarray) -> float:
    tops = [top_columns(group, count) for group in groups]
    return float(np.mean([layer_null(first, second, layers) for first, second in combinations(tops, 2)]))


def split_half(groups: Sequence[np.ndarray], count: int) -> float:
    """The ceiling that noise sets: the agreement of each group's halves with each other."""
    random, agreements = np.random.default_rng(0), []
    for group in groups:
        for _ in range(DRAWS):
            agreements.append(agreement(np.array_split(random.permutation(group), 2), count))
    return float(np.mean(agreements))
