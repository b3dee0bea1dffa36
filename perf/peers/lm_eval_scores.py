"""lm-eval's log-likelihoods under each head mask, at the batch size that is fastest on a sample."""

import json
import sys
import time
from pathlib import Path

from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

path = Path(sys.argv[1])
job = json.loads(path.read_text())
lm = HFLM(job["model"], device="cpu", dtype=job["dtype"])
requests = [Instance("loglikelihood", {}, tuple(pair), index) for index, pair in enumerate(job["pairs"])]


def score(some: list[Instance], batch: int) -> tuple[list[float], float]:
    lm.batch_size_per_gpu = batch
    start = time.perf_counter()
    return [value for value, _ in lm.loglikelihood(some, disable_tqdm=True)], time.perf_counter() - start


score(requests[:2], 2)
batch = min((4, 8, 16, 32), key=lambda size: score(requests[:32], size)[1])
scores, seconds = [], 0.0
for mask in job["masks"]:
    # Zeroing a head's columns masks it at no cost to the peer.
    width = lm.model.config.head_dim
    slices = [lm.model.model.layers[n].self_attn.o_proj.weight.data[:, h * width : (h + 1) * width] for n, h in mask]
    saved = [part.clone() for part in slices]
    for part in slices:
        part.zero_()
    values, taken = score(requests, batch)
    scores.append(values)
    seconds += taken
    for part, original in zip(slices, saved, strict=True):
        part.copy_(original)
path.write_text(json.dumps({"scores": scores, "seconds": seconds, "batch": batch}))
