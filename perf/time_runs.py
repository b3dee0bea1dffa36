"""Whole commands: start-up, the cache's cost, ten times the size, and Ray's scaling."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import BY_CPU_TIME, HERE, SMALL, Line, loaded, operator, timed

from iclbench import load_model, load_task
from iclbench.models.cache import Cache
from iclbench.models.cluster import OnRay
from iclbench.models.model import Model

BIN = Path(sys.executable).parent


def seconds(*words: object, folder: str | Path, tries: int = 3) -> float:
    command = [str(BIN / str(words[0])), *map(str, words[1:])]
    return min(
        timed(lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True))[1] for _ in range(tries)
    )


def lines() -> Iterator[Line]:
    if BY_CPU_TIME:  # which leaves out other processes
        return
    with tempfile.TemporaryDirectory() as folder:
        yield Line("Seconds: `iclbench --help`", "best of 3", seconds("iclbench", "--help", folder=folder), 0.3, True)
        collecting = seconds("pytest", "benchmarks", "--collect-only", folder=HERE.parent)
        yield Line("Seconds: `pytest benchmarks --collect-only`", "best of 3", collecting, 2, True)
        Path(folder, "test_other.py").write_text("def test(): pass")
        with_us, without = (seconds("pytest", *more, folder=folder, tries=5) for more in ((), ("-p", "no:iclbench")))
        yield Line(
            "Seconds added to an unrelated pytest run",
            f"{with_us:.2f} s, {without:.2f} s",
            with_us - without,
            0.05,
            True,
        )
        yield _loading(Path(folder))
        yield _cache(Path(folder))
    yield _replicas()


def _loading(folder: Path) -> Line:
    times = []
    for rows in (100_000, 1_000_000):
        path = folder / f"{rows}.csv"
        path.write_text(
            "text,label\n" + "".join(f'"Message {n}, of usual length",class {n % 77}\n' for n in range(rows))
        )
        times.append(timed(lambda path=path: load_task(path))[1])
    return Line(
        "Time to load 10× the rows, up to a million",
        f"{times[0]:.1f} s, {times[1]:.1f} s",
        times[1] / times[0],
        13,
        True,
    )


def _cache(folder: Path) -> Line:
    """The cache's own time, since two whole runs differ by more than that through noise alone."""
    spent = []

    class Timed(Cache):
        def get(self, *arguments):
            results, taken = timed(lambda: Cache.get(self, *arguments))
            spent.append(taken)
            return results

        def put(self, *arguments):
            spent.append(timed(lambda: Cache.put(self, *arguments))[1])

    model = loaded(f"{SMALL},dtype=float32")
    model.cache = Timed(folder)
    spent.append(timed(model.backend.fingerprint)[1])
    _, total = timed(operator(model, queries=12, seed=1).sweep)
    return Line(
        "Percent that the cache adds to a cold sweep",
        f"{sum(spent):.3f} s of {total:.1f} s",
        100 * sum(spent) / total,
        3,
        True,
    )


def _replicas() -> Line:
    sys.path.append(str(HERE.parent / "tests"))
    from ray_cluster import two_nodes

    times = []
    with two_nodes() as address:
        for replicas in (1, 2):
            model = Model(OnRay(load_model(f"{SMALL},dtype=float32").backend, address, replicas))
            model.score([(f"Warm up {number}", " now") for number in range(8)])
            times.append(timed(operator(model, queries=30, seed=1).sweep)[1])
            model.release()
    return Line(
        "Two one-core Ray replicas against one", f"{times[0]:.1f} s, {times[1]:.1f} s", times[0] / times[1], 1.7
    )
