"""What a backend provides. A new one needs `compute`; the rest has defaults."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ..errors import IclError, NotApplicable, first_line
from .backends import backend_class
from .batching import split
from .billing import Bill
from .devices import is_out_of_memory
from .encoding import Encoder
from .fields import fields_beyond_greedy, with_users_token_limit
from .redaction import scrub, shown_key
from .requests import Capture, Generate, Head, Inspect, Mode, PatchSpans, PatchSweep, Request, Score, Train
from .spec import Spec


class Options(BaseModel):
    """The keys of a spec."""

    model_config = ConfigDict(extra="forbid")
    chat: bool | None = None  # unset: raw text for `choice`, the chat template for `generate`

    def __repr_args__(self) -> list[tuple[str, Any]]:
        """None, as any value may be a credential."""
        return []


@dataclass(frozen=True)
class Shape:
    layers: int
    heads_per_layer: int
    attention_layers: tuple[int, ...]

    @property
    def heads(self) -> list[Head]:
        return [Head(layer, index) for layer in self.attention_layers for index in range(self.heads_per_layer)]

    def check(self, heads: Sequence[Head]) -> None:
        for head in heads:
            if head.layer >= self.layers or head.index >= self.heads_per_layer:
                last = Head(self.layers - 1, self.heads_per_layer - 1)
                raise IclError(f"There is no head {head}: this model's heads run from L0H0 to {last}.")
            if head.layer not in self.attention_layers:
                raise NotApplicable(f"There is no head {head}: layer {head.layer} has no attention heads.")


@dataclass(frozen=True)
class Supports:
    """What a backend can do. Anything else is refused before it reaches the backend."""

    requests: tuple[type, ...] = (Score, Generate)
    masks: bool = False
    chat_scores: bool = False  # `Score` on chat messages, with a prefill or with `ends_turn`
    request_fields: bool = False  # `Generate.fields`, beyond a token limit and greedy decoding


ALL_REQUESTS = (Score, Generate, Inspect, Capture, PatchSweep, PatchSpans, Train)


class Backend:
    options_type: ClassVar[type[Options]] = Options
    supports: ClassVar[Supports] = Supports()
    options: Any

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.options = _validated(spec, self.options_type)
        self.planning = False  # while true, nothing that could be billed may be sent

    def compute(self, batch: Sequence[Request]) -> list[Any]:
        """Results for requests of one type, in order."""
        raise NotImplementedError

    def fingerprint(self) -> str | None:
        """Everything besides the request that changes a result, or None if the weights can't be identified."""
        return None

    def address(self) -> str:
        """Where there is no fingerprint: all that is known to change a result. Never shown, so it may hold secrets."""
        return repr([self.spec.backend, self.spec.name, sorted(self.spec.options.items())])

    def bill(self, request: Request) -> Bill | None:
        """What a hosted API would charge for the request. None for a model that runs here."""
        return None

    def version(self) -> object:
        """Not None if the model can change within this process. Results then last only while this stays equal."""
        return None

    def describe(self) -> dict[str, Any]:
        """Provenance. Raises if the model can't be found, and loads no weights."""
        return {"backend": self.spec.backend}

    def footprint(self) -> str:
        """The memory that the model will take, in words."""
        return "no memory on this machine"

    def uses_chat(self, mode: Mode) -> bool:
        return bool(self.options.chat)

    def can_score(self, chat: bool) -> bool:
        """Whether it gives log-probabilities of continuations, of chat messages or of raw text."""
        return Score in self.supports.requests and (self.supports.chat_scores or not chat)

    def shape(self) -> Shape:
        raise self.no_internals()

    @property
    def encoder(self) -> Encoder:
        raise self.no_internals()

    def no_internals(self) -> NotApplicable:
        return NotApplicable(
            f"The {self.spec.backend} backend doesn't show a model's internals. Use --icl-model=hf:{self.spec.name}."
        )

    def refuse_unsupported(self, request: Request) -> None:
        supports, subject = self.supports, f"The {self.spec.backend} backend"
        if isinstance(request, Score):
            if Score not in supports.requests:
                raise IclError(f"{subject} can't score answers. Use --icl-mode generate.")
            if request.prompt.chat and not supports.chat_scores:
                raise IclError(f"{subject} can't score answers to chat messages. Use --icl-mode generate.")
        elif isinstance(request, Generate):
            if Generate not in supports.requests:
                raise IclError(f"{subject} can't generate replies. Use --icl-mode choice.")
            if not supports.request_fields and (names := fields_beyond_greedy(request)):
                raise IclError(
                    f"{subject} can't apply these request fields: {', '.join(names)}. "
                    "Remove them from the prompt file, or test the model on its server with an openai: spec."
                )
        elif type(request) not in supports.requests:
            raise self.no_internals()
        if request.mask and not supports.masks:
            raise self.no_internals()

    def as_sent(self, request: Score | Generate) -> str:
        """What the model will be given, for people to read. The continuations of a `Score` are not part of it."""
        return request.prompt.text

    def check(self, requests: Sequence[Request]) -> None:
        """Refuse requests that can't be answered, before any weights load."""

    def batch_tokens(self, request: Request) -> int:
        """About how many tokens of such requests make one batch."""
        return 16_384

    def forget(self) -> None:
        """Drop whatever was kept from earlier requests."""

    def release(self) -> None:
        """Free the weights. They load again when needed."""

    def execute(self, requests: Sequence[Request]) -> Iterator[dict[Request, Any]]:
        """Results, as they finish."""
        for batch in split(requests, self.batch_tokens):
            yield from self.within_memory(batch)

    def within_memory(self, batch: Sequence[Request]) -> Iterator[dict[Request, Any]]:
        """Compute a batch, halving it for as long as memory runs out."""
        try:
            results = self.compute([with_users_token_limit(request) for request in batch])
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            if len(batch) == 1:
                raise IclError(
                    f"Too little memory for one prompt on {self.spec} ({first_line(error)}). "
                    "Use fewer shots, dtype=bfloat16 or device_map=auto."
                ) from None
        else:
            yield dict(zip(batch, results, strict=True))
            return
        # Outside the handler, whose traceback would keep the failed batch's tensors alive.
        yield from self.within_memory(batch[: len(batch) // 2])
        yield from self.within_memory(batch[len(batch) // 2 :])


def open_backend(spec: Spec) -> Backend:
    """The backend for a spec, with its keys checked and nothing loaded."""
    spec.check_runnable()
    return backend_class(spec.backend)(spec)


def _validated(spec: Spec, options_type: type[Options]) -> Options:
    try:
        return options_type.model_validate(spec.options)
    except ValidationError as error:
        problem = error.errors()[0]
    # Outside the handler, so that pydantic's error, which quotes the value, isn't chained to ours. The other options
    # are left out too: in a spec that is malformed, one may hold half of a password.
    key = shown_key(str(problem["loc"][0])) if problem["loc"] else "the options"
    if problem["type"] == "extra_forbidden":
        known = ", ".join(options_type.model_fields)
        raise IclError(f"Unknown key {key!r} for {spec.name}. The {spec.backend} backend takes: {known}.")
    raise IclError(f"Bad value for {key} of {spec.name}. {scrub(problem['msg'], spec.secrets)}.")
