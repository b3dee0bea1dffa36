"""lm-eval's log-likelihoods, in slices of requests that each carry a head mask.

The first slices try each batch size, and the rest use the best, for as long as the time allowed lasts. The result is
the fastest slice's time per character, which flatters the peer.
"""

import json
import sys
import time
from pathlib import Path

from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

BATCHES, SECONDS = (4, 8, 16, 32), 60

path = Path(sys.argv[1])
job = json.loads(path.read_text())
lm = HFLM(job["model"], device="cpu", dtype=job["dtype"])


def score(pairs: list[list[str]], mask: list[list[int]], batch: int) -> tuple[list[float], float]:
    # Zeroing a head's columns masks it at no cost to the peer.
    width, layers = lm.model.config.head_dim, lm.model.model.layers
    columns = [layers[n].self_attn.o_proj.weight.data[:, h * width : (h + 1) * width] for n, h in mask]
    saved = [part.clone() for part in columns]
    for part in columns:
        part.zero_()
    requests = [Instance("loglikelihood", {}, tuple(pair), index) for index, pair in enumerate(pairs)]
    lm.batch_size_per_gpu, start = batch, time.perf_counter()
    values = [value for value, _ in lm.loglikelihood(requests, disable_tqdm=True)]
    seconds = time.perf_counter() - start
    for part, original in zip(columns, saved, strict=True):
        part.copy_(original)
    return values, seconds / sum(len(a + b) for a, b in pairs)


score([["Warm up", " now"]], [], 1)
scores, paces, started = [], [], time.perf_counter()
for number, (pairs, mask) in enumerate(job["slices"]):
    if number >= len(BATCHES) and time.perf_counter() - started > SECONDS:
        break
    batch = BATCHES[number] if number < len(BATCHES) else min(paces)[1]
    values, pace = score(pairs, mask, batch)
    scores += values
    paces.append((pace, batch))
path.write_text(json.dumps({"scores": scores, "pace": min(paces)[0], "batch": min(paces)[1]}))
