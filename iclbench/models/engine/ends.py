"""The model before its first block and after its last, run by the model's own code.

Stubs stand in for the blocks, so position encodings, final norms, soft-capping and logit scales need no special cases.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .anatomy import Anatomy
from .linear import unembed
from .swap import swapped

Call = tuple[tuple[Any, ...], dict[str, Any]]  # a block's arguments after the hidden states


class _Stub(nn.Module):
    def __init__(self, block: nn.Module, answer: Callable[..., Any]) -> None:
        super().__init__()
        vars(self).update(_block=block, forward=answer)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_block"], name)


class _Embedded(Exception):
    """Ends the forward pass once the last block's arguments are known."""


@contextmanager
def _stubbed(anatomy: Anatomy, answer: Callable[..., Any]) -> Iterator[None]:
    stubs = {name: _Stub(block, answer) for name, block in anatomy.blocks._modules.items()}
    with swapped(anatomy.blocks, "_modules", stubs):
        yield


@contextmanager
def float32_head(anatomy: Anatomy, rows: np.ndarray | None = None, columns: list[int] | None = None) -> Iterator[None]:
    """Make the output layer compute only these rows and columns, in float32."""
    head = partial(unembed, anatomy.head, anatomy.head.forward, columns=columns)
    with swapped(anatomy.head, "forward", lambda x: head(x if rows is None else x.flatten(0, -2)[rows][None])):
        yield


class Ends:
    def __init__(self, anatomy: Anatomy) -> None:
        self.anatomy = anatomy
        self.device = anatomy.module.get_input_embeddings().weight.device
        self._as_output: Callable[[Tensor], Any] = lambda hidden: hidden
        if anatomy.layers:  # some architectures' blocks return tuples
            with anatomy.blocks[-1].register_forward_hook(self._note_output), torch.no_grad():
                anatomy.module(input_ids=self.tensor([[0, 0]]), use_cache=False)

    def _note_output(self, _module: Any, _args: Any, output: Any) -> None:
        if isinstance(output, tuple):
            padding = (None,) * (len(output) - 1)
            self._as_output = lambda hidden: (hidden, *padding)

    def tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self.device)

    def embed(self, tokens: np.ndarray, positions: np.ndarray) -> tuple[Tensor, list[Call]]:
        """The first block's input, [token, width], and every block's other arguments."""
        calls: list[Call] = []
        inputs: list[Tensor] = []

        def note(hidden_states: Tensor, *args: Any, **kwargs: Any) -> Any:
            inputs.append(hidden_states)
            calls.append((args, kwargs))
            if len(calls) == len(self.anatomy.layers):
                raise _Embedded
            return self._as_output(hidden_states)

        try:
            with _stubbed(self.anatomy, note):
                ids, places = self.tensor(tokens)[None], self.tensor(positions)[None]
                self.anatomy.module(input_ids=ids, position_ids=places, use_cache=False)
        except _Embedded:
            pass
        return inputs[0][0], calls

    def logits(self, hidden: Tensor, columns: list[int] | None = None) -> Tensor:
        """Float32 logits for rows of the residual stream."""
        ids = torch.zeros(len(hidden), 1, dtype=torch.long, device=self.device)
        output = self._as_output(hidden[:, None])
        with _stubbed(self.anatomy, lambda *_, **__: output), float32_head(self.anatomy, columns=columns):
            return self.anatomy.module(input_ids=ids, use_cache=False).logits[:, 0]
