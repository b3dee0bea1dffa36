"""Activation patching between two prompts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from iclbench.errors import IclError
from iclbench.models.model import Model
from iclbench.models.requests import PatchSweep, Prompt
from iclbench.trials.condition import Condition
from iclbench.trials.episode import Episode, Trial
from iclbench.trials.study import Study

from .heads import attention_layers
from .internals import by_query

COMPONENTS = ("residual", "attention", "mlp")
NEAR_ZERO = 1e-3  # a smaller difference between the two runs is rounding


def patch_sweep(
    model: Model,
    clean: str | Prompt,
    corrupted: str | Prompt,
    answers: tuple[str, str],
    components: Sequence[str] = COMPONENTS,
    direction: Literal["denoise", "noise"] = "denoise",
    last_only: bool = False,
    align_ends: bool = False,
) -> pd.DataFrame:
    """Copy each activation of the clean run into the corrupted run (`noise`: the reverse), one at a time.

    Components: `residual` (a block's input), `attention` and `mlp` (their outputs), `head` (one head's output) and
    `final` (the last block's output). `logit_diff` is logit(answers[0]) − logit(answers[1]) where they first differ.
    `effect` is 0 for the unpatched run and 1 for the run that the activation came from. `attrs` holds `clean` and
    `corrupted` (the unpatched differences), `undefined` (they are equal, so every effect is given as 0) and `lacking`
    (the layers without each component, which have no rows).

    With `align_ends` the prompts may differ in length. Their common opening pairs with itself, and the other tokens
    pair off counting back from the last. Positions are those of the patched run, and a token of it that is left without
    a partner has no rows.
    """
    components = (components,) if isinstance(components, str) else tuple(components)
    if not components or set(components) - {*COMPONENTS, "head", "final"}:
        raise IclError(f"Unknown components {components}. Choose from: {', '.join(COMPONENTS)}, head, final.")
    if direction not in ("denoise", "noise"):
        raise IclError(f"Unknown direction {direction!r}. Choose denoise (clean into corrupted) or noise.")
    if isinstance(answers, str) or len(answers) != 2:
        raise IclError('Give two answers, the true one first: answers=(" Paris", " Berlin").')
    prompts = [Prompt.of(prompt) if isinstance(prompt, str) else prompt for prompt in (clean, corrupted)]
    source, target = prompts if direction == "denoise" else prompts[::-1]
    model.backend.shape()  # refuses a model without internals
    request = PatchSweep(target, source, (answers[0], answers[1]), components, last_only, align_ends)
    grid = patch_grid(model, request, model.run([request])[0])
    ends = (grid.source, grid.target) if direction == "denoise" else (grid.target, grid.source)
    grid.cells.attrs = {"clean": ends[0], "corrupted": ends[1], "undefined": grid.undefined, "lacking": grid.lacking}
    return grid.cells


def patch_episode(
    study: Study,
    episode: Episode,
    position: int,
    components: Sequence[str] = COMPONENTS,
    direction: Literal["denoise", "noise"] = "denoise",
) -> pd.DataFrame:
    """`patch_sweep` with `align_ends`, between an episode's clean trial and the one that is wrong at `position`.

    The answers are the right one and the corrupting rule's.
    """
    if position not in episode.positions:
        raise IclError(f"This episode has no example to corrupt at {position}. Choose from: {list(episode.positions)}.")
    clean, corrupted, answers = _contrast(study, episode, position)
    return patch_sweep(study.model, clean, corrupted, answers, components, direction, align_ends=True)


def _contrast(study: Study, episode: Episode, position: int) -> tuple[Prompt, Prompt, tuple[str, str]]:
    """The clean prompt, the corrupted one, and the two answers."""
    clean, corrupted = study.prompt(Trial(episode)), study.prompt(Trial(episode, Condition((position,))))
    return clean, corrupted, (study.template.continued(episode.answer), study.template.continued(episode.rival))


@dataclass(frozen=True)
class PatchGrid:
    cells: pd.DataFrame  # component, layer, position, token, logit_diff, effect, and head if heads were patched
    source: float  # the logit difference of the run that activations come from
    target: float  # and of the run that they go into, unpatched
    undefined: bool  # those two are equal
    lacking: dict[str, list[int]]  # the layers without each component


def patch_grid(model: Model, request: PatchSweep, result: dict[str, np.ndarray]) -> PatchGrid:
    encoder = model.backend.encoder
    tokens = np.array(encoder.pieces(encoder.aligned(request)[1]), dtype=object)
    source, target = float(result["source"]), float(result["target"])
    if not np.isfinite([source, target]).all():
        raise IclError(f"{model.name} gave logits that are not finite. Check its weights.")
    tables, lacking = [], {}
    for component in request.components:
        values = result[component]
        present = np.nonzero(~np.isnan(values))
        layers, positions = present[0], present[1] + len(tokens) - values.shape[1]  # values end at the last token
        where = {"component": component, "layer": layers, "position": positions, "token": tokens[positions]}
        table = pd.DataFrame({**where, "logit_diff": values[present].astype(float)})
        tables.append(table.assign(head=present[2]) if component == "head" else table)
        absent = sorted(set(range(len(values))) - set(layers))
        if absent and component != "final":
            lacking[component] = absent
    cells = pd.concat(tables, ignore_index=True)
    undefined = abs(source - target) < NEAR_ZERO
    cells["effect"] = 0.0 if undefined else (cells.logit_diff - target) / (source - target)
    if "head" in cells:
        cells["head"] = cells.pop("head").astype("Int64")
    return PatchGrid(cells, source, target, undefined, lacking)


def patch_heads(study: Study, episodes: Sequence[Episode]) -> np.ndarray:
    """[query, head]: the logit difference recovered by restoring one head at the last token of a corrupted trial."""
    layers = attention_layers(study)
    requests = []
    for number, episode in enumerate(episodes):
        position = number % len(episode.positions)  # the episodes take turns at which example is wrong
        clean, corrupted, answers = _contrast(study, episode, position)
        requests.append(PatchSweep(corrupted, clean, answers, ("head",), last_only=True))
    recovered = [result["head"][layers].ravel() - result["target"] for result in study.model.run(requests)]
    return by_query(np.array(recovered), episodes)
