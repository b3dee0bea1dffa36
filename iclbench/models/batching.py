"""Cuts requests into batches along shared prefixes, from their text alone."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from math import inf
from os.path import commonprefix
from typing import TypeVar

from .requests import Generate, Inspect, Request, Score, Sweep, Train

CHARS_PER_TOKEN = 2.5  # on the low side, as prompts full of digits are
MASKED_COPIES = 6  # a batch may grow this much to let several masks share the layers below them

R = TypeVar("R", bound=Request)


def new_tokens(request: Request, previous: str) -> float:
    """About how many tokens a request adds to a batch whose last prompt was `previous`."""
    text = request.prompt.text
    fresh = len(text) - len(commonprefix([text, previous]))
    match request:
        case Generate():  # each row keeps its own keys and values
            return len(text) / CHARS_PER_TOKEN + request.max_tokens
        case Score():
            fresh += sum(map(len, request.continuations))
        case Inspect():
            fresh += sum(len(v.text) - len(commonprefix([v.text, text])) for v in request.variants)
        case Sweep() | Train():
            return inf  # a batch by itself
    return fresh / CHARS_PER_TOKEN


def split(requests: Sequence[R], budget: Callable[[Request], float], pieces: int = 1) -> Iterator[list[R]]:
    """With `pieces`, batches shrink until there are about that many."""
    ordered = sorted(requests, key=lambda request: (type(request).__name__, request.prompt.text))
    for kind, group in groupby(ordered, type):
        same = list(group)
        limit = budget(same[0])
        if pieces > 1:
            texts = ["", *(request.prompt.text for request in same)]
            limit = min(limit, sum(map(new_tokens, same, texts)) / pieces)
        if kind is not Generate:
            # Every batch recomputes the common prefix, so a long one needs long batches.
            limit = max(limit, 6 * len(commonprefix([same[0].prompt.text, same[-1].prompt.text])) / CHARS_PER_TOKEN)
            limit *= min(MASKED_COPIES, len({request.mask for request in same}))
        batch: list[R] = []
        previous: dict[object, str] = {}
        size = 0.0
        for request in same:
            cost = new_tokens(request, previous.get(request.mask, ""))
            if batch and (size + cost > limit or cost == inf):
                yield batch
                batch, previous, size, cost = [], {}, 0.0, new_tokens(request, "")
            batch.append(request)
            previous[request.mask] = request.prompt.text
            size += cost
        yield batch
