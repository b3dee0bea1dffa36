"""A corruption sweep, against lm-eval at its best batch size; and how time and memory grow."""

from collections.abc import Iterator
from dataclasses import astuple

import numpy as np
import pandas as pd
from harness import SMALL, Line, faster, loaded, operator, peak_memory, peer, timed

from iclbench.models.requests import Head


def against_lm_eval(work: str, trials: pd.DataFrame, seconds: float, dtype: str, target: float) -> Line:
    """Give lm-eval the same requests under the same masks."""
    slices, ours = [], []
    for mask, own in trials.groupby(trials.intervention.fillna(""), sort=False):
        heads = [astuple(Head.parse(name)) for name in mask.split()[1:]]
        rows = [(t.prompt, text, score) for t in own.itertuples() for text, score in t.logprobs.items()]
        slices += [([row[:2] for row in rows[at : at + 32]], heads) for at in range(0, len(rows), 32)]
        ours += [row[2] for row in rows]
    theirs = peer("lm_eval_scores", model=SMALL, dtype=dtype, slices=slices)
    done, size = len(theirs["scores"]), sum(len(a + b) for pairs, _ in slices for a, b in pairs)
    name = f"lm-eval (batch {theirs['batch']}{f', scaled from {done} requests' * (done < len(ours))})"
    error = np.abs(np.array(ours[:done]) - theirs["scores"]).max()
    tolerance = 1e-3 if dtype == "float32" else 1.0  # in bfloat16 both sides round, each in its own order
    return faster(
        f"{work}, {len(ours)} requests, {dtype}", name, theirs["pace"] * size, seconds, target, error, tolerance
    )


def lines() -> Iterator[Line]:
    for dtype, target in (("float32", 12), ("bfloat16", 6)):
        model = loaded(f"{SMALL},dtype={dtype}")
        with peak_memory() as memory:
            trials, seconds = timed(operator(model, queries=30, seed=1).sweep)
        if dtype == "float32":
            model.forget()
            with peak_memory() as more_memory:
                _, more_seconds = timed(operator(model, queries=300, seed=1).sweep)
            yield Line(
                "Time, 10× the queries", f"{seconds:.1f} s, {more_seconds:.1f} s", more_seconds / seconds, 11, True
            )
            sizes = f"{memory[0] >> 20} MiB, {more_memory[0] >> 20} MiB"
            yield Line("Peak memory, 10× the queries", sizes, more_memory[0] / memory[0], 1.3, True)
        model.release()
        yield against_lm_eval("Score a corruption sweep", trials, seconds, dtype, target)
