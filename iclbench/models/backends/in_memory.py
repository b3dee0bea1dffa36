"""A transformers model that the caller holds, and may go on changing, as a training loop does."""

import copy
import hashlib
from functools import cache, cached_property
from typing import Any

from ...errors import IclError
from ..checkpoint import Checkpoint
from ..encoding import Encoder
from ..spec import Spec
from .hf import Transformers


class _HeldCheckpoint(Checkpoint):
    """What would be read from files, taken from the objects."""

    def __init__(self, module: Any, tokenizer: Any) -> None:
        super().__init__(_name(module))
        self.arguments = {"revision": None}
        self.config = module.config
        self.encoder = Encoder(tokenizer, getattr(module.config.get_text_config(), "max_position_embeddings", None))
        self._module = module

    def _listed_end_tokens(self) -> int | list[int] | None:
        return self._module.generation_config.eos_token_id


class InMemory(Transformers):
    """The engine runs a twin: new module objects around the same weights. So the caller's module is never touched."""

    def __init__(self, module: Any, tokenizer: Any) -> None:
        from transformers import PreTrainedModel, PreTrainedTokenizerBase

        if hasattr(module, "get_base_model"):  # peft's wrapper; its adapters are inside the model
            if module.active_peft_config.is_prompt_learning:
                raise IclError("This adapter adds virtual tokens, which iclbench can't. Use an adapter such as LoRA.")
            module = module.get_base_model()
        if not isinstance(module, PreTrainedModel) or not module.can_generate() or module.config.is_encoder_decoder:
            raise IclError(f"load_model takes a spec or a causal language model, not a {type(module).__name__}.")
        if not isinstance(tokenizer, PreTrainedTokenizerBase):
            raise IclError("A model in memory needs its tokenizer: load_model(module, tokenizer=tokenizer).")
        if any(parameter.is_meta for parameter in module.parameters()):
            raise IclError("Part of this model is offloaded, or has no weights. Load it whole.")
        super().__init__(Spec("hf", _name(module)))
        self._module, self._tokenizer = module, tokenizer
        self._digest: bytes | None = None

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return _HeldCheckpoint(self._module, self._tokenizer)

    @cached_property
    def device(self) -> str:
        return str(self._module.device)

    @cached_property
    def dtype(self) -> str:
        return str(self._module.dtype).removeprefix("torch.")

    @cached_property
    def _skeleton(self) -> Any:
        return self._module

    def fingerprint(self) -> None:
        return None

    def version(self) -> object:
        from ..engine.hooks import has_user_hooks

        digest = _digest(self._module, self._tokenizer)
        if digest != self._digest:
            self._digest = digest
            for name in ("engine", "checkpoint", "device", "dtype", "_anatomy"):
                vars(self).pop(name, None)
        return object() if has_user_hooks(self._module) else digest  # what a hook does can change unseen

    def load_module(self, dtype: str | None = None) -> Any:
        raise IclError("Exporting would change this model's weights. Save it, and load that folder instead.")

    def _module_to_run(self) -> Any:
        from torch import nn

        from ..engine.hooks import forward_hooks

        # deepcopy takes whatever it finds in here as already copied.
        shared: dict[int, Any] = {id(buffer): buffer for buffer in self._module.buffers()}
        for parameter in self._module.parameters():
            is_plain = type(parameter) is nn.Parameter
            shared[id(parameter)] = nn.Parameter(parameter.data, requires_grad=False) if is_plain else parameter
        for hook in forward_hooks(self._module):
            shared[id(hook)] = hook
        return copy.deepcopy(self._module, shared)


def _name(module: Any) -> str:
    return f"{type(module).__name__} in memory"


def _digest(module: Any, tokenizer: Any) -> bytes:
    """Of all that decides a result. torch's own version counters miss changes made through `.data`."""
    from ..engine.hooks import forward_hooks

    digest = hashlib.sha256(repr([module.config.to_dict(), len(tokenizer), tokenizer.chat_template]).encode())
    digest.update(repr([id(hook) for hook in forward_hooks(module)]).encode())
    for part in module.modules():
        # Such as which adapter is active, and how strongly.
        settings = {name: value for name, value in vars(part).items() if name != "training" and _is_plain_data(value)}
        digest.update(repr([type(part), id(vars(part).get("forward")), settings]).encode())
    for tensor in (*module.parameters(), *module.buffers()):
        digest.update(repr([tensor.data_ptr(), tensor.dtype, _checksums(tensor.data)]).encode())
    return digest.digest()


def _checksums(tensor: Any) -> list[int]:
    """Sums of the stored bits, each times a random number. The weights stay on their device."""
    import torch

    integers = {1: torch.uint8, 2: torch.int16}.get(tensor.element_size(), torch.int32)
    factors = _random_factors()[: max(1, tensor.numel())].to(tensor.device)
    pieces = tensor.flatten().view(integers).split(len(factors))
    return torch.stack([(piece * factors[: len(piece)]).sum() for piece in pieces]).tolist()


@cache
def _random_factors() -> Any:
    import torch

    return torch.randint(1 << 62, (1 << 20,), generator=torch.Generator().manual_seed(0), device="cpu")


def _is_plain_data(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_plain_data, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain_data, value))
    return isinstance(value, bool | int | float | str)
