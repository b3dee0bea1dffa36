"""A corruption sweep, against lm-eval at its best batch size; and how time and memory grow."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from harness import SMALL, Line, faster, loaded, operator, peak_memory, peer, timed


def pairs(trials: pd.DataFrame) -> tuple[list[tuple[str, str]], np.ndarray]:
    """The same work as lm-eval requests, and our scores for them."""
    rows = [(t.prompt, text, score) for t in trials.itertuples() for text, score in t.logprobs.items()]
    return [(prompt, text) for prompt, text, _ in rows], np.array([score for *_, score in rows])


def lines() -> Iterator[Line]:
    # In bfloat16 both sides round, each in its own order.
    for dtype, target, tolerance in (("float32", 12, 1e-3), ("bfloat16", 6, 1.0)):
        model = loaded(f"{SMALL},dtype={dtype}")
        with peak_memory() as memory:
            trials, seconds = timed(operator(model, queries=30, seed=1).sweep)
        if dtype == "float32":
            model.forget()
            with peak_memory() as more_memory:
                _, more_seconds = timed(operator(model, queries=300, seed=1).sweep)
            yield Line("Time, 10× the queries", f"{seconds:.1f} s, {more_seconds:.1f} s", more_seconds / seconds, 11, True)
            sizes = f"{memory[0] >> 20} MiB, {more_memory[0] >> 20} MiB"
            yield Line("Peak memory, 10× the queries", sizes, more_memory[0] / memory[0], 1.3, True)
        model.release()
        requests, ours = pairs(trials)
        theirs = peer("lm_eval_scores", model=SMALL, dtype=dtype, pairs=requests, masks=[[]])
        name, error = f"lm-eval (batch {theirs['batch']})", np.abs(ours - theirs["scores"][0]).max()
        yield faster(f"Score {len(ours)} requests, {dtype}", name, theirs["seconds"], seconds, target, error, tolerance)
