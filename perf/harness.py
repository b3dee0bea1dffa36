"""What the speed benchmarks share: timing, peers in their own environment, and lines of the result table."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from iclbench.data.loading import load_task
from iclbench.models.model import Model, load_model
from iclbench.trials.settings import preset
from iclbench.trials.study import Study

HERE = Path(__file__).parent
SMALL, LARGE = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# On a busy machine, one thread's CPU time is the steadier measure.
BY_CPU_TIME = bool(os.environ.get("PERF_CPU_TIME"))


@dataclass(frozen=True)
class Line:
    work: str
    detail: str
    ratio: float
    target: float | None
    at_most: bool = False

    @property
    def met(self) -> bool:
        if self.target is None:
            return True
        return self.ratio <= self.target if self.at_most else self.ratio >= self.target

    def __str__(self) -> str:
        target = "none" if self.target is None else f"{'≤' if self.at_most else '≥'} {self.target:g}"
        if not self.met:
            target += ", missed"
        return f"| {self.work} | {self.detail} | {self.ratio:.3g} | {target} |"


@dataclass(frozen=True)
class Comparison:
    """The same work, done by a peer and by iclbench."""

    peer: str
    peer_seconds: float
    seconds: float
    error: float  # how far their results differ
    tolerance: float

    def line(self, work: str, target: float | None) -> Line:
        """A speed ratio counts only if both sides got the same numbers."""
        if not self.error <= self.tolerance:
            sys.exit(f"{work}: results differ from {self.peer} by {self.error:g}, more than {self.tolerance:g}.")
        detail = f"{self.peer} {self.peer_seconds:.1f} s, iclbench {self.seconds:.1f} s; differ by {self.error:.0e}"
        return Line(work, detail, self.peer_seconds / self.seconds, target)


def has_avx512() -> bool:
    """Targets are higher there, as iclbench's matrix products use it where torch's own may not."""
    import torch

    return torch.backends.cpu.get_cpu_capability() == "AVX512"


def loaded(spec: str) -> Model:
    """Loading is left out of every timing, on both sides."""
    model = load_model(spec)
    model.score([("Warm up", " now")])
    return model


def operator(model: Model, **settings: Any) -> Study:
    return Study(model, load_task("operator"), preset().updated(**settings))


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """The work's result, and its seconds."""
    clock = time.process_time if BY_CPU_TIME else time.perf_counter
    start = clock()
    return work(), clock() - start


@contextmanager
def peak_memory() -> Iterator[list[int]]:
    """The process's largest resident size inside the block, in bytes, as the list's one item."""
    process, stop = psutil.Process(), threading.Event()
    peak = [process.memory_info().rss]

    def watch() -> None:
        while not stop.wait(0.02):
            peak[0] = max(peak[0], process.memory_info().rss)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield peak
    finally:
        stop.set()
        thread.join()


def peer(script: str, **job: Any) -> Any:
    """Run perf/peers/SCRIPT.py on a job, with the Python in $PEERS_PYTHON."""
    python = os.environ.get("PEERS_PYTHON", str(HERE.parent / ".venv-peers/bin/python"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "job.json"
        path.write_text(json.dumps(job))
        done = subprocess.run([python, HERE / "peers" / f"{script}.py", path], capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr[-3000:])
        return json.loads(path.read_text())
