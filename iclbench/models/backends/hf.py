"""Hugging Face transformers, run by the prefix-sharing engine. The only backend that shows a model's internals."""

import gc
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import psutil

from ...errors import IclError, require
from ..backend import ALL_REQUESTS, Options, Shape, Supports
from ..checkpoint import Checkpoint
from ..encoding import Tokens
from ..gains import Gains
from ..local_fields import Decoding
from ..quiet import quiet_bars
from ..requests import Generate, Generation, Inspect, Prompt, Request, Score, Sweep, Train
from .local import LocalBackend

if TYPE_CHECKING:
    from ..engine.engine import Engine

GIB = 1 << 30


class TransformersOptions(Options):
    dtype: Literal["auto", "float32", "bfloat16", "float16"] | None = None
    revision: str | None = None
    device_map: str | None = None
    trust_remote_code: bool = False
    adapter: str | None = None
    gains: Path | None = None
    memory_mb: int | None = None  # for the activations of one batch


class Transformers(LocalBackend):
    options_type = TransformersOptions
    supports = Supports(ALL_REQUESTS, masks=True, chat_scores=True, request_fields=True)

    @cached_property
    def _gains(self) -> Gains | None:
        return Gains.read(self.options.gains.expanduser()) if self.options.gains else None

    @cached_property
    def device(self) -> str:
        import torch

        best = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        wanted = self.options.device_map or best
        if wanted in ("auto", "balanced", "balanced_low_0", "sequential"):
            return wanted if best == "cuda" else best
        usable = ["cpu", best, *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
        if wanted not in usable:
            raise IclError(f"device_map={wanted} isn't available here. Use auto or {', '.join(dict.fromkeys(usable))}.")
        return wanted

    @cached_property
    def _skeleton(self) -> Any:
        """The model's modules without any weights."""
        config = self.checkpoint.config
        import torch
        from transformers import AutoModelForCausalLM

        with self.checkpoint.explained(), torch.device("meta"):
            return AutoModelForCausalLM.from_config(
                type(config).from_dict(config.to_dict()), trust_remote_code=self.options.trust_remote_code
            )

    @cached_property
    def dtype(self) -> str:
        """Float32 on a CPU where it fits, else the checkpoint's own."""
        if self.options.dtype not in (None, "auto"):
            return self.options.dtype
        fits = self._skeleton.num_parameters() * 4 < 0.6 * psutil.virtual_memory().total
        if self.options.dtype is None and self.device == "cpu" and fits:
            return "float32"
        return str(self.checkpoint.config.dtype or "float32").removeprefix("torch.")

    @property
    def weight_bytes(self) -> int:
        return self._skeleton.num_parameters() * (4 if self.dtype == "float32" else 2)

    @cached_property
    def _shape(self) -> Shape:
        from ..engine.anatomy import Anatomy

        return Anatomy(self._skeleton).shape

    def shape(self) -> Shape:
        return self._shape

    def describe(self) -> dict[str, Any]:
        described = super().describe()
        if self._gains:
            self._gains.check(self.shape())
        size = {"parameters": self._skeleton.num_parameters(), "layers": self.shape().layers}
        return {**described, "dtype": self.dtype, "device": self._device_name(), **size}

    def footprint(self) -> str:
        most = max(self.memory(), self.memory(Generate(Prompt.of(""), 1)))
        weights = f"{self.weight_bytes / GIB:.1f} GiB of weights in {self.dtype} on {self.device}"
        return f"about {weights}, and up to {most / GIB + 1:.0f} GiB more for a batch"

    def _device_name(self) -> str:
        import torch

        return self.device if self.device in ("cpu", "mps") else torch.cuda.get_device_name()

    @cached_property
    def _fingerprint(self) -> str:
        adapter = self.options.adapter and Checkpoint(self.options.adapter)
        extras = [adapter and (adapter.files(), adapter.name, adapter.commit("adapter_config.json")), self._gains]
        return repr([self.checkpoint.identity("hf"), self.dtype, self._device_name(), extras])

    def fingerprint(self) -> str:
        return self._fingerprint

    def memory(self, request: Request | None = None) -> int:
        """Bytes for the activations of one batch."""
        if self.options.memory_mb:
            return self.options.memory_mb << 20
        return (64 << 20) * (1 if self.device == "cpu" else 16) * (16 if isinstance(request, Generate) else 1)

    def batch_tokens(self, request: Request) -> int:
        config = self.checkpoint.config.get_text_config()
        per_token = 3 * config.hidden_size * 4  # the residual stream, and one layer's keys and values
        if isinstance(request, Generate):  # every layer's keys and values
            heads = self.shape().heads_per_layer or 1
            shared = (getattr(config, "num_key_value_heads", None) or heads) / heads
            per_token = int(
                2 * config.hidden_size * shared * self.shape().layers * (4 if self.dtype == "float32" else 2)
            )
        return max(64, self.memory(request) // per_token)

    def check(self, requests: Sequence[Request]) -> None:
        for mask in {request.mask for request in requests if request.mask}:
            self.shape().check(mask.heads)
        super().check(requests)

    def load_module(self, dtype: str | None = None) -> Any:
        """The transformers model, with the spec's adapter and gains folded in."""
        self._check_memory()
        from transformers import AutoModelForCausalLM

        with quiet_bars(), self.checkpoint.explained():
            module, report = AutoModelForCausalLM.from_pretrained(
                self.checkpoint.name,
                dtype=dtype or self.dtype,
                device_map=self.device,
                output_loading_info=True,
                **self.checkpoint.arguments,
            )
        if report["missing_keys"]:  # transformers would fill them with random numbers
            missing = sorted(report["missing_keys"])
            raise IclError(
                f"{self.spec.name} lacks {len(missing)} weights, such as {missing[0]}. Save it again in full."
            )
        if any(parameter.is_meta for parameter in module.parameters()):
            raise IclError(f"Too little GPU memory for {self.spec}: part of it was offloaded. Use more GPUs, or vllm:.")
        if self.options.adapter:
            adapter = Checkpoint(self.options.adapter)
            with adapter.explained():
                module = require("peft", "peft").PeftModel.from_pretrained(module, adapter.name).merge_and_unload()
        if self._gains:
            self._gains.fold_into(module)
        return module

    def _check_memory(self) -> None:
        import torch

        if getattr(self.checkpoint.config, "quantization_config", None):
            return
        if self.device in ("cpu", "mps"):
            free = psutil.virtual_memory().available
        else:
            devices = [self.device] if self.device.startswith("cuda") else range(torch.cuda.device_count())
            free = sum(torch.cuda.mem_get_info(device)[0] for device in devices)
        if self.weight_bytes > free:
            raise IclError(
                f"Too little memory: {self.spec.name} needs {self.weight_bytes / GIB:.1f} GiB in {self.dtype}, and "
                f"{free / GIB:.1f} GiB are free on {self.device}. Try dtype=bfloat16 or device_map=auto."
            )

    @cached_property
    def engine(self) -> "Engine":
        """Loads the weights."""
        from ..engine.engine import Engine

        return Engine(self.load_module())

    def release(self) -> None:
        if vars(self).pop("engine", None):
            import torch

            gc.collect()
            if torch.cuda.is_available():
                torch.cuda.empty_cache()

    def compute(self, batch: Sequence[Request]) -> list[Any]:
        import torch

        with torch.no_grad():
            return getattr(self, f"_{type(batch[0]).__name__.lower()}")(batch)

    def _score(self, batch: Sequence[Score]) -> list[list[float]]:
        from ..engine.scoring import log_probabilities

        items = [(self.encoder.scored(request), request.mask) for request in batch]
        values = iter(log_probabilities(self.engine, items).tolist())
        return [list(islice(values, len(request.continuations))) for request in batch]

    def _generate(self, batch: Sequence[Generate]) -> list[Generation]:
        from ..engine.decoding import Row, decode

        def ends(prompt: Tokens, stops: tuple[str, ...], tokens: list[int]) -> bool:
            if tokens[-1] in self.checkpoint.end_tokens:
                return True
            tail = self.encoder.continuation(prompt, tokens[-max(map(len, stops)) - 4 :]) if stops else ""
            return any(stop in tail for stop in stops)

        budgets = [self.encoder.budget(request) for request in batch]
        rows = [
            Row(p, n, r.mask, partial(ends, p, Decoding.of(r).stop)) for r, (p, n) in zip(batch, budgets, strict=True)
        ]
        decode(self.engine, list(rows))
        return [
            self.generation(request, row.prompt, row.tokens, not row.ended, sum(row.entropies) / len(row.entropies))
            for request, row in zip(batch, rows, strict=True)
        ]

    def _inspect(self, batch: Sequence[Inspect]) -> list[Any]:
        from ..engine.inspection import inspect

        return inspect(self.engine, self.encoder, batch)

    def _sweep(self, batch: Sequence[Sweep]) -> list[Any]:
        from ..engine.patching import sweep

        results = []
        for request in batch:
            source, target, answers = self.encoder.aligned(request)
            nodes = 2 * self.batch_tokens(request)
            results.append(sweep(self.engine, source, target, answers, request.components, request.last_only, nodes))
        return results

    def _train(self, batch: Sequence[Train]) -> list[Any]:
        from ..engine.training import train

        return [{"gains": train(self.engine, self.encoder, request)} for request in batch]


BACKEND = Transformers
