"""How far two rankings of heads agree, and how far they would by their layers alone."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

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


class Likeness:
    """How alike queries' scores are over the heads, between groups of queries and within them.

    Noise lowers both by the same factor, so their ratio is the agreement of the groups relative to its ceiling.
    """

    def __init__(self, scores: np.ndarray, groups: Sequence[object], clusters: Sequence[object]) -> None:
        """`scores` are [query, head]. Pairs of queries from one cluster aren't independent, and are left out."""
        centred = scores - scores.mean(1, keepdims=True)
        unit = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-30)
        group_of, cluster_of = pd.factorize(np.asarray(groups))[0], pd.factorize(np.asarray(clusters))[0]
        self.clusters = cluster_of.max() + 1
        members = np.eye(self.clusters)[cluster_of]  # [query, cluster]
        same_group = group_of[:, None] == group_of

        def summed(pairs: np.ndarray) -> np.ndarray:
            """From [query, query] to [cluster, cluster]."""
            return (members.T @ pairs @ members) * (1 - np.eye(self.clusters))

        correlations = unit @ unit.T
        self._within = summed(correlations * same_group), summed(same_group)
        self._between = summed(correlations * ~same_group), summed(~same_group)

    def within(self, clusters: np.ndarray) -> float:
        return _mean_over_pairs(*self._within, clusters)

    def between(self, clusters: np.ndarray) -> float:
        return _mean_over_pairs(*self._between, clusters)

    def relative(self, clusters: np.ndarray) -> float:
        return self.between(clusters) / self.within(clusters)


def _mean_over_pairs(sums: np.ndarray, counts: np.ndarray, clusters: np.ndarray) -> float:
    chosen = np.bincount(clusters, minlength=len(sums))
    return (chosen @ sums @ chosen) / (chosen @ counts @ chosen)
