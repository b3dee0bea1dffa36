"""A corruption sweep in bfloat16, against lm-eval."""

from collections.abc import Iterator

from harness import Line
from time_scoring import LmEval, sweep_against


def lines() -> Iterator[Line]:
    yield sweep_against(LmEval(dtype="bfloat16"), queries=30).line("Score a corruption sweep in bfloat16", 6)
