"""Runs the speed benchmarks named on the command line, or all. Exits 1 if a target is missed."""

import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

from harness import Line

ALL = ("scoring", "prompt", "patching", "mechanism", "memory", "generation", "runs")


def lines_of(name: str) -> list[Line]:
    lines = []
    for line in import_module(f"time_{name}").lines():
        print(line, flush=True)
        lines.append(line)
    return lines


if __name__ == "__main__":
    print("| Work | Measured | Ratio | Target |\n|---|---|---|---|", flush=True)
    # A new process for each, so that memory figures don't carry over.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        results = [line for name in sys.argv[1:] or ALL for line in pool.submit(lines_of, name).result()]
    sys.exit(not all(line.met for line in results))
