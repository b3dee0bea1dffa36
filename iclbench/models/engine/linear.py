"""Faster matrix products on x86 CPUs, and a float32 unembedding."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .anatomy import is_plain_linear, matrix

PACKED_BYTES = 1536 << 20  # packed weights are a second copy and gain about a tenth, so only small models get them
UNEMBED_ROWS = 8192


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def _pack(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 256)


@functools.cache
def onednn_works() -> bool:
    """These operators are private to torch, so check them before trusting them."""
    x, weight, bias = torch.arange(24.0).view(3, 8), torch.arange(32.0).view(4, 8), torch.arange(4.0)
    try:
        results = [_onednn(x, w, bias) for w in (weight, weight.T.contiguous().T, _pack(weight))]
    except AttributeError, RuntimeError, TypeError:
        return False
    return torch.backends.cpu.get_cpu_capability().startswith("AVX") and all(
        torch.equal(result, x @ weight.T + bias) for result in results
    )


class _FrozenProduct(torch.autograd.Function):
    """oneDNN's product has no derivative of its own. This gives the input's; the weights stay frozen."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, fastest: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight
        return _onednn(x, fastest, bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        return _onednn(gradients[0].contiguous(), context.weight.T, None), None, None, None


@functools.cache
def _has_bfloat16() -> bool:
    return bool(getattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True)())


def product(x: Tensor, weight: Tensor, bias: Tensor | None, packed: Tensor | None = None) -> Tensor:
    if x.is_cpu and x.dtype == torch.bfloat16 and x.numel() >= 16 * x.shape[-1] and not _has_bfloat16():
        # Without bfloat16 instructions, converting the weights on every call is several times as fast.
        return product(x.float(), weight.float(), bias if bias is None else bias.float()).bfloat16()
    if x.device.type != "cpu" or x.dtype != torch.float32 or weight.requires_grad or not onednn_works():
        return nn.functional.linear(x, weight, bias)
    fastest = weight if packed is None else packed
    if x.requires_grad:
        return _FrozenProduct.apply(x, weight, fastest, bias)
    return _onednn(x, fastest, bias)


class Product:
    """Stands in for a linear module's `forward`."""

    def __init__(self, linear: Any, pack: bool) -> None:
        self.linear = linear
        self._packed = _pack(matrix(linear)) if pack else None
        self._packed_from = self._state()

    def _state(self) -> tuple[int, int]:
        return self.linear.weight.data_ptr(), self.linear.weight._version

    def __call__(self, x: Tensor) -> Tensor:
        if self._packed is not None and self._state() != self._packed_from:  # someone changed the weights
            self._packed = None
        return product(x, matrix(self.linear), self.linear.bias, self._packed)


def accelerate_products(module: Any) -> None:
    linears = [part for part in module.modules() if is_plain_linear(part) and part.weight.is_cpu]
    if not linears or not onednn_works():
        return
    is_small = sum(linear.weight.numel() for linear in linears) * 4 <= PACKED_BYTES
    for linear in linears:
        if "forward" not in vars(linear):  # accelerate's device hooks live there
            linear.forward = Product(linear, pack=is_small and linear.weight.dtype == torch.float32)


def float32_logits(
    layer: Any, stock_forward: Callable[[Tensor], Tensor], hidden: Tensor, columns: list[int] | None
) -> Tensor:
    """The output layer in float32, for all tokens or a few."""
    if not is_plain_linear(layer) or (layer.weight.dtype == torch.float32 and columns is None):
        logits = stock_forward(hidden).float()
        return logits if columns is None else logits[..., columns]
    weight, bias = layer.weight, layer.bias
    hidden = hidden.to(weight.device)
    if columns is not None:
        weight = weight[columns]
        bias = None if bias is None else bias[columns]
    if _has_float32_output(hidden, weight):
        logits = torch.mm(hidden.flatten(0, -2), weight.T, out_dtype=torch.float32).unflatten(0, hidden.shape[:-1])
    else:  # in slices, because the whole matrix in float32 can take gigabytes
        logits = torch.cat([product(hidden.float(), part.float(), None) for part in weight.split(UNEMBED_ROWS)], -1)
    return logits if bias is None else logits + bias


def _has_float32_output(hidden: Tensor, weight: Tensor) -> bool:
    """Whether the device can multiply these 16-bit tensors straight into float32."""
    if not hidden.is_cuda or hidden.requires_grad or hidden.dtype != weight.dtype:
        return False
    if weight.dtype == torch.bfloat16:
        return torch.cuda.get_device_capability(hidden.device) >= (8, 0)
    return weight.dtype == torch.float16
