"""A patching sweep with TransformerLens's own helpers, on some of the layers."""

from itertools import product

import pandas as pd
import torch
from job import clock, job, reply
from transformer_lens import TransformerBridge, patching

torch.set_grad_enabled(False)
model = TransformerBridge.boot_transformers(job["model"], device=job["device"], dtype=torch.float32)
clean, corrupted = (model.to_tokens(job[name], prepend_bos=False) for name in ("clean", "corrupted"))
true, false = map(model.to_single_token, job["answers"])
cells = pd.DataFrame(product(job["layers"], range(clean.shape[1])), columns=["layer", "pos"])


def difference(logits: torch.Tensor) -> torch.Tensor:
    return logits[0, -1, true] - logits[0, -1, false]


model(clean)  # warm-up
started = clock()
_, source = model.run_with_cache(clean)
ready = clock()
grid = [
    helper(model, corrupted, source, difference, index_axis_names=None, index_df=cells)
    .view(len(job["layers"]), -1)
    .tolist()
    for helper in (patching.get_act_patch_resid_pre, patching.get_act_patch_attn_out, patching.get_act_patch_mlp_out)
]
reply(grid=grid, setup=ready - started, seconds=clock() - ready)
