"""Runs the groups of speed benchmarks named on the command line, or all but `gpu`. Exits 1 if a target is missed."""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

from harness import BY_CPU_TIME, HERE, Line

from iclbench.models.devices import prepare_for_torch

GROUPS = sorted(path.stem.removeprefix("time_") for path in HERE.glob("time_*.py"))


def lines_of(group: str) -> list[Line]:
    lines = []
    for line in import_module(f"time_{group}").lines():
        print(line, flush=True)
        lines.append(line)
    return lines


def main(groups: list[str]) -> bool:
    """Whether every target was met."""
    if unknown := set(groups) - set(GROUPS):
        sys.exit(f"Unknown group {min(unknown)!r}. Choose from: {', '.join(GROUPS)}.")
    prepare_for_torch()  # here, so that the peers get the same settings
    if BY_CPU_TIME:
        os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
    print("| Work | Measured | Ratio | Target |\n|---|---|---|---|", flush=True)
    lines = []
    # A new process for each, so that memory and whatever a first call warms up don't carry over.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for group in groups:
            lines += pool.submit(lines_of, group).result()
    return all(line.met for line in lines)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:] or [group for group in GROUPS if group != "gpu"]))
