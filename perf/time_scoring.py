"""A corruption sweep, against lm-eval at its best batch size."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd
from harness import SMALL, Comparison, Line, has_avx512, loaded, operator, peer, timed

from iclbench.models.requests import Head


@dataclass(frozen=True)
class Requests:
    """Requests under one mask."""

    scored: list[tuple[str, str, float]]  # context, continuation, and our score
    heads: list[tuple[int, int]]  # the masked ones


def requests_of(trials: pd.DataFrame) -> list[Requests]:
    """Trials on raw text, each under its own mask."""
    groups = []
    for mask, masked in trials.groupby(trials.intervention.fillna(""), sort=False):
        scored = []
        for trial in masked.itertuples():
            scored += [(trial.prompt, text, score) for text, score in trial.logprobs.items()]
        names = mask.removeprefix("zero").split()
        groups.append(Requests(scored, [astuple(Head.parse(name)) for name in names]))
    return groups


@dataclass(frozen=True)
class LmEval:
    model: str = SMALL
    dtype: str = "float32"
    device: str = "cpu"
    batches: Sequence[int] = (4, 8, 16, 32)  # the sizes that it tries

    def compare(self, groups: list[Requests], seconds: float) -> Comparison:
        """Give it the requests that took iclbench this long, under the same masks."""
        slices, scores, characters = [], [], 0
        for group in groups:
            pairs = [(context, continuation) for context, continuation, _ in group.scored]
            for start in range(0, len(pairs), max(self.batches)):
                slices.append((pairs[start : start + max(self.batches)], group.heads))
            scores += [score for _, _, score in group.scored]
            characters += sum(len(context + continuation) for context, continuation in pairs)
        theirs = peer("lm_eval_scores", slices=slices, **vars(self))
        done = len(theirs["scores"])
        error = np.abs(np.array(scores[:done]) - theirs["scores"]).max()
        tolerance = 1e-3 if self.dtype == "float32" else 1.0  # in bfloat16 both sides round, each in its own order
        name = f"lm-eval (batch {theirs['batch']}, on {done} of {len(scores)} requests)"
        return Comparison(name, theirs["pace"] * characters, seconds, error, tolerance)


def sweep_against(lm_eval: LmEval, queries: int) -> Comparison:
    model = loaded(f"{lm_eval.model},dtype={lm_eval.dtype},device_map={lm_eval.device}")
    trials, seconds = timed(operator(model, queries=queries, seed=1).sweep)
    model.release()
    return lm_eval.compare(requests_of(trials), seconds)


def lines() -> Iterator[Line]:
    yield sweep_against(LmEval(), queries=30).line("Score a corruption sweep", 20 if has_avx512() else 10)
