"""Finds the parts of a transformers model from its structure and config, never from its name."""

import inspect
from dataclasses import dataclass
from typing import Any

from torch import nn

from ...errors import NotApplicable
from ..backend import Shape

_ATTENTION = ("self_attn", "attn", "attention", "self_attention")
_PROJECTION = ("o_proj", "c_proj", "dense", "out_proj")
_MLP = ("mlp", "feed_forward", "block_sparse_moe", "ffn", "fc2")
_FINAL_NORM = ("norm", "ln_f", "final_layer_norm", "final_layernorm", "embedding_norm", "norm_f")


@dataclass(frozen=True)
class Layer:
    block: Any
    attention: Any  # None in recurrent, convolutional and linear-attention layers
    projection: Any  # takes the heads' outputs side by side
    mlp: Any  # returns the MLP's output without the residual
    attention_norm: Any  # between the projection and the residual stream, if any


class Anatomy:
    def __init__(self, module: Any) -> None:
        self.module = module
        self.config = module.config.get_text_config()
        self.head = module.get_output_embeddings()
        count = getattr(self.config, "num_hidden_layers", None)
        stacks = (
            (owner, child)
            for owner in getattr(module, "get_decoder", lambda: module)().modules()
            for child in owner.children()
            if isinstance(child, nn.ModuleList) and len(child) == count
        )
        owner, self.blocks = next(stacks, (module, nn.ModuleList()))
        self.final_norm = _child(owner, _FINAL_NORM)
        self.layers = [_layer(block) for block in self.blocks]
        with_heads = tuple(i for i, layer in enumerate(self.layers) if layer.projection is not None)
        self.shape = Shape(len(self.layers), getattr(self.config, "num_attention_heads", 0), with_heads)

    @property
    def can_share_prefixes(self) -> bool:
        """Only plain softmax attention with explicit positions can run on a tree of tokens."""
        types = set(getattr(self.config, "layer_types", None) or ())
        return (
            0 < len(self.shape.attention_layers) == self.shape.layers
            and types <= {"full_attention", "sliding_attention"}
            and not getattr(self.config, "alibi", False)
            and "position_ids" in inspect.signature(self.module.forward).parameters
        )

    def window(self, layer: int) -> int | None:
        types = getattr(self.config, "layer_types", None)
        if types and types[layer] != "sliding_attention":
            return None
        return getattr(self.config, "sliding_window", None) or None

    @property
    def rope_switch(self) -> int | None:
        """The length past which longrope changes the encoding of every token in a forward pass."""
        rope = getattr(self.config, "rope_parameters", None) or {}
        return rope.get("original_max_position_embeddings") if rope.get("rope_type") == "longrope" else None

    def site(self, name: str, layer: int) -> tuple[Any, bool]:
        """The module at which an activation can be seen (None if the layer lacks it), and whether it is the input."""
        parts = self.layers[layer]
        return {
            "residual": (parts.block, True),
            "output": (parts.block, False),
            "head": (parts.projection, True),
            "attention": (parts.projection, False),
            "weights": (parts.attention, False),
            "mlp": (parts.mlp, False),
        }[name]

    def layers_with(self, name: str) -> list[int]:
        found = [layer for layer in range(len(self.layers)) if self.site(name, layer)[0] is not None]
        if not found:
            part = {"mlp": "MLP", "residual": "stack of blocks", "output": "stack of blocks"}.get(
                name, "attention heads"
            )
            raise NotApplicable(f"The {self.config.model_type} architecture has no {part} that iclbench can read.")
        return found


def matrix(linear: Any) -> Any:
    """The weight as [out, in]. GPT-2's Conv1D stores it transposed."""
    return linear.weight.T if hasattr(linear, "nf") else linear.weight


def _child(module: Any, names: tuple[str, ...]) -> Any:
    return next((child for name in names if isinstance(child := getattr(module, name, None), nn.Module)), None)


def _layer(block: Any) -> Layer:
    attention = _child(block, _ATTENTION)
    projection = _child(attention, _PROJECTION)
    mlp = _child(block, _MLP)
    if mlp is not None and "residual" in inspect.signature(mlp.forward).parameters:
        mlp = [child for child in mlp.children() if isinstance(child, nn.Linear)][-1]
    # In most blocks `post_attention_layernorm` is the MLP's input norm. Not so where the MLP has a norm after it too.
    sandwiched = hasattr(block, "post_feedforward_layernorm")
    norm = _child(block, ("post_attention_layernorm",) if sandwiched else ("post_self_attn_layernorm",))
    return Layer(block, attention if projection is not None else None, projection, mlp, norm)
