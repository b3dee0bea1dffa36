"""Long greedy replies, against transformers' own `generate` at its best batch size."""

from collections.abc import Iterator

from harness import SMALL, Line, loaded
from time_generation import against_generate, sweep_prompts


def lines() -> Iterator[Line]:
    model = loaded(f"{SMALL},dtype=float32")
    prompts = sweep_prompts(model, queries=4, chat=True)
    comparison = against_generate(model, prompts, 256, (10, 20))
    yield comparison.line(f"Generate {len(prompts)} reasoned answers of up to 256 tokens", 2)
