"""Finds the parts of a transformers model from its structure and config, never from its name."""

import inspect
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from ...errors import NotApplicable
from ..backend import Shape

_ATTENTION = ("self_attn", "attn", "attention", "self_attention")
_PROJECTION = ("o_proj", "c_proj", "dense", "out_proj")
_MLP = ("mlp", "feed_forward", "block_sparse_moe", "ffn", "fc2")
_FINAL_NORM = ("norm", "ln_f", "final_layer_norm", "final_layernorm", "embedding_norm", "norm_f")
_PART_WITH_SITE = {"mlp": "MLP", "residual": "stack of blocks", "output": "stack of blocks"}


@dataclass(frozen=True)
class Layer:
    block: Any
    attention: Any  # None in recurrent, convolutional and linear-attention layers
    projection: Any  # takes the heads' outputs side by side
    mlp: Any  # returns the MLP's output without the residual
    attention_norm: Any  # between the projection and the residual stream, if any


class Site(NamedTuple):
    """Where an activation can be seen."""

    module: Any  # None if the layer lacks it
    is_input: bool


class Anatomy:
    def __init__(self, module: Any) -> None:
        self.module = module
        self.config = module.config.get_text_config()
        self.unembedding = module.get_output_embeddings()
        decoder, self.blocks = _find_blocks(module, getattr(self.config, "num_hidden_layers", None))
        self.final_norm = _child(decoder, _FINAL_NORM)
        self.layers = [_layer(block) for block in self.blocks]
        with_heads = tuple(index for index, layer in enumerate(self.layers) if layer.projection is not None)
        self.shape = Shape(len(self.layers), getattr(self.config, "num_attention_heads", 0), with_heads)

    @property
    def can_share_prefixes(self) -> bool:
        """Only plain softmax attention with explicit positions can run on a tree of tokens."""
        types = set(getattr(self.config, "layer_types", None) or ())
        return (
            0 < len(self.shape.attention_layers) == self.shape.layers
            and types <= {"full_attention", "sliding_attention"}
            and not getattr(self.config, "alibi", False)
            and not getattr(self.config, "num_kv_shared_layers", 0)
            and "position_ids" in inspect.signature(self.module.forward).parameters
        )

    @cached_property
    def is_quantised(self) -> bool:
        return getattr(self.module, "is_quantized", False) or not all(map(_is_float, self.module.parameters()))

    @cached_property
    def parameters_per_token(self) -> int:
        """The weights that a token is multiplied by."""
        decoder = self.blocks if self.layers else self.module
        return sum(parameter.numel() for parameter in decoder.parameters())

    @cached_property
    def cached_values_per_token(self) -> int:
        """The numbers in one token's keys and values, over all layers."""
        total = 0
        for layer in self.layers:
            if layer.projection is None:
                continue
            width = getattr(layer.projection, "in_features", self.config.hidden_size)
            total += 2 * width // getattr(layer.attention, "num_key_value_groups", 1)
        return total or self.config.hidden_size

    def window(self, layer: int) -> int | None:
        types = getattr(self.config, "layer_types", None)
        if types and types[layer] != "sliding_attention":
            return None
        return getattr(self.config, "sliding_window", None) or None

    def uses_long_rope(self, length: int) -> bool:
        """Past a certain length, longrope changes the encoding of every token in a forward pass."""
        rope = getattr(self.config, "rope_parameters", None) or {}
        return rope.get("rope_type") == "longrope" and length > rope["original_max_position_embeddings"]

    def site(self, name: str, layer: int) -> Site:
        parts = self.layers[layer]
        sites = {
            "residual": Site(parts.block, is_input=True),
            "output": Site(parts.block, is_input=False),
            "head": Site(parts.projection, is_input=True),
            "attention": Site(parts.projection, is_input=False),
            "weights": Site(parts.attention, is_input=False),
            "mlp": Site(parts.mlp, is_input=False),
        }
        return sites[name]

    def layers_with(self, name: str) -> list[int]:
        layers = [layer for layer in range(len(self.layers)) if self.site(name, layer).module is not None]
        if not layers:
            part = _PART_WITH_SITE.get(name, "attention heads")
            raise NotApplicable(f"The {self.config.model_type} architecture has no {part} that iclbench can read.")
        return layers


def is_plain_linear(module: Any) -> bool:
    """Whether its weight is all there is to it. A quantised layer has scales too, and an adapter a second path."""
    return type(module) in (nn.Linear, Conv1D) and type(module.weight) is nn.Parameter and _is_float(module.weight)


def matrix(linear: Any) -> Tensor:
    """The weight as [out, in]. GPT-2's Conv1D stores it transposed."""
    return linear.weight.T if isinstance(linear, Conv1D) else linear.weight


def _is_float(weight: Tensor) -> bool:
    return weight.is_floating_point() and weight.element_size() >= 2


def _find_blocks(module: Any, count: int | None) -> tuple[Any, nn.ModuleList]:
    """The decoder's list of blocks, and the module that holds it."""
    for parent in module.get_decoder().modules():
        for child in parent.children():
            if isinstance(child, nn.ModuleList) and len(child) == count:
                return parent, child
    return module, nn.ModuleList()


def _child(module: Any, names: tuple[str, ...]) -> Any:
    for name in names:
        child = getattr(module, name, None)
        if isinstance(child, nn.Module):
            return child
    return None


def _layer(block: Any) -> Layer:
    attention = _child(block, _ATTENTION)
    projection = _child(attention, _PROJECTION)
    mlp = _child(block, _MLP)
    if mlp is not None and "residual" in inspect.signature(mlp.forward).parameters:
        mlp = [child for child in mlp.children() if hasattr(child, "in_features")][-1]
    # In most blocks `post_attention_layernorm` is the MLP's input norm. Not so where the MLP has a norm after it too.
    sandwiched = hasattr(block, "post_feedforward_layernorm")
    norm = _child(block, ("post_attention_layernorm",) if sandwiched else ("post_self_attn_layernorm",))
    return Layer(block, attention if projection is not None else None, projection, mlp, norm)
