"""vLLM in this process. It gets tokens, not text, so prompts are the same as on transformers."""

import gc
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from pydantic import ConfigDict, Field, PositiveInt, field_validator

from ...errors import IclError, first_line, require
from ..backend import Options, Supports
from ..encoding import Tokens
from ..local_fields import Decoding
from ..redaction import scrub, shown_key
from ..requests import Generate, Generation, Request, Score
from ..token_tree import VLLM_TOKEN_IDS, Branch, branches, in_groups, totals
from .hf import GIB, Transformers
from .local import LocalBackend

LONGEST_THAT_FITS = -1  # by default, vLLM refuses to start unless the checkpoint's whole context fits its cache


class VllmOptions(Options):
    model_config = ConfigDict(extra="allow")  # any other key of vLLM's engine
    dtype: str = "auto"
    revision: str | None = None
    trust_remote_code: bool = False
    tensor_parallel_size: PositiveInt = 1
    max_model_len: int = Field(default=LONGEST_THAT_FITS, ge=LONGEST_THAT_FITS)

    @field_validator("max_model_len")
    @classmethod
    def _holds_a_prompt(cls, length: int) -> int:
        if length in (0, 1):
            raise ValueError("give a number of tokens from 2, or -1 for the longest that fits")
        return length


class Vllm(LocalBackend):
    options_type = VllmOptions
    supports = Supports(chat_scores=True, request_fields=True)

    @cached_property
    def _arguments(self) -> dict[str, Any]:
        known = require("vllm", "vllm").EngineArgs.__dataclass_fields__
        if unknown := set(self.options.model_extra) - set(known):
            key = shown_key(min(unknown))
            raise IclError(f"Unknown key {key!r} in {self.spec}. Use the names of vLLM's engine arguments.")
        declared = self.options.model_dump(include={"dtype", "tensor_parallel_size", "max_model_len"})
        extra = {key: _typed(value) for key, value in self.options.model_extra.items()}
        # "vllm" keeps the checkpoint's sampling settings out.
        return {"generation_config": "vllm", **declared, **extra, **self.checkpoint.arguments}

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
        return 500_000 if isinstance(request, Generate) else 16_000  # vLLM schedules within a batch by itself

    def check(self, requests: Sequence[Request]) -> None:
        if self.options.max_model_len != LONGEST_THAT_FITS:
            self._limit_context(self.options.max_model_len)
        super().check(requests)

    @cached_property
    def llm(self) -> Any:
        arguments = self._arguments
        try:
            return require("vllm", "vllm").LLM(self.checkpoint.name, **arguments)
        except (RuntimeError, ValueError, OSError) as error:
            said = first_line(Exception(scrub(str(error), self.spec.secrets)))
        # Outside the handler, so that vLLM's error, which may quote a token, isn't chained to ours.
        raise IclError(
            f"vLLM can't start {self.spec}: {said} If memory is short, set max_model_len, "
            "gpu_memory_utilization or tensor_parallel_size."
        )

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

    def _run(self, prompts: Sequence[Tokens], settings: Sequence[dict[str, Any]]) -> list[Any]:
        """The greedy completion of each prompt."""
        greedy = [require("vllm", "vllm").SamplingParams(temperature=0, **setting) for setting in settings]
        inputs = [{"prompt_token_ids": list(tokens)} for tokens in prompts]
        return [output.outputs[0] for output in self.llm.generate(inputs, greedy, use_tqdm=False)]

    def _score(self, batch: Sequence[Score]) -> list[list[float]]:
        """Token by token, because a request for `prompt_logprobs` can't read vLLM's prefix cache."""
        self._start_engine()
        scored = [self.encoder.scored(request) for request in batch]
        asked: list[Branch] = []
        for candidates in scored:
            for branch in branches(candidates):
                asked += in_groups(branch, VLLM_TOKEN_IDS)
        settings = [
            {"max_tokens": 1, "logprob_token_ids": list(branch.next_tokens), "detokenize": False} for branch in asked
        ]
        completions = self._run([branch.prefix for branch in asked], settings)
        logprobs: dict[Tokens, dict[int, float]] = defaultdict(dict)
        for branch, completion in zip(asked, completions, strict=True):
            for token in branch.next_tokens:
                logprobs[branch.prefix][token] = completion.logprobs[0][token].logprob
        return [totals(candidates, logprobs) for candidates in scored]

    def _generate(self, batch: Sequence[Generate]) -> list[Generation]:
        self._start_engine()
        ends = {"stop_token_ids": sorted(self.checkpoint.end_tokens), "skip_special_tokens": False}
        prompts, settings = [], []
        for request in batch:
            prompt, max_tokens = self.encoder.budget(request)
            prompts.append(prompt)
            settings.append({"max_tokens": max_tokens, "stop": list(Decoding.of(request).stop), **ends})
        generations = []
        for request, prompt, reply in zip(batch, prompts, self._run(prompts, settings), strict=True):
            generations.append(self.generation(request, prompt, reply.token_ids, reply.finish_reason == "length"))
        return generations

    def _start_engine(self) -> None:
        """Only a running engine knows how long a context fits its memory."""
        self._limit_context(self.llm.model_config.max_model_len)

    def _limit_context(self, max_model_len: int) -> None:
        self.encoder.context = max_model_len - 1  # vLLM always generates one token


def _typed(text: str) -> Any:
    try:
        return json.loads(text.lower() if text.lower() in ("true", "false") else text)
    except ValueError:
        return text


BACKEND = Vllm
