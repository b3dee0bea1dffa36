"""Hugging Face transformers, run by the prefix-sharing engine. The only backend that shows a model's internals."""

import gc
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import psutil
from pydantic import PositiveInt

from ...errors import IclError, first_line, require
from ..backend import ALL_REQUESTS, Options, Shape, Supports
from ..checkpoint import Checkpoint
from ..devices import free_bytes, is_out_of_memory, prepare_for_torch, refuse_shared_gpu
from ..gains import Gains
from ..quiet import quiet_bars
from ..requests import Capture, Generate, Request, Steering
from ..spec import Spec
from .local import LocalBackend

if TYPE_CHECKING:
    from ..engine.anatomy import Anatomy
    from ..engine.budget import Budget
    from ..engine.engine import Engine

GIB = 1 << 30
_SPREADING = ("auto", "balanced", "balanced_low_0", "sequential")  # device maps that use every GPU


class TransformersOptions(Options):
    dtype: Literal["auto", "float32", "bfloat16", "float16"] | None = None
    revision: str | None = None
    device_map: str | None = None
    trust_remote_code: bool = False
    adapter: str | None = None
    gains: Path | None = None
    memory_mb: PositiveInt | None = None  # for the activations of one batch


class Transformers(LocalBackend):
    options_type = TransformersOptions
    supports = Supports(ALL_REQUESTS, masks=True, chat_scores=True, request_fields=True)

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        prepare_for_torch()

    @cached_property
    def _gains(self) -> Gains | None:
        return Gains.read(self.options.gains.expanduser()) if self.options.gains else None

    @cached_property
    def device(self) -> str:
        import torch

        best = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        wanted = self.options.device_map or best
        if wanted in _SPREADING:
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

        with self.checkpoint.explained(), torch.device("meta"):
            return self.checkpoint.model_class.from_config(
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
        return self.checkpoint.stored_dtype

    @property
    def _value_bytes(self) -> int:
        return 4 if self.dtype == "float32" else 2

    @property
    def weight_bytes(self) -> int:
        return self._skeleton.num_parameters() * self._value_bytes

    @cached_property
    def _anatomy(self) -> Anatomy:
        from ..engine.anatomy import Anatomy

        return Anatomy(self._skeleton)

    def shape(self) -> Shape:
        return self._anatomy.shape

    def describe(self) -> dict[str, Any]:
        described = super().describe()
        if self._gains:
            self._gains.check(self.shape())
        size = {"parameters": self._skeleton.num_parameters(), "layers": self.shape().layers}
        return {**described, "dtype": self.dtype, "device": self._device_name(), **size}

    def footprint(self) -> str:
        weights = f"{self.weight_bytes / GIB:.1f} GiB of weights in {self.dtype} on {self.device}"
        return f"about {weights}, and up to {self.budget.peak_bytes / GIB:.1f} GiB more for a batch"

    def _device_name(self) -> str:
        import torch

        return self.device if self.device.startswith(("cpu", "mps")) else torch.cuda.get_device_name()

    @cached_property
    def _fingerprint(self) -> str:
        identity = [self.checkpoint.identity("hf"), self.dtype, self._device_name(), self._gains]
        if self.options.adapter:
            adapter = Checkpoint(self.options.adapter)
            identity += [adapter.files(), adapter.name, adapter.commit("adapter_config.json")]
        return repr(identity)

    def fingerprint(self) -> str | None:
        return self._fingerprint

    def version(self) -> object:
        """What a hook does can change unseen, so under one no result is used twice."""
        return object() if self._has_user_hooks() else None

    def _has_user_hooks(self) -> bool:
        if "engine" not in vars(self):
            return False
        from ..engine.hooks import has_user_hooks

        return has_user_hooks(self.engine.module)

    @property
    def budget(self) -> Budget:
        """Before the weights load, from the memory that they will leave."""
        if "engine" in vars(self):
            return self.engine.budget
        devices = self._devices()
        return self._budget_for((sum(free_bytes(devices)) - self.weight_bytes) // len(devices))

    def _budget_for(self, free: int) -> Budget:
        from ..engine.budget import Budget

        return Budget.for_device(
            self._anatomy, self.device.partition(":")[0], free, self._value_bytes, self.options.memory_mb
        )

    def _devices(self) -> list[str]:
        import torch

        if self.device in _SPREADING:
            return [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        return [self.device]

    def batch_tokens(self, request: Request) -> int:
        return self.budget.cache_tokens if isinstance(request, Generate) else self.budget.batch_tokens

    def check(self, requests: Sequence[Request]) -> None:
        for mask in {request.mask for request in requests if request.mask}:
            if isinstance(mask, Steering):
                self._check_steering(mask)
            else:
                self.shape().check(mask.heads)
        super().check(requests)
        if captures := [request for request in requests if isinstance(request, Capture)]:
            self._check_room_for(captures)

    def _check_steering(self, steering: Steering) -> None:
        layers, width = len(self._anatomy.layers_with("output")), self._anatomy.config.hidden_size
        if not 0 <= steering.layer < layers:
            raise IclError(f"There is no layer {steering.layer}: this model's layers run from 0 to {layers - 1}.")
        if len(steering.vector) != width:
            raise IclError(f"The steering vector has {len(steering.vector)} numbers, and this model's needs {width}.")

    def _check_room_for(self, captures: Sequence[Capture]) -> None:
        from ..engine.capturing import captured_bytes

        sizes = [
            captured_bytes(self._anatomy, request, len(self.encoder.prompt(request.prompt))) for request in captures
        ]
        needed = sum(sizes) + 3 * max(sizes)  # a result is copied while it is put together
        [free] = free_bytes(["cpu"])
        if needed > free:
            raise IclError(
                f"These activations need {needed / GIB:.1f} GiB of memory, and {free / GIB:.1f} GiB are free. "
                "Ask for fewer prompts or parts at a time, or give last_only=True."
            )

    def load_module(self, dtype: str | None = None) -> Any:
        """The transformers model, with the spec's adapter and gains applied."""
        self._check_memory()
        with quiet_bars(), self.checkpoint.explained():
            module, report = self.checkpoint.model_class.from_pretrained(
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
            module = _with_adapter(module, Checkpoint(self.options.adapter))
        if self._gains:
            self._gains.fold_into(module)
        return module

    def _module_to_run(self) -> Any:
        return self.load_module()

    def _check_memory(self) -> None:
        if self.device not in ("cpu", "mps"):
            refuse_shared_gpu()
        if getattr(self.checkpoint.config, "quantization_config", None):
            return
        free = sum(free_bytes(self._devices()))
        if self.weight_bytes > free:
            raise IclError(
                f"Too little memory: {self.spec.name} needs {self.weight_bytes / GIB:.1f} GiB in {self.dtype}, and "
                f"{free / GIB:.1f} GiB are free on {self.device}. Try dtype=bfloat16 or device_map=auto."
            )

    @cached_property
    def engine(self) -> Engine:
        """Loads the weights."""
        from ..engine.engine import Engine
        from ..engine.hooks import without_user_hooks
        from ..engine.selfcheck import enable_shortcuts

        try:
            module = self._module_to_run()
            devices = {parameter.device for parameter in module.parameters()}
            with without_user_hooks(module):
                engine = Engine(module, self._budget_for(min(free_bytes(devices))))
                enable_shortcuts(engine)
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            raise IclError(
                f"Too little memory to load {self.spec} ({first_line(error)}). "
                "Free some, or try dtype=bfloat16 or device_map=auto."
            ) from None
        return engine

    def forget(self) -> None:
        if "engine" in vars(self):
            self.engine.lower_layers.clear()

    def release(self) -> None:
        if vars(self).pop("engine", None):
            import torch

            gc.collect()
            if torch.cuda.is_available():
                torch.cuda.empty_cache()

    def execute(self, requests: Sequence[Request]) -> Iterator[dict[Request, Any]]:
        from ..engine.execution import Execution

        engine = self.engine
        engine.one_at_a_time = self._has_user_hooks()
        return Execution(self, engine, requests).results()

    def within_memory(self, batch: Sequence[Request]) -> Iterator[dict[Request, Any]]:
        return self.execute(batch)

    def compute(self, batch: Sequence[Request]) -> list[Any]:
        answered: dict[Request, Any] = {}
        for results in self.execute(batch):
            answered.update(results)
        return [answered[request] for request in batch]


def _with_adapter(module: Any, adapter: Checkpoint) -> Any:
    from ..engine.anatomy import Anatomy

    is_quantised = Anatomy(module).is_quantised
    with adapter.explained():
        adapted = require("peft", "peft").PeftModel.from_pretrained(module, adapter.name)
    if adapted.active_peft_config.is_prompt_learning:
        raise IclError(f"{adapter.name} adds virtual tokens, which iclbench can't. Use an adapter such as LoRA.")
    # Merging would round the sum to the base's few bits again, and so lose most of the adapter.
    return adapted.get_base_model() if is_quantised else adapted.merge_and_unload()


BACKEND = Transformers
