"""What several texts, or several sequences of tokens, begin with."""

from collections.abc import Sequence
from typing import Any


def shared_length(sequences: Sequence[Any]) -> int:
    # What the first and the last in sorted order share, all between them share too.
    first, last = min(sequences, default=()), max(sequences, default=())
    for index, item in enumerate(first):
        if item != last[index]:
            return index
    return len(first)


def shared_text(*texts: str) -> str:
    return texts[0][: shared_length(texts)] if texts else ""
