"""Each head's direct contribution to a logit, with every norm on the way held at the scale it really had."""

from typing import Any

import torch
from torch import Tensor

from ...errors import NotApplicable
from .anatomy import Anatomy, is_plain_linear, matrix
from .precision import modules_in_float32


def through_norm(norm: Any, inputs: Tensor, direction: Tensor) -> Tensor:
    """Pull a direction back through a norm: result · part equals direction · (that part's share of norm(inputs)).

    Gain, bias and centring are measured by calling the norm, which covers LayerNorm and all the RMSNorm variants.
    """
    width = inputs.shape[-1]
    signs = 1.0 - 2.0 * (torch.arange(width, device=inputs.device) % 2)  # mean 0, root mean square 1
    with modules_in_float32([norm]):  # on several GPUs, the norm may lie on another than its inputs
        bias, alternating, constant = norm(torch.stack([0 * signs, 1e3 * signs, 1e3 * signs.abs()])).to(inputs.device)
        outputs = norm(inputs).to(inputs.device)
    gain = (alternating - bias) * signs
    centres = bool((constant - bias).abs().max() < 0.01 * gain.abs().max())
    unscaled = gain * (inputs - inputs.mean(-1, keepdim=True) if centres else inputs)
    squared_length = unscaled.square().sum(-1, keepdim=True).clamp(min=1e-30)
    scale = ((outputs - bias) * unscaled).sum(-1, keepdim=True) / squared_length
    pulled = direction * gain * scale
    return pulled - pulled.mean(-1, keepdim=True) if centres else pulled


def logit_direction(anatomy: Anatomy, final: Tensor, token: int) -> Tensor:
    """For each row of the final residual stream, the direction that raises a token's logit (before soft-capping)."""
    config = anatomy.config
    if anatomy.final_norm is None:
        raise NotApplicable(f"The {config.model_type} architecture has no final norm that iclbench can read.")
    if not is_plain_linear(anatomy.unembedding):
        raise NotApplicable("Head attribution reads the output layer's weights, which are quantised or adapted here.")
    scale = (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
    return through_norm(anatomy.final_norm, final, anatomy.unembedding.weight[token].to(final) * scale)


def head_contributions(anatomy: Anatomy, layer: int, heads: Tensor, projected: Tensor, direction: Tensor) -> Tensor:
    """[row, head]: what each head adds to the residual stream along `direction`.

    `heads` and `projected` are the output projection's input and output.
    """
    parts, count = anatomy.layers[layer], anatomy.shape.heads_per_layer
    direction = direction.to(heads.device) * getattr(parts.block, "residual_multiplier", 1.0)
    for later in anatomy.layers[layer:]:
        if hasattr(later.block, "layer_scalar"):  # Gemma 4 scales the whole stream after each block
            direction = direction * later.block.layer_scalar.to(direction)
    if parts.attention_norm is not None:
        direction = through_norm(parts.attention_norm, projected.float(), direction)
    if is_plain_linear(parts.projection):
        by_column = heads.float() * (direction @ matrix(parts.projection).float())
        return by_column.unflatten(1, (count, -1)).sum(-1)

    # A quantised or adapted projection has no one matrix, so call it on each head alone, and on none for its bias.
    keep = torch.eye(count + 1, count, dtype=heads.dtype, device=heads.device)
    alone = heads[:, None] * keep.repeat_interleave(heads.shape[-1] // count, 1)
    outputs = parts.projection(alone).to(direction)
    return ((outputs[:, :-1] - outputs[:, -1:]) * direction[:, None]).sum(-1)
