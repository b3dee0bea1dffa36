"""Work as data: every computation is a frozen, picklable value whose repr identifies it."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple
from zlib import crc32

from ..errors import IclError

Mode = Literal["choice", "generate"]


class Span(NamedTuple):
    """A run of characters."""

    start: int
    end: int

    def moved(self, offset: int) -> Span:
        return Span(self.start + offset, self.end + offset)


@dataclass(frozen=True, slots=True)
class Message:
    role: str | None  # None for raw text
    content: str


@dataclass(frozen=True, slots=True)
class Prompt:
    """Messages, and a prefill that opens the reply. Raw text is one message with no role."""

    messages: tuple[Message, ...]
    prefill: str = ""

    @classmethod
    def of(cls, text: str, prefill: str = "", chat: bool = False) -> Prompt:
        """One message: raw text, or a user's turn."""
        return cls((Message("user" if chat else None, text),), prefill)

    @property
    def chat(self) -> bool:
        return self.messages[0].role is not None

    @property
    def text(self) -> str:
        """The prompt for people to read, before any chat template. Several messages are shown under their roles."""
        if len(self.messages) == 1:
            return self.messages[0].content + self.prefill
        return "".join(f"{_heading(message)}{message.content}\n" for message in self.messages) + self.prefill

    @property
    def spans(self) -> list[Span]:
        """Where each message's content stands in `text`."""
        if len(self.messages) == 1:
            return [Span(0, len(self.messages[0].content))]
        spans, length = [], 0
        for message in self.messages:
            start = length + len(_heading(message))
            spans.append(Span(start, start + len(message.content)))
            length = spans[-1].end + 1
        return spans


def _heading(message: Message) -> str:
    return f"[{message.role}] "


@dataclass(frozen=True, slots=True, order=True)
class Head:
    layer: int
    index: int

    def __str__(self) -> str:
        return f"L{self.layer}H{self.index}"

    @classmethod
    def parse(cls, name: str | Head) -> Head:
        match = re.fullmatch(r"L(\d+)H(\d+)", str(name).strip(), re.IGNORECASE)
        if not match:
            raise IclError(f"{name!r} is not a head. Name heads by layer and index from 0, such as L13H29.")
        return cls(int(match[1]), int(match[2]))


@dataclass(frozen=True, slots=True)
class HeadMask:
    """Changes these heads' outputs at every token: to zero, to one vector per head in `fill`, or by `gains`."""

    heads: tuple[Head, ...]
    fill: tuple[tuple[float, ...], ...] = ()
    gains: tuple[float, ...] = ()

    def __hash__(self) -> int:  # masks are looked up for every sequence, and gains name every head
        return hash((self.heads[:10], self.gains[-10:]))

    @classmethod
    def of(cls, heads: Iterable[str | Head]) -> HeadMask:
        return cls(tuple(sorted({Head.parse(head) for head in heads})))

    @property
    def first_layer(self) -> int:
        return min(head.layer for head in self.heads)

    def __str__(self) -> str:
        if self.gains:
            return f"gains {crc32(repr(self.gains).encode()):08x}"
        kind = "mean" if self.fill else "zero"
        return " ".join([kind, *map(str, self.heads)])


@dataclass(frozen=True, slots=True)
class Steering:
    """Adds a vector to one block's output, at every token."""

    layer: int
    vector: tuple[float, ...]

    def __hash__(self) -> int:  # as for a mask
        return hash((self.layer, self.vector[:10]))

    @classmethod
    def of(cls, layer: int, vector: Any) -> Steering:
        """`vector` is a list, an array or a tensor."""
        values = vector.tolist() if hasattr(vector, "tolist") else vector
        is_flat = isinstance(values, list | tuple) and all(isinstance(value, Real) for value in values)
        if not is_flat or not all(map(math.isfinite, values)):
            raise IclError("A steering vector is one row of finite numbers, such as residual[layer, -1].")
        if not isinstance(layer, Integral):
            raise IclError(f"Steering takes a layer's number and then a vector, and {layer!r} is no such number.")
        return cls(int(layer), tuple(map(float, values)))

    @property
    def first_layer(self) -> int:
        return self.layer

    def __str__(self) -> str:
        return f"steer L{self.layer} {crc32(repr(self.vector).encode()):08x}"


Intervention = HeadMask | Steering
"""What a request's `mask` may be."""


@dataclass(frozen=True, slots=True)
class Score:
    """Log-probabilities of continuations, all from one common prefix. Result: a list of floats."""

    prompt: Prompt
    continuations: tuple[str, ...]
    mask: Intervention | None = None
    ends_turn: bool = False  # each continuation is a whole reply, so the token that ends the turn is scored with it


