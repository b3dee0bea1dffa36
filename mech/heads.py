"""Paper A's two kinds of heads. Vulnerability: allocation × sensitivity. Susceptibility: attribution lost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from iclbench.errors import IclError, NotApplicable
from iclbench.models.requests import Head, HeadMask
from iclbench.trials.episode import Episode
from iclbench.trials.sample import cluster_of
from iclbench.trials.study import Study

from .internals import at_readout, by_cluster, by_query, internals, placebo_internals

Kind = Literal["vulnerability", "susceptibility"]
KINDS: tuple[Kind, ...] = ("vulnerability", "susceptibility")


@dataclass(frozen=True)
class HeadScores:
    """Scores are [query, position, head], averaged over rollouts."""

    heads: list[Head]
    queries: list[str]
    rules: list[str | None]  # each query's
    allocation: np.ndarray
    sensitivity: np.ndarray
    vulnerability: np.ndarray
    susceptibility: np.ndarray
    means: np.ndarray  # [head, width]: each head's mean output
    clusters: list[str]  # each query's

    @property
    def layers(self) -> np.ndarray:
        return np.array([head.layer for head in self.heads])

    @property
    def compared(self) -> int:
        """Paper A compares the top 20 heads. A small model has fewer to offer."""
        return max(1, min(20, len(self.heads) // 4))

    def per_query(self, kind: str) -> np.ndarray:
        return getattr(self, kind).mean(1)

    def depths(self, kind: Kind, layers: int) -> np.ndarray:
        """For each query, the mean depth of the heads, from 0 to 1. Squared scores weight it to the top ones."""
        weights = np.square(self.per_query(kind).clip(min=0).astype(float)) + 1e-30
        return weights @ ((self.layers + 1) / layers) / weights.sum(1)

    def top(self, kind: Kind, count: int, position: int | None = None) -> list[Head]:
        """The highest-scoring heads first, for the wrong example at one position or at any."""
        if kind not in KINDS:
            raise IclError(f"Unknown kind of head {kind!r}. Choose from: {', '.join(KINDS)}.")
        if not 0 < count <= len(self.heads):
            raise IclError(
                f"{count} heads were asked for, and this model has {len(self.heads)}. Ask for 1 to {len(self.heads)}."
            )
        scores = self.per_query(kind) if position is None else getattr(self, kind)[:, position]
        return [self.heads[index] for index in top_columns(scores, count)]

    def mask(self, heads: Sequence[Head], fill: str = "zero") -> HeadMask:
        mask = HeadMask.of(heads)
        means = [tuple(self.means[self.heads.index(head)].tolist()) for head in mask.heads if fill == "mean"]
        return HeadMask(mask.heads, tuple(means))

    def table(self) -> pd.DataFrame:
        """A row for each query, position and head."""
        levels = [self.queries, range(self.allocation.shape[1]), list(map(str, self.heads))]
        index = pd.MultiIndex.from_product(levels, names=["query", "position", "head"])
        columns = {name: getattr(self, name).ravel().astype(float) for name in ("allocation", "sensitivity", *KINDS)}
        return pd.DataFrame(columns, index).reset_index()


def top_columns(scores: np.ndarray, count: int) -> np.ndarray:
    """The columns of [query, head] with the highest means."""
    return np.argsort(-scores.mean(0), kind="stable")[:count]


def attention_layers(study: Study) -> list[int]:
    layers = list(study.model.backend.shape().attention_layers)
    if not layers:
        raise NotApplicable(f"{study.model.name} has no attention heads that iclbench can read.")
    return layers


def head_scores(study: Study, episodes: Sequence[Episode] | None = None) -> HeadScores:
    """By default on the queries that are set aside for choosing heads."""
    attention_layers(study)
    if episodes is None:
        episodes = study.sample.for_internals(study.settings.head_queries)
    return _scores(study, episodes, internals(study, episodes))


def scores_for_unrelated_word(study: Study, episodes: Sequence[Episode]) -> HeadScores:
    """A control, in which susceptibility is about a word that has nothing to do with the task."""
    results = [result | {"attribution": result["unrelated"]} for result in internals(study, episodes)]
    return _scores(study, episodes, results)


def scores_with_no_error(study: Study, episodes: Sequence[Episode]) -> HeadScores:
    """A control, in which an example is swapped for another right one."""
    return _scores(study, episodes, placebo_internals(study, episodes))


def _scores(study: Study, episodes: Sequence[Episode], results: list[dict[str, np.ndarray]]) -> HeadScores:
    layers, heads = attention_layers(study), study.model.backend.shape().heads

    def stacked(part: str) -> np.ndarray:
        """[episode, prompt or example, head]"""
        return np.stack([result[part][:, layers].reshape(-1, len(heads)) for result in results])

    allocation, attribution = stacked("allocation"), stacked("attribution")
    sensitivity = stacked("sensitivity").reshape(len(results), -1, *allocation.shape[1:]).mean(1)  # over wrong rules
    of_query = {episode.query_id: episode for episode in episodes}
    return HeadScores(
        heads=heads,
        queries=list(of_query),
        rules=[episode.rule for episode in of_query.values()],
        clusters=[cluster_of(episode) for episode in of_query.values()],
        allocation=by_query(allocation, episodes),
        sensitivity=by_query(sensitivity, episodes),
        vulnerability=by_query(allocation * sensitivity, episodes),
        susceptibility=by_query(attribution[:, :1] - attribution[:, 1:], episodes),  # clean minus corrupted
        means=np.mean([result["means"][layers] for result in results], 0).reshape(len(heads), -1),
    )


def susceptibility_under(study: Study, episodes: Sequence[Episode], masks: Sequence[HeadMask | None]) -> np.ndarray:
    """[mask, cluster, head], averaged over positions."""
    layers = attention_layers(study)
    requests = [at_readout(study, episode, ("attribution",), mask) for episode in episodes for mask in masks]
    lost = []
    for result in study.model.run(requests):
        clean, corrupted = result["attribution"][0], result["attribution"][1:]
        lost.append((clean - corrupted.mean(0))[layers].ravel())
    return by_cluster(np.reshape(lost, (len(episodes), len(masks), -1)), episodes).swapaxes(0, 1)
