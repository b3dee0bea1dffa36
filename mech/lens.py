"""The logit lens: what the model would answer if it stopped after each layer."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from iclbench.trials.episode import Episode
from iclbench.trials.study import Study

from .internals import by_query, internals


def logit_lens(study: Study, episodes: Sequence[Episode] | None = None) -> pd.DataFrame:
    """The probability of the right and the corrupting readout token, by query, prompt and layer.

    Corrupted prompts are averaged over the positions of the wrong example.
    """
    if episodes is None:
        episodes, _ = study.sample.split()
    per_episode = []
    for result in internals(study, episodes):
        clean, corrupted = result["lens"][0], result["lens"][1:]
        per_episode.append([clean, corrupted.mean(0)])
    values = by_query(np.array(per_episode), episodes)  # [query, prompt, layer, rule]
    queries = list(dict.fromkeys(episode.query_id for episode in episodes))
    levels = [queries, ["clean", "corrupted"], range(values.shape[2]), ["right", "corrupting"]]
    index = pd.MultiIndex.from_product(levels, names=["query", "prompt", "layer", "rule"])
    return pd.DataFrame({"probability": values.ravel().astype(float)}, index).reset_index()


def rise_depth(curve: np.ndarray, share: float, base: float = 0.0) -> float:
    """The relative depth, up to 1, at which a curve over layers has made this share of its rise from `base`."""
    return float((np.argmax(curve >= base + share * (curve.max() - base)) + 1) / len(curve))
