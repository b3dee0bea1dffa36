"""A patching sweep on two cores, while another process holds one of them."""

import os
import subprocess
import sys
from collections.abc import Iterator
from statistics import median

from harness import BY_CPU_TIME, SMALL, Line, loaded
from time_patching import Sweep

TRIES = 3


def lines() -> Iterator[Line]:
    cores = sorted(os.sched_getaffinity(0))[:2] if sys.platform == "linux" else []
    if len(cores) < 2 or BY_CPU_TIME:
        print("Skipped busy: it needs Linux, two cores and the wall clock.", file=sys.stderr)
        return
    # Before torch loads, so that it starts two threads on these cores.
    os.sched_setaffinity(0, cores)
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "2"
    model = loaded(f"{SMALL},dtype=float32")
    quiet = median(Sweep.run(model).seconds for _ in range(TRIES))
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            os.sched_setaffinity(other.pid, cores[:1])
            busy = median(Sweep.run(model).seconds for _ in range(TRIES))
        finally:
            other.kill()
    times = f"{busy:.2f} s, {quiet:.2f} s; medians of {TRIES}"
    yield Line("A sweep with one of two cores taken, over a quiet one", times, busy / quiet, 2.2, at_most=True)
