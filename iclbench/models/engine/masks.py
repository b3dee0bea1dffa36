"""Applies a different head mask to each row of a batch, with one multiplication a layer."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..backend import Shape
from ..requests import HeadMask


class MaskTable:
    """Every mask as a factor and an offset for each head's output. Rows name their masks by index."""

    def __init__(self, shape: Shape, masks: Sequence[HeadMask | None], device: torch.device) -> None:
        factors = np.ones((shape.layers, len(masks), shape.heads_per_layer, 1), dtype=np.float32)
        offsets: dict[int, np.ndarray] = {}  # by layer: [mask, head, width]
        self.layers: set[int] = set()
        for number, mask in enumerate(masks):
            if mask is None:
                continue
            for place, head in enumerate(mask.heads):
                self.layers.add(head.layer)
                factors[head.layer, number, head.index] = mask.gains[place] if mask.gains else 0.0
                if mask.fill:
                    fill = mask.fill[place]
                    if head.layer not in offsets:
                        offsets[head.layer] = np.zeros((len(masks), shape.heads_per_layer, len(fill)), np.float32)
                    offsets[head.layer][number, head.index] = fill
        self._heads_per_layer = shape.heads_per_layer
        self._factors = torch.as_tensor(factors, device=device)
        self._offsets = {layer: torch.as_tensor(values, device=device) for layer, values in offsets.items()}

    def apply(self, layer: int, heads: Tensor, mask_numbers: Tensor) -> Tensor:
        """`heads` is the output projection's input, [row, heads × width], and `mask_numbers` is [row]."""
        by_head = heads.unflatten(1, (self._heads_per_layer, -1))
        by_head = by_head * self._factors[layer].index_select(0, mask_numbers).to(heads)
        if layer in self._offsets:
            # Where layers differ in width, a fill is as long as the widest.
            by_head += self._offsets[layer].index_select(0, mask_numbers)[..., : by_head.shape[-1]].to(heads)
        return by_head.flatten(1)
