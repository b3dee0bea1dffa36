"""What a hosted API would charge for a request. Its tokenizer is unknown, so tokens are estimated from characters."""

from math import ceil
from typing import NamedTuple
from zlib import crc32

from .batching import CHARS_PER_TOKEN
from .encoding import Tokens
from .requests import Prompt

TOKENS_PER_MESSAGE = 4  # its role, and the marks around it


class Bill(NamedTuple):
    requests: int
    prompt_tokens: int
    generated_tokens: int  # at most


def estimated_tokens(text: str) -> Tokens:
    """Stand-ins for a text's tokens. Texts that begin alike get tokens that begin alike."""
    tokens = []
    for index in range(ceil(len(text) / CHARS_PER_TOKEN)):
        piece = text[int(index * CHARS_PER_TOKEN) : int((index + 1) * CHARS_PER_TOKEN)]
        tokens.append(crc32(piece.encode(errors="replace")))
    return tuple(tokens)


def estimated_length(prompt: Prompt, continuation: str = "") -> int:
    characters = sum(len(message.content) for message in prompt.messages) + len(prompt.prefill + continuation)
    framing = TOKENS_PER_MESSAGE * len(prompt.messages) if prompt.chat else 0
    return ceil(characters / CHARS_PER_TOKEN) + framing
