"""Patching sweeps on other models and a longer prompt, and against TransformerLens's helpers."""

from collections.abc import Iterator

from harness import LARGE, SMALL, Line, loaded
from time_patching import FACTS, Sweep

GPT2 = "openai-community/gpt2"
EARLY = (
    "I will give the correct answer. A traveller wrote two notes on the way home from a long trip across Europe, and "
    "left both of them on the desk for a friend to read the next day. "
    + FACTS
    + "So in the end, the capital of France is"
)


def lines() -> Iterator[Line]:
    sweep = Sweep.run(loaded(f"{GPT2},dtype=float32"))
    yield sweep.against().line(f"{sweep}, GPT-2", 2)
    sweep = Sweep.run(loaded(f"{GPT2},dtype=float32"), EARLY)
    yield sweep.against(sample=[3, 8]).line(f"{sweep}, GPT-2, differing early", 2)
    sweep = Sweep.run(loaded(f"{LARGE},dtype=float32"))
    yield sweep.against(sample=[3, 9, 14, 20]).line(f"{sweep}, 1.7B", 2)
    sweep = Sweep.run(loaded(f"{SMALL},dtype=float32"))
    yield sweep.against("TransformerLens", sample=[7, 22]).line(f"{sweep}, 135M", 150)
