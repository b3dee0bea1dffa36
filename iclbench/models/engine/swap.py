"""Temporary changes to a model, each undone even after an exception."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def swapped(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


class Float32:
    """Computes in float32 whatever the stored dtype, with only one block's weights upcast at a time."""

    def __init__(self) -> None:
        self._block: Any = None
        self._saved: list[tuple[Any, torch.Tensor]] = []

    def switch_to(self, block: Any, *_: Any) -> None:
        if block is not self._block:
            for parameter, data in self._saved:
                parameter.data = data
            self._block, self._saved = block, []
            for parameter in block.parameters() if block is not None else ():
                if parameter.is_floating_point():
                    self._saved.append((parameter, parameter.data))
                    parameter.data = parameter.data.float()


@contextmanager
def in_float32(module: Any, blocks: Any) -> Iterator[None]:
    if module.dtype == torch.float32:
        yield
        return
    current, norm = Float32(), Float32()
    handles = [block.register_forward_pre_hook(current.switch_to) for block in blocks]
    embeddings = [m for m in module.modules() if isinstance(m, torch.nn.Embedding)]
    handles += [m.register_forward_hook(lambda _module, _inputs, output: output.float()) for m in embeddings]
    inside = {id(m) for block in blocks for m in block.modules()}
    small = [m for m in module.modules() if id(m) not in inside and any(p.ndim == 1 for p in m.parameters(False))]
    try:
        norm.switch_to(torch.nn.ModuleList(m for m in small if not isinstance(m, torch.nn.Linear)))
        yield
    finally:
        current.switch_to(None)
        norm.switch_to(None)
        for handle in handles:
            handle.remove()
