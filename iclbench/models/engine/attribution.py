"""Each head's direct contribution to a logit, with every norm on the way held at the scale it really had."""

from typing import Any

import torch
from torch import Tensor

from ...errors import NotApplicable
from .anatomy import Anatomy, matrix


def through_norm(norm: Any, inputs: Tensor, direction: Tensor) -> Tensor:
    """Pull a direction back through a norm: result · part equals direction · (that part's share of norm(inputs)).

    Gain, bias and centring are measured by calling the norm, which covers LayerNorm and all the RMSNorm variants.
    """
    width = inputs.shape[-1]
    signs = 1.0 - 2.0 * (torch.arange(width, device=inputs.device) % 2)  # mean 0, root mean square 1
    bias, alternating, constant = norm(torch.stack([0 * signs, 1e3 * signs, 1e3 * signs.abs()]))
    gain = (alternating - bias) * signs
    centres = bool((constant - bias).abs().max() < 0.01 * gain.abs().max())
    unscaled = gain * (inputs - inputs.mean(-1, keepdim=True) if centres else inputs)
    scale = ((norm(inputs) - bias) * unscaled).sum(-1, keepdim=True) / unscaled.square().sum(-1, keepdim=True).clamp(
        1e-30
    )
    pulled = direction * gain * scale
    return pulled - pulled.mean(-1, keepdim=True) if centres else pulled


def logit_direction(anatomy: Anatomy, final: Tensor, tokens: list[int]) -> Tensor:
    """For each row of the final residual stream, the direction that raises its token's logit (before soft-capping)."""
    if anatomy.final_norm is None:
        raise NotApplicable(f"The {anatomy.config.model_type} architecture has no final norm that iclbench can read.")
    scale = (getattr(anatomy.config, "logit_scale", None) or 1) / (getattr(anatomy.config, "logits_scaling", None) or 1)
    return through_norm(anatomy.final_norm, final, anatomy.head.weight[tokens].to(final) * scale)


def head_contributions(anatomy: Anatomy, layer: int, heads: Tensor, projected: Tensor, direction: Tensor) -> Tensor:
    """[row, head]: what each head adds to the residual stream along `direction`.

    `heads` and `projected` are the output projection's input and output.
    """
    parts = anatomy.layers[layer]
    direction = direction.to(heads.device) * getattr(parts.block, "residual_multiplier", 1.0)
    if parts.attention_norm is not None:
        direction = through_norm(parts.attention_norm, projected, direction)
    weight = matrix(parts.projection)
    if not weight.is_floating_point() or weight.element_size() < 2:
        raise NotApplicable("Head attribution reads the output projections, which are quantised in this model.")
    return (heads * (direction @ weight.float())).unflatten(1, (anatomy.shape.heads_per_layer, -1)).sum(-1)
