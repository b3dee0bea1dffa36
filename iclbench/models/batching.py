"""Cuts requests into batches along shared prefixes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import inf

from .common_prefix import shared_text
from .requests import Capture, Generate, Inspect, Intervention, PatchSpans, Request, Score

CHARS_PER_TOKEN = 2.5  # on the low side, as prompts full of digits are
NEW_PER_REPEATED = 6  # a batch holds at least this many tokens for each that the next one must compute again
SAME_PROMPT_STRETCH = 2  # a batch may grow this much to keep the requests on one prompt together


def estimate_tokens(text: str) -> float:
    return len(text) / CHARS_PER_TOKEN


@dataclass(frozen=True)
class Costs:
    """What a backend computes for a request, in tokens. The defaults suit one that is known only from outside."""

    count_tokens: Callable[[str], float] = estimate_tokens
    shares_prefixes: bool = True
    kept_tokens: float = 0  # how long a prefix it keeps from one batch to the next, under each mask
    layers: int | None = None  # if known, a mask costs only the layers from its first

    def new_tokens(self, request: Request, shared: str) -> float:
        """What a request adds to a batch that holds the start of its prompt, `shared`, already."""
        text, count = request.prompt.text, self.count_tokens
        if isinstance(request, Generate):  # each reply keeps its own keys and values
            return count(text) + request.max_tokens
        if isinstance(request, Score):
            if not self.shares_prefixes:
                return len(request.continuations) * count(text)
            return count(text.removeprefix(shared)) + sum(map(count, request.continuations))
        if isinstance(request, Capture):  # a token that is read is computed, whether or not it is shared
            is_shared = self.shares_prefixes and request.last_only
            return count(text.removeprefix(shared) if is_shared else text)
        if isinstance(request, Inspect):
            if not self.shares_prefixes:
                return (1 + len(request.variants)) * count(text)
            tokens = count(text.removeprefix(shared))
            for variant in request.variants:
                tokens += count(variant.text.removeprefix(shared_text(variant.text, text)))
            return tokens
        if isinstance(request, PatchSpans):
            if not self.shares_prefixes:
                return (2 + len(request.spans)) * count(text)
            ending = count(request.target.text.removeprefix(shared_text(request.target.text, text)))
            patched = sum(1 if span.token == "last token" else ending for span in request.spans)
            return count(text.removeprefix(shared)) + ending + patched
        return inf  # a patching sweep and training are a batch by themselves

    def layer_share(self, mask: Intervention | None) -> float:
        """The share of the layers that a masked prompt can't take from the plain one."""
        if mask is None or not self.layers or not self.shares_prefixes:
            return 1.0
        return 1 - mask.first_layer / self.layers

    def repeated_tokens(self, request: Request, shared: str) -> float:
        """What is computed again because a request opens a batch."""
        if isinstance(request, Generate) or not self.shares_prefixes:
            return 0
        return max(0, self.count_tokens(shared) - self.kept_tokens)


def split[R: Request](
    requests: Sequence[R], batch_tokens: Callable[[Request], float], pieces: int = 1, costs: Costs | None = None
) -> Iterator[list[R]]:
    """Batches of one type each. With `pieces`, they shrink until there are about that many."""
    costs = costs or Costs()
    for _, group in groupby(sorted(requests, key=_order), type):
        same_type = list(group)
        limit = batch_tokens(same_type[0])
        if pieces > 1:
            total = sum(costs.new_tokens(request, shared) for request, shared in _with_shared_text(same_type))
            limit = min(limit, total / pieces)
        yield from _batches(same_type, limit, costs)


def _order(request: Request) -> tuple[str, str, int]:
    """Masks that start in nearby layers share the most, so they go together."""
    return type(request).__name__, request.prompt.text, request.mask.first_layer if request.mask else 0


def _with_shared_text[R: Request](requests: list[R]) -> Iterator[tuple[R, str]]:
    """Each request, and how its prompt starts like the last one under the same mask."""
    last_text: dict[Intervention | None, str] = {}
    for request in requests:
        text = request.prompt.text
        yield request, shared_text(text, last_text.get(request.mask, ""))
        last_text[request.mask] = text


def _batches[R: Request](requests: list[R], limit: float, costs: Costs) -> Iterator[list[R]]:
    masks = len({request.mask for request in requests})
    batch: list[R] = []
    size = 0.0
    for request, shared in _with_shared_text(requests):
        tokens = costs.new_tokens(request, shared)
        # A prompt's first request pays for the plain layers beneath all its masks.
        same_prompt = bool(batch) and request.prompt == batch[-1].prompt
        cost = tokens * costs.layer_share(request.mask) if same_prompt else tokens
        room = SAME_PROMPT_STRETCH * limit if same_prompt else limit
        if batch and (size + cost > room or tokens == inf):
            repeated = masks * costs.repeated_tokens(request, shared)
            if size >= NEW_PER_REPEATED * repeated:
                yield batch
                batch, size, cost = [], repeated, tokens
        batch.append(request)
        size += cost
    yield batch
