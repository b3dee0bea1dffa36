"""Scoring for engines that give the next token's log-probabilities: each shared prefix is asked about once."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .encoding import Scored, Tokens

VLLM_TOKEN_IDS = 128  # the most that vLLM reports on for one request


class Branch(NamedTuple):
    prefix: Tokens
    next_tokens: Tokens  # those that follow the prefix in any of the continuations


def branches(scored: Scored) -> list[Branch]:
    """Each prefix comes just before those that extend it, which suits an engine's prefix cache."""
    following: dict[Tokens, set[int]] = {}
    for sequence in sorted(scored.sequences):
        for position in range(scored.start, len(sequence)):
            following.setdefault(sequence[:position], set()).add(sequence[position])
    return [Branch(prefix, tuple(sorted(tokens))) for prefix, tokens in following.items()]


def totals(scored: Scored, logprobs: Mapping[Tokens, Mapping[int, float]]) -> list[float]:
    """Each continuation's score, from the log-probabilities of the tokens after each prefix."""
    scores = []
    for sequence in scored.sequences:
        positions = range(scored.start, len(sequence))
        scores.append(sum(logprobs[sequence[:position]][sequence[position]] for position in positions))
    return scores


def in_groups(branch: Branch, size: int) -> Sequence[Branch]:
    """For an engine that reports on only so many tokens at a time."""
    starts = range(0, len(branch.next_tokens), size)
    return [Branch(branch.prefix, branch.next_tokens[start : start + size]) for start in starts]
