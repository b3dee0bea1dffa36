"""vLLM in this process. It gets tokens, not text, so prompts are the same as on transformers."""

import gc
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

from pydantic import ConfigDict, PositiveInt

from ...errors import IclError, first_line, require
from ..backend import Options, Supports
from ..local_fields import Decoding
from ..requests import Generate, Generation, Request, Score
from .hf import GIB, Transformers
from .local import LocalBackend


class VllmOptions(Options):
    model_config = ConfigDict(extra="allow")  # any other key of vLLM's engine
    dtype: str = "auto"
    revision: str | None = None
    trust_remote_code: bool = False
    tensor_parallel_size: PositiveInt = 1
    max_model_len: PositiveInt | None = None


class Vllm(LocalBackend):
    options_type = VllmOptions
    supports = Supports(chat_scores=True, request_fields=True)

    @cached_property
    def _arguments(self) -> dict[str, Any]:
        known = require("vllm", "vllm").EngineArgs.__dataclass_fields__
        if unknown := set(self.options.model_extra) - set(known):
            raise IclError(f"Unknown key {min(unknown)!r} in {self.spec}. Use the names of vLLM's engine arguments.")
        own = self.options.model_dump(include={"dtype", "tensor_parallel_size", "max_model_len"}, exclude_none=True)
        extra = {key: _typed(value) for key, value in self.options.model_extra.items()}
        # "vllm" keeps the checkpoint's sampling settings out.
        return {"generation_config": "vllm", **own, **extra, **self.checkpoint.arguments}

    def describe(self) -> dict[str, Any]:
        dtype = self._arguments["dtype"]
        stored = str(self.checkpoint.config.dtype).removeprefix("torch.")
        return {**super().describe(), "dtype": f"auto ({stored} checkpoint)" if dtype == "auto" else dtype}

    def footprint(self) -> str:
        weights = Transformers(replace(self.spec, options={"dtype": self.options.dtype})).weight_bytes
        return f"about {weights / GIB:.1f} GiB of weights; vLLM fills the rest of its GPUs with its cache"

    @cached_property
    def _fingerprint(self) -> str:
        import torch

        device = torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
        return repr([self._arguments, self.checkpoint.identity("vllm", "vllm"), device])

    def fingerprint(self) -> str:
        return self._fingerprint

    def batch_tokens(self, request: Request) -> int:
        return 1 << 19 if isinstance(request, Generate) else 1 << 14  # vLLM schedules within a batch by itself

    def check(self, requests: Sequence[Request]) -> None:
        if self.options.max_model_len:  # vLLM always generates one token
            self.encoder.context = self.options.max_model_len - 1
        super().check(requests)

    @cached_property
    def llm(self) -> Any:
        arguments = self._arguments
        try:
            return require("vllm", "vllm").LLM(self.checkpoint.name, **arguments)
        except (RuntimeError, ValueError, OSError) as error:
            raise IclError(
                f"vLLM can't start {self.spec}: {first_line(error)} If memory is short, set max_model_len, "
                "gpu_memory_utilization or tensor_parallel_size."
            ) from None

    def release(self) -> None:
        """Dropping the object is not enough: the engine and its process groups hold on to the memory."""
        if llm := vars(self).pop("llm", None):
            from vllm.distributed.parallel_state import cleanup_dist_env_and_memory

            llm.llm_engine.engine_core.shutdown()
            del llm
            gc.collect()
            cleanup_dist_env_and_memory()

    def compute(self, batch: Sequence[Any]) -> list[Any]:
        return self._score(batch) if isinstance(batch[0], Score) else self._generate(batch)

    def _run(self, sequences: Sequence[Sequence[int]], options: Sequence[dict[str, Any]]) -> list[Any]:
        greedy = [require("vllm", "vllm").SamplingParams(temperature=0, **own) for own in options]
        return self.llm.generate([{"prompt_token_ids": list(tokens)} for tokens in sequences], greedy, use_tqdm=False)

    def _score(self, batch: Sequence[Score]) -> list[list[float]]:
        rows = [(tokens, scored.start) for scored in map(self.encoder.scored, batch) for tokens in scored.sequences]
        options = {"max_tokens": 1, "prompt_logprobs": 0, "detokenize": False}
        outputs = self._run([tokens for tokens, _ in rows], [options] * len(rows))
        totals = (
            sum(output.prompt_logprobs[at][tokens[at]].logprob for at in range(start, len(tokens)))
            for (tokens, start), output in zip(rows, outputs, strict=True)
        )
        return [list(islice(totals, len(request.continuations))) for request in batch]

    def _generate(self, batch: Sequence[Generate]) -> list[Generation]:
        prompts, budgets = zip(*map(self.encoder.budget, batch), strict=True)
        ends = {"stop_token_ids": sorted(self.checkpoint.end_tokens), "skip_special_tokens": False}
        options = []
        for request, budget in zip(batch, budgets, strict=True):
            options.append({"max_tokens": budget, "stop": list(Decoding.of(request).stop), **ends})
        replies = [output.outputs[0] for output in self._run(prompts, options)]
        return [
            self.generation(request, prompt, reply.token_ids, reply.finish_reason == "length")
            for request, prompt, reply in zip(batch, prompts, replies, strict=True)
        ]


def _typed(text: str) -> Any:
    try:
        return json.loads(text.lower() if text.lower() in ("true", "false") else text)
    except ValueError:
        return text


BACKEND = Vllm
