"""The logit lens: what the model would answer if it stopped after each layer."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from iclbench.trials.episode import Episode
from iclbench.trials.sample import cluster_of
from iclbench.trials.study import Study

from .internals import at_readout, by_query


def logit_lens(study: Study, episodes: Sequence[Episode] | None = None) -> pd.DataFrame:
    """The probability of the right and the corrupting readout token, by query, prompt and layer.

    Corrupted prompts are averaged over the positions of the wrong example.
    """
    if episodes is None:
        episodes = study.sample.for_internals()
    per_episode = []
    for result in study.model.run(at_readout(study, episode, ("lens",)) for episode in episodes):
        clean, corrupted = result["lens"][0], result["lens"][1:]
        per_episode.append([clean, corrupted.mean(0)])
    values = by_query(np.array(per_episode), episodes)  # [query, prompt, layer, rule]
    clusters = {episode.query_id: cluster_of(episode) for episode in episodes}
    levels = [list(clusters), ["clean", "corrupted"], range(values.shape[2]), ["right", "corrupting"]]
    index = pd.MultiIndex.from_product(levels, names=["query", "prompt", "layer", "rule"])
    lens = pd.DataFrame({"probability": values.ravel().astype(float)}, index).reset_index()
    return lens.assign(cluster=lens["query"].map(clusters))


def without_overshoot(curves: np.ndarray) -> np.ndarray:
    """[cluster, layer], with the last layer in place of those whose mean is higher.

    A curve that peaks and falls back, as GPT-2's lens does, would else seem to rise before it starts to.
    """
    means = curves.mean(0)
    return np.where(means > means[-1], curves[:, -1:], curves)


def mean_rise_depth(curve: np.ndarray, base: float = 0.0, top_layers: int = 1) -> float:
    """The relative depth at which a curve over layers makes its rise from `base`, on average over that rise.

    For a single step it is the step's depth. The rise ends at the mean of the last `top_layers`.
    """
    risen = (curve - base) / (curve[-top_layers:].mean() - base)
    return float(1 + 1 / len(curve) - risen.mean())


def rise_depth(curve: np.ndarray, share: float, base: float = 0.0) -> float:
    """The relative depth, up to 1, at which a curve over layers has made this share of its rise from `base`."""
    return float((np.argmax(curve >= base + share * (curve.max() - base)) + 1) / len(curve))
