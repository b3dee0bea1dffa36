"""The model before its first block and after its last, run by the model's own code.

Stubs stand in for the blocks, so position encodings, final norms, soft-capping and logit scales need no special cases.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .anatomy import Anatomy
from .linear import float32_logits
from .override import overridden


class BlockArguments(NamedTuple):
    """What the model passes to a block besides the hidden states."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class _Stub(nn.Module):
    """Has a block's attributes, and another forward."""

    def __init__(self, block: nn.Module, forward: Callable[..., Any]) -> None:
        super().__init__()
        vars(self).update(_block=block, forward=forward)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_block"], name)


class _Embedded(Exception):
    """Ends the forward pass once the last block's arguments are known."""


@contextmanager
def _blocks_replaced(anatomy: Anatomy, forward: Callable[..., Any]) -> Iterator[None]:
    stubs = {name: _Stub(block, forward) for name, block in anatomy.blocks._modules.items()}
    with overridden(anatomy.blocks, "_modules", stubs):
        yield


@contextmanager
def float32_unembedding(anatomy: Anatomy, rows: np.ndarray | None, columns: list[int] | None) -> Iterator[None]:
    """Make the output layer compute only these rows and columns, in float32. None stands for all."""
    layer, stock_forward = anatomy.unembedding, anatomy.unembedding.forward

    def forward(hidden: Tensor) -> Tensor:
        if rows is not None:
            hidden = hidden.flatten(0, -2)[rows][None]
        return float32_logits(layer, stock_forward, hidden, columns)

    with overridden(layer, "forward", forward):
        yield


class Embedding:
    def __init__(self, anatomy: Anatomy) -> None:
        self.anatomy = anatomy
        self.device = anatomy.module.get_input_embeddings().weight.device
        self._output_length: int | None = None  # some architectures' blocks return tuples
        if anatomy.layers:
            with anatomy.blocks[-1].register_forward_hook(self._note_output), torch.no_grad():
                anatomy.module(input_ids=self.tensor([[0, 0]]), use_cache=False)

    def tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self.device)

    def embed(self, tokens: np.ndarray, positions: np.ndarray) -> tuple[Tensor, list[BlockArguments]]:
        """The first block's input, [token, width], and every block's other arguments."""
        inputs: list[Tensor] = []
        arguments: list[BlockArguments] = []

        def note(hidden_states: Tensor, *args: Any, **kwargs: Any) -> Any:
            inputs.append(hidden_states)
            arguments.append(BlockArguments(args, kwargs))
            if len(arguments) == len(self.anatomy.layers):
                raise _Embedded
            return self._as_block_output(hidden_states)

        ids, position_ids = self.tensor(tokens)[None], self.tensor(positions)[None]
        with suppress(_Embedded), _blocks_replaced(self.anatomy, note):
            self.anatomy.module(input_ids=ids, position_ids=position_ids, use_cache=False)
        return inputs[0][0], arguments

    def unembed(self, hidden: Tensor, columns: list[int] | None = None) -> Tensor:
        """Float32 logits for rows of the residual stream."""
        ids = torch.zeros(len(hidden), 1, dtype=torch.long, device=self.device)
        output = self._as_block_output(hidden[:, None])
        with _blocks_replaced(self.anatomy, lambda *_, **__: output), float32_unembedding(self.anatomy, None, columns):
            return self.anatomy.module(input_ids=ids, use_cache=False).logits[:, 0]

    def _note_output(self, _module: Any, _args: Any, output: Any) -> None:
        if isinstance(output, tuple):
            self._output_length = len(output)

    def _as_block_output(self, hidden: Tensor) -> Any:
        if self._output_length is None:
            return hidden
        return (hidden,) + (None,) * (self._output_length - 1)
