"""Applies a different intervention to each row of a batch, with one or two operations a layer."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..backend import Shape
from ..requests import HeadMask, Intervention, Steering


class MaskTable:
    """Every head mask as a factor and an offset for each head's output, and every steering vector.

    Rows name their interventions by index.
    """

    def __init__(self, shape: Shape, masks: Sequence[Intervention | None], device: torch.device) -> None:
        factors = np.ones((shape.layers, len(masks), shape.heads_per_layer, 1), dtype=np.float32)
        offsets: dict[int, np.ndarray] = {}  # by layer: [mask, head, width]
        vectors: dict[int, np.ndarray] = {}  # by layer: [mask, width]
        self.places: set[tuple[str, int]] = set()  # the sites and layers that any of them changes
        for number, mask in enumerate(masks):
            if isinstance(mask, Steering):
                self.places.add(("output", mask.layer))
                if mask.layer not in vectors:
                    vectors[mask.layer] = np.zeros((len(masks), len(mask.vector)), np.float32)
                vectors[mask.layer][number] = mask.vector
            elif isinstance(mask, HeadMask):
                for place, head in enumerate(mask.heads):
                    self.places.add(("head", head.layer))
                    factors[head.layer, number, head.index] = mask.gains[place] if mask.gains else 0.0
                    if mask.fill:
                        fill = mask.fill[place]
                        if head.layer not in offsets:
                            offsets[head.layer] = np.zeros((len(masks), shape.heads_per_layer, len(fill)), np.float32)
                        offsets[head.layer][number, head.index] = fill
        self._heads_per_layer = shape.heads_per_layer
        self._factors = torch.as_tensor(factors, device=device)
        self._offsets = {layer: torch.as_tensor(values, device=device) for layer, values in offsets.items()}
        self._vectors = {layer: torch.as_tensor(values, device=device) for layer, values in vectors.items()}

    def apply(self, site: str, layer: int, activation: Tensor, mask_numbers: Tensor) -> Tensor:
        """At one of `places`. `activation` is [row, width], and `mask_numbers` is [row]."""
        if site == "output":
            return activation + self._vectors[layer].index_select(0, mask_numbers).to(activation)
        by_head = activation.unflatten(1, (self._heads_per_layer, -1))
        by_head = by_head * self._factors[layer].index_select(0, mask_numbers).to(activation)
        if layer in self._offsets:
            # Where layers differ in width, a fill is as long as the widest.
            by_head += self._offsets[layer].index_select(0, mask_numbers)[..., : by_head.shape[-1]].to(activation)
        return by_head.flatten(1)
