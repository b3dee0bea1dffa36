"""A patching sweep as an nnsight expert would write it.

One trace patches every position of one site, a position per batch row. Blocks below the patch are skipped, the common
prefix comes from a cache, and only the last token is unembedded.
"""

import copy

import nnsight
import torch
from job import clock, job, reply

torch.set_grad_enabled(False)
device = job["device"]
model = nnsight.TransformersModel(
    job["model"], task="text-generation", device=device, dtype=torch.float32, dispatch=True
)
is_gpt2 = model.config.model_type == "gpt2"
blocks = model.transformer.h if is_gpt2 else model.model.layers
clean, corrupted = (torch.tensor([model.tokenizer.encode(job[name])], device=device) for name in ("clean", "corrupted"))
true, false = (model.tokenizer.encode(answer)[0] for answer in job["answers"])
RESIDUAL, ATTENTION, MLP = SITES = range(3)


def activation(layer: int, site: int) -> torch.Tensor:
    block = blocks[layer]
    if site == ATTENTION:
        return (block.attn if is_gpt2 else block.self_attn).output[0]
    return block.input if site == RESIDUAL else block.mlp.output


def activations(tokens: torch.Tensor) -> tuple[dict, float]:
    with model.trace(tokens, logits_to_keep=1):
        kept = nnsight.save({})
        for layer in range(len(blocks)):
            for site in SITES:
                kept[layer, site] = activation(layer, site)[0, shared:].clone()
        logits = model.output.logits.save()
    return kept, float(logits[0, -1, true] - logits[0, -1, false])


def patched(layer: int, site: int) -> list[float]:
    inputs = {
        "input_ids": corrupted[:, shared:].repeat(count, 1),
        "position_ids": torch.arange(shared, shared + count, device=device).repeat(count, 1),
        "attention_mask": torch.ones(count, shared + count, dtype=torch.long, device=device),
    }
    entering, diagonal = before[layer, RESIDUAL].repeat(count, 1, 1), torch.arange(count)
    with model.trace(**inputs, past_key_values=copy.deepcopy(prefix), logits_to_keep=1):
        for lower in range(layer):
            blocks[lower].skip(entering)
        activation(layer, site)[diagonal, diagonal] = source[layer, site]
        logits = model.output.logits.save()
    return [baseline] * shared + (logits[:, -1, true] - logits[:, -1, false]).tolist()


shared = int((clean == corrupted)[0].cumprod(0).sum())
count = clean.shape[1] - shared
activations(clean)  # warm-up
started = clock()
(source, _), (before, baseline) = activations(clean), activations(corrupted)
with model.trace(corrupted[:, :shared], use_cache=True, logits_to_keep=1):
    prefix = model.output.past_key_values.save()
prefix.batch_repeat_interleave(count)
ready = clock()
grid = [[patched(layer, site) for layer in job["layers"]] for site in SITES]
reply(grid=grid, setup=ready - started, seconds=clock() - ready)