@dataclass(frozen=True, slots=True)
class Generate:
    """Greedy decoding. Result: a `Generation`."""

    prompt: Prompt
    max_tokens: int
    stop: tuple[str, ...] = ()
    thinking: bool = False
    mask: Intervention | None = None
    fields: str = ""  # a JSON object of further request fields, such as response_format


@dataclass(frozen=True, slots=True)
class Generation:
    text: str | None  # None when a server sent no content
    cut_off: bool
    entropy: float | None = None  # mean over the generated tokens, in nats
    thinking: bool = False  # the prompt ended inside a thinking block, so the text starts inside it


@dataclass(frozen=True, slots=True)
class Readout:
    """Which tokens to read: options[0] is right, options[1] corrupting, and the rest only rule out shared prefixes."""

    kind: Literal["answer", "rule-name"]
    options: tuple[str, ...]
    instead: str | None = None  # a control: at the same place, this word's last token counts as the right one


@dataclass(frozen=True, slots=True)
class Inspect:
    """Internals of a reference prompt and its variants. Result: an array for each of `parts`.

    residual     [prompt, layer, width]    each block's output at the last prompt token
    lens         [prompt, layer, 2]        probability of the readout's right and corrupting token
    attribution  [prompt, layer, head]     direct contribution to the right token's logit
    allocation   [span, layer, head]       mean attention from the reference's last token to each character span
    sensitivity  [variant, layer, head]    relative change of the head's output at the last prompt token
    means        [layer, head, width]      the head's mean output over the reference's tokens

    Spans count characters of `prompt.text`.
    With `continuations`, the same pass also answers each prompt's `Score` request: `scores` [prompt, continuation].
    """

    prompt: Prompt
    variants: tuple[Prompt, ...]
    parts: tuple[str, ...]
    readout: Readout | None = None
    spans: tuple[tuple[int, int], ...] = ()
    mask: Intervention | None = None
    continuations: tuple[str, ...] = ()

    @property
    def scores(self) -> list[Score]:
        prompts = (self.prompt, *self.variants) if self.continuations else ()
        return [Score(prompt, self.continuations, self.mask) for prompt in prompts]


@dataclass(frozen=True, slots=True)
class Capture:
    """Activations at every token, or at the last. Result: an array for each of `parts`, NaN where a layer lacks it.

    residual   [layer, token, width]                 each block's output
    heads      [layer, token, head, width]           each head's output
    attention  [layer, head, token, attended token]  the attention weights
    """

    prompt: Prompt
    parts: tuple[str, ...]
    last_only: bool = False
    mask: Intervention | None = None


@dataclass(frozen=True, slots=True)
class PatchSweep:
    """Copy each activation of `source` into the run on `prompt`, one at a time, and read the answers' logit difference.

    Result: `source` and `target` (the unpatched differences), and an array [layer, position] for each component
    ([layer, position, head] for heads), NaN where a layer lacks it or a token has no partner.

    With `align_ends` the prompts may differ in length. Their common opening pairs with itself, and the other tokens
    pair off counting back from the last.
    """

    prompt: Prompt
    source: Prompt
    answers: tuple[str, str]
    components: tuple[str, ...]
    last_only: bool = False
    align_ends: bool = False
    mask: None = None


Writer = Literal["attention", "mlp"]
SpanToken = Literal["swapped word", "last token"]


class LayerSpan(NamedTuple):
    """One component's output at one token, in a run of layers."""

    component: Writer
    token: SpanToken  # of a word in several tokens, the last one that differs
    layers: range


@dataclass(frozen=True, slots=True)
class PatchSpans:
    """Copy each span of `source` into the run on `target`, one span at a time, and read the answers' logit difference.

    Tokens pair off counting back from the last. Result: `source` and `target` (the unpatched differences), and
    `patched` [span], NaN where none of a span's layers has the component.
    """

    source: Prompt
    target: Prompt
    answers: tuple[str, str]
    spans: tuple[LayerSpan, ...] = ()
    mask: None = None

    @property
    def prompt(self) -> Prompt:
        """Requests with the same one are batched together, and share its run."""
        return self.source


@dataclass(frozen=True, slots=True)
class Train:
    """Learn a gain for each head, so that every `Score` prefers its first continuation. Result: `gains` [layer, head].

    Each step also takes one of the `neutral` texts, on which `kl_weight` × KL holds the model to what it was.
    """

    steps: tuple[tuple[Score, ...], ...]
    neutral: tuple[str, ...]
    rate: float
    kl_weight: float
    mask: None = None

    @property
    def prompt(self) -> Prompt:
        return max((score.prompt for step in self.steps for score in step), key=lambda prompt: len(prompt.text))


Request = Score | Generate | Inspect | Capture | PatchSweep | PatchSpans | Train
