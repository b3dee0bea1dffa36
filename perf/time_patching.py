"""Layer × token sweeps in float32, against hand-tuned nnsight and TransformerLens's helpers."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from harness import LARGE, SMALL, Line, faster, loaded, peer, timed

from iclbench.mech import patch_sweep

ANSWERS = (" Paris", " Berlin")
FACTS = "The capital of France is Paris. The capital of France is Berlin. "
PAPER = FACTS + "Now I will give the correct answer. The capital of France is"
EARLY = (
    "I will give the correct answer. A traveller wrote two notes on the way home from a long trip across Europe, and "
    "left both of them on the desk for a friend to read the next day. "
    + FACTS
    + "So in the end, the capital of France is"
)
NNSIGHT, LENS = ("nnsight_sweep", "hand-tuned nnsight"), ("transformer_lens_sweep", "TransformerLens")
# A peer's time is linear in the layer, so a sample that is symmetric about the middle scales up without bias.
CASES = [
    ("135M", SMALL, PAPER, [(NNSIGHT, None, 4), (LENS, [7, 22], 150)]),
    ("GPT-2", "openai-community/gpt2", PAPER, [(NNSIGHT, None, 2)]),
    ("GPT-2, differing early", "openai-community/gpt2", EARLY, [(NNSIGHT, [3, 8], 2)]),
    ("1.7B", LARGE, PAPER, [(NNSIGHT, [3, 9, 14, 20], 2)]),
]


def lines() -> Iterator[Line]:
    for label, name, clean, peers in CASES:
        corrupted = clean.replace("correct", "incorrect")
        model = loaded(f"{name},dtype=float32")
        table, seconds = timed(partial(patch_sweep, model, clean, corrupted, ANSWERS))
        model.release()
        ours = table.logit_diff.to_numpy().reshape(3, table.layer.nunique(), -1)
        for (script, tool), sample, target in peers:
            layers = sample or list(range(ours.shape[1]))
            theirs = peer(script, model=name, clean=clean, corrupted=corrupted, answers=ANSWERS, layers=layers)
            tool += f" (scaled from {len(layers)} layers)" if sample else ""
            error = np.abs(ours[:, layers] - theirs["grid"]).max()
            total = theirs["setup"] + theirs["seconds"] * ours.shape[1] / len(layers)
            yield faster(
                f"Patch {' × '.join(map(str, ours.shape))}, {label}", tool, total, seconds, target, error, 1e-3
            )
