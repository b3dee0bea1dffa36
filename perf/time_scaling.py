"""How a corruption sweep's time and memory grow with its queries."""

from collections.abc import Iterator

from harness import SMALL, Line, loaded, operator, peak_memory, timed


def lines() -> Iterator[Line]:
    model = loaded(f"{SMALL},dtype=float32")
    with peak_memory() as memory:
        _, seconds = timed(operator(model, queries=30, seed=1).sweep)
    model.forget()
    with peak_memory() as more_memory:
        _, more_seconds = timed(operator(model, queries=300, seed=1).sweep)
    times = f"{seconds:.1f} s, {more_seconds:.1f} s"
    yield Line("Time, 10× the queries", times, more_seconds / seconds, 11, at_most=True)
    sizes = f"{memory[0] >> 20} MiB, {more_memory[0] >> 20} MiB"
    yield Line("Peak memory, 10× the queries", sizes, more_memory[0] / memory[0], 1.3, at_most=True)
