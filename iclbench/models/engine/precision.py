"""Computing in float32 whatever the stored dtype, with only one block's weights upcast at a time."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from .anatomy import Anatomy


class _Upcast:
    """Holds one module's parameters in float32, and puts the stored ones back before it takes another's."""

    def __init__(self) -> None:
        self._module: nn.Module | None = None
        self._stored: list[tuple[nn.Parameter, Tensor]] = []

    def switch_to(self, module: nn.Module, *_: Any) -> None:
        if module is self._module:
            return
        self.restore()
        self._module = module
        for parameter in module.parameters():
            self._stored.append((parameter, parameter.data))
            parameter.data = parameter.data.float()

    def restore(self) -> None:
        for parameter, data in self._stored:
            parameter.data = data
        self._module, self._stored = None, []


@contextmanager
def modules_in_float32(modules: Iterable[nn.Module]) -> Iterator[None]:
    """For small modules, such as norms."""
    upcast = _Upcast()
    try:
        upcast.switch_to(nn.ModuleList(modules))
        yield
    finally:
        upcast.restore()


@contextmanager
def model_in_float32(anatomy: Anatomy) -> Iterator[None]:
    """Not for quantised weights, which mean nothing without their scales."""
    if anatomy.module.dtype == torch.float32:
        yield
        return
    with ExitStack() as stack:
        upcast = _Upcast()
        stack.callback(upcast.restore)
        for block in anatomy.blocks:
            stack.enter_context(block.register_forward_pre_hook(upcast.switch_to))
        in_blocks = set(anatomy.blocks.modules())
        norms = []
        for module in anatomy.module.modules():
            if isinstance(module, nn.Embedding):
                stack.enter_context(module.register_forward_hook(_output_to_float32))
            elif module not in in_blocks and _is_norm(module):
                norms.append(module)
        stack.enter_context(modules_in_float32(norms))
        yield


def _output_to_float32(_module: nn.Module, _inputs: Any, output: Tensor) -> Tensor:
    return output.float()


def _is_norm(module: nn.Module) -> bool:
    has_vector = any(parameter.ndim == 1 for parameter in module.parameters(recurse=False))
    return has_vector and not isinstance(module, nn.Linear)
