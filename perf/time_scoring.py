"""A corruption sweep, against lm-eval at its best batch size; and how time and memory grow."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd
from harness import SMALL, Line, faster, loaded, operator, peak_memory, peer, timed

from iclbench.models.requests import Head


@dataclass(frozen=True)
class Slice:
    """Requests that lm-eval gets together."""

    requests: list[tuple[str, str, float]]  # context, continuation, and our score
    heads: list[tuple[int, int]]  # the masked ones

    @classmethod
    def cut(cls, requests: list[tuple[str, str, float]], heads: list[tuple[int, int]]) -> list["Slice"]:
        return [cls(requests[start : start + 32], heads) for start in range(0, len(requests), 32)]


def slices_of(trials: pd.DataFrame) -> list[Slice]:
    """Trials on raw text, each under its own mask."""
    slices = []
    for mask, masked in trials.groupby(trials.intervention.fillna(""), sort=False):
        requests = []
        for trial in masked.itertuples():
            requests += [(trial.prompt, text, score) for text, score in trial.logprobs.items()]
        slices += Slice.cut(requests, [astuple(Head.parse(name)) for name in mask.split()[1:]])
    return slices


def against_lm_eval(work: str, slices: list[Slice], seconds: float, dtype: str, target: float) -> Line:
    """Give lm-eval the same requests under the same masks."""
    job = [([request[:2] for request in part.requests], part.heads) for part in slices]
    theirs = peer("lm_eval_scores", model=SMALL, dtype=dtype, slices=job)
    requests = [request for part in slices for request in part.requests]
    done, characters = len(theirs["scores"]), sum(len(context + text) for context, text, _ in requests)
    scaled = f", scaled from {done} requests" if done < len(requests) else ""
    error = np.abs(np.array([score for _, _, score in requests[:done]]) - theirs["scores"]).max()
    tolerance = 1e-3 if dtype == "float32" else 1.0  # in bfloat16 both sides round, each in its own order
    work, name = f"{work}, {len(requests)} requests, {dtype}", f"lm-eval (batch {theirs['batch']}{scaled})"
    return faster(work, name, theirs["pace"] * characters, seconds, target, error, tolerance)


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
        yield against_lm_eval("Score a corruption sweep", slices_of(trials), seconds, dtype, target)
