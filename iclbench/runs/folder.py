"""Claims a folder for a run and stores the run in it. A run never overwrites another."""

import gzip
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..errors import IclError
from ..trials.record import Record
from .results import Results
from .run import RESULTS, TRIALS, digest, read_results

LOCK = ".running"
OURS = (RESULTS, TRIALS, "report.md", "report.html", "figures", "tables")


class RunFolder:
    def __init__(self, out: Path | None, parent: Path, settings: dict[str, Any], selection: str, resume: bool) -> None:
        """Take `out`, or a folder under `parent`. An unfinished run of the same settings and jobs is taken over.

        A server's answers are cached under the run's id, so only a run that is to `resume` keeps the old one.
        """
        self._settings, self._selection = settings, selection
        self.results = Results(id=uuid.uuid4().hex, settings=settings, provenance={"selection": selection})
        with writing(out or parent):
            self._is_new = not (out and out.exists())
            if not out:
                self._take_any(parent)
            elif problem := self._take(out):
                raise IclError(f"{out} {problem}. Choose another folder with --icl-out.")
        self.taken_over = (self.path / RESULTS).exists()
        if not self.taken_over:  # so that even a killed run leaves a folder, marked incomplete
            self.save_results(self.results)
            self.save_trials([])
        elif resume:
            self.results.id = read_results(self.path).id
        else:
            self.save_results(read_results(self.path).model_copy(update={"id": self.results.id}))

    def save_trials(self, records: Sequence[Record]) -> None:
        """Their count and digest go into `results`, which is then saved after them."""
        lines = b"".join(record.model_dump_json().encode() + b"\n" for record in records)
        self.results.provenance |= {"trials": len(records), "trials_sha256": digest(lines)}
        self._write(TRIALS, gzip.compress(lines, 6, mtime=0))

    def save_results(self, results: Results) -> None:
        self._write(RESULTS, results.model_dump_json().encode())

    def release(self) -> None:
        with suppress(OSError):
            (self.path / LOCK).unlink()
        self._lock.release()

    def discard(self) -> None:
        """Leave no trace of a run that never began."""
        for name in (RESULTS, TRIALS):
            (self.path / name).unlink()
        self.release()
        if self._is_new and not any(self.path.iterdir()):
            self.path.rmdir()

    def _write(self, name: str, content: bytes) -> None:
        """Under another name until it is whole."""
        with writing(self.path):
            (self.path / f".{name}").write_bytes(content)
            os.replace(self.path / f".{name}", self.path / name)

    def _take_any(self, parent: Path) -> None:
        for path in sorted(parent.glob("run-*")):
            if self._is_unfinished(path) and self._take(path) is None:
                return
        stamp = f"run-{datetime.now():%Y%m%d-%H%M%S}"
        for number in count(1):
            path = parent / (f"{stamp}-{number}" if number > 1 else stamp)
            if not path.exists() and self._take(path) is None:
                return

    def _take(self, path: Path) -> str | None:
        """Lock the folder, or say why not."""
        if problem := self._problem(path):
            return problem
        path.mkdir(parents=True, exist_ok=True)
        self.path, self._lock = path, FileLock(path / LOCK, blocking=False)
        try:
            self._lock.acquire()
        except Timeout:
            return "is in use by a run that is still going"
        if problem := self._problem(path):  # another run may have come and gone meanwhile
            self.release()
        return problem

    def _problem(self, path: Path) -> str | None:
        if (path / RESULTS).exists():
            return None if self._is_unfinished(path) else "already holds a run"
        taken = [name for name in OURS if (path / name).exists()]
        return f"already holds {taken[0]}" if taken else None

    def _is_unfinished(self, path: Path) -> bool:
        """Whether the folder holds an unfinished run of the same settings and jobs."""
        try:
            stored = read_results(path)
        except IclError:
            return False
        same = stored.settings == self._settings and stored.provenance.get("selection") == self._selection
        return same and not stored.complete


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise IclError(f"Can't write to {path}: {error.strerror}. Free some space, or choose another folder.") from None
