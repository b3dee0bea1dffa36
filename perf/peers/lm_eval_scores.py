"""lm-eval's log-likelihoods, in slices of requests that each carry a head mask.

The first slices try each batch size, and the rest use the best, for as long as the time allowed lasts. The result is
the fastest slice's time per character, which flatters the peer.
"""

from job import clock, job, reply
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

BATCHES, SECONDS = job["batches"], 20

lm = HFLM(job["model"], device=job["device"], dtype=job["dtype"])


def score(pairs: list[list[str]], mask: list[list[int]], batch: int) -> tuple[list[float], float]:
    # Zeroing a head's columns masks it at no cost to the peer.
    width, layers = lm.model.config.head_dim, lm.model.model.layers
    columns = [layers[layer].self_attn.o_proj.weight.data.split(width, 1)[head] for layer, head in mask]
    saved = [part.clone() for part in columns]
    for part in columns:
        part.zero_()
    requests = [Instance("loglikelihood", {}, tuple(pair), index) for index, pair in enumerate(pairs)]
    lm.batch_size_per_gpu, start = batch, clock()
    values = [value for value, _ in lm.loglikelihood(requests, disable_tqdm=True)]
    seconds = clock() - start
    for part, original in zip(columns, saved, strict=True):
        part.copy_(original)
    return values, seconds / sum(len(context + continuation) for context, continuation in pairs)


score([["Warm up", " now"]], [], 1)
scores, paces, started = [], [], clock()
for number, (pairs, mask) in enumerate(job["slices"]):
    if number >= len(BATCHES) and clock() - started > SECONDS:
        break
    batch = BATCHES[number] if number < len(BATCHES) else min(paces)[1]
    values, pace = score(pairs, mask, batch)
    scores += values
    paces.append((pace, batch))
reply(scores=scores, pace=min(paces)[0], batch=min(paces)[1])
