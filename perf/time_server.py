"""A server's throughput against its concurrency limit."""

import sys
import time
from collections.abc import Iterator

from harness import HERE, Line

from iclbench import load_model

REQUESTS, LIMIT, LATENCY = 800, 16, 0.2


def lines() -> Iterator[Line]:
    sys.path.append(str(HERE.parent / "tests"))
    from stub_server import stub_server

    with stub_server(latency=LATENCY) as server:
        model = load_model(f"openai:stub,base_url={server.url},concurrency={LIMIT}")
        model.generate(["Warm up"], 1)
        start = time.perf_counter()
        model.generate([f"Prompt {number}" for number in range(REQUESTS)], 1)
        rate = REQUESTS / (time.perf_counter() - start)
    detail = f"{rate:.1f} requests a second, of {LIMIT / LATENCY:.0f} allowed"
    yield Line("Share of the concurrency limit, 200 ms latency", detail, rate * LATENCY / LIMIT, 0.9)
