"""What the backends that load a checkpoint themselves have in common."""

import math
from collections.abc import Sequence
from functools import cached_property
from heapq import nlargest
from typing import Any

from ...errors import IclError
from ..backend import Backend
from ..checkpoint import Checkpoint
from ..encoding import Encoder, Tokens
from ..local_fields import Decoding
from ..requests import Generate, Generation, Mode, PatchSweep, Request, Score


class LocalBackend(Backend):
    @cached_property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.spec.name, self.options.revision, self.options.trust_remote_code)

    @property
    def encoder(self) -> Encoder:
        return self.checkpoint.encoder

    def describe(self) -> dict[str, Any]:
        revision = self.checkpoint.arguments["revision"]
        return {**super().describe(), "revision": revision, "architecture": self.checkpoint.config.model_type}

    def uses_chat(self, mode: Mode) -> bool:
        if self.options.chat is not None:
            return self.options.chat
        return mode == "generate" and bool(self.encoder.tokenizer.chat_template)

    def as_sent(self, request: Score | Generate) -> str:
        if isinstance(request, Generate):
            return self.encoder.render_for_reply(request)
        return self.encoder.render(request.prompt)

    def check(self, requests: Sequence[Request]) -> None:
        by_fields = {request.fields: request for request in requests if isinstance(request, Generate)}
        for generate in by_fields.values():
            Decoding.of(generate)
        # Only the longest prompts can be too long, so the rest needn't be tokenized twice.
        for request in nlargest(8, requests, key=lambda request: len(request.prompt.text)):
            if isinstance(request, Score):
                self.encoder.scored(request)
            elif isinstance(request, Generate):
                self.encoder.budget(request)
            elif isinstance(request, PatchSweep):
                self.encoder.aligned(request)
            else:
                self.encoder.prompt(request.prompt)

    def generation(
        self, request: Generate, prompt: Tokens, tokens: Sequence[int], cut_off: bool, entropy: float | None = None
    ) -> Generation:
        if entropy is not None and math.isnan(entropy):
            raise IclError(f"{self.spec} gave NaN logits. Check its weights, or try dtype=float32.")
        text = self.encoder.continuation(prompt, [token for token in tokens if token not in self.checkpoint.end_tokens])
        end = min((text.index(stop) for stop in Decoding.of(request).stop if stop in text), default=len(text))
        return Generation(text[:end], cut_off, entropy, self.encoder.starts_in_thinking(request))
