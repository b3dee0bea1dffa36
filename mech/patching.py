"""Activation patching between two prompts."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from iclbench.errors import IclError
from iclbench.models.model import Model
from iclbench.models.requests import Prompt, Sweep
from iclbench.trials.condition import Condition
from iclbench.trials.episode import Episode, Trial
from iclbench.trials.study import Study

from .heads import attention_layers
from .internals import by_query

COMPONENTS = ("residual", "attention", "mlp")
NEAR_ZERO = 1e-3  # a smaller difference between the two runs is rounding


def patch_sweep(
    model: Model,
    clean: str,
    corrupted: str,
    answers: tuple[str, str],
    components: Sequence[str] = COMPONENTS,
    direction: Literal["denoise", "noise"] = "denoise",
    last_only: bool = False,
) -> pd.DataFrame:
    """Copy each activation of the clean run into the corrupted run (`noise`: the reverse), one at a time.

    Components: `residual` (a block's input), `attention` and `mlp` (their outputs), `head` (one head's output) and
    `final` (the last block's output). `logit_diff` is logit(answers[0]) − logit(answers[1]) where they first differ.
    `effect` is 0 for the unpatched run and 1 for the run that the activation came from. `attrs` holds `clean` and
    `corrupted` (the unpatched differences), `undefined` (they are equal, so every effect is given as 0) and `lacking`
    (the layers without each component, which have no rows).
    """
    components = (components,) if isinstance(components, str) else tuple(components)
    if not components or set(components) - {*COMPONENTS, "head", "final"}:
        raise IclError(f"Unknown components {components}. Choose from: {', '.join(COMPONENTS)}, head, final.")
    if direction not in ("denoise", "noise"):
        raise IclError(f"Unknown direction {direction!r}. Choose denoise (clean into corrupted) or noise.")
    if isinstance(answers, str) or len(answers) != 2:
        raise IclError('Give two answers, the true one first: answers=(" Paris", " Berlin").')
    source, target = (clean, corrupted) if direction == "denoise" else (corrupted, clean)
    model.backend.shape()
    request = Sweep(Prompt.of(target), Prompt.of(source), (answers[0], answers[1]), components, last_only)
    table = sweep_table(model, request, model.run([request])[0])
    ends = table.attrs.pop("source"), table.attrs.pop("target")
    table.attrs["clean"], table.attrs["corrupted"] = ends if direction == "denoise" else ends[::-1]
    return table


def sweep_table(model: Model, request: Sweep, result: dict[str, np.ndarray]) -> pd.DataFrame:
    encoder = model.backend.encoder
    tokens = np.array(encoder.pieces(encoder.aligned(request)[1]), dtype=object)
    source, target = float(result["source"]), float(result["target"])
    if not np.isfinite([source, target]).all():
        raise IclError(f"{model.name} gave logits that are not finite. Check its weights.")
    parts, lacking = [], {}
    for component in request.components:
        grid = result[component]
        layer, position, *head = cells = np.nonzero(~np.isnan(grid))
        position = position + len(tokens) - grid.shape[1]
        columns = {"component": component, "layer": layer, "position": position, "token": tokens[position]}
        parts.append(
            pd.DataFrame({**columns, "logit_diff": grid[cells].astype(float), **({"head": head[0]} if head else {})})
        )
        if component != "final" and (absent := sorted(set(range(len(grid))) - set(layer))):
            lacking[component] = absent
    table = pd.concat(parts, ignore_index=True)
    undefined = abs(source - target) < NEAR_ZERO
    table["effect"] = 0.0 if undefined else (table.logit_diff - target) / (source - target)
    if "head" in table:
        table["head"] = table.pop("head").astype("Int64")
    table.attrs = {"source": source, "target": target, "undefined": undefined, "lacking": lacking}
    return table


def patch_heads(study: Study, episodes: Sequence[Episode]) -> np.ndarray:
    """[query, head]: the logit difference recovered by restoring one head at the last token of a corrupted trial.

    The episodes take turns at which position is wrong.
    """
    layers = attention_layers(study)
    requests = []
    for number, episode in enumerate(episodes):
        corrupted, clean = (
            study.prompt(Trial(episode, Condition(at))) for at in ((number % len(episode.positions),), ())
        )
        answers = study.template.continued(episode.answer), study.template.continued(episode.rival)
        requests.append(Sweep(corrupted, clean, answers, ("head",), last_only=True))
    return by_query(np.array([r["head"][layers].ravel() - r["target"] for r in study.model.run(requests)]), episodes)
