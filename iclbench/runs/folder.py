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
from .run import RESULTS, TRIALS, read_results

LOCK = ".running"
OURS = (RESULTS, TRIALS, "report.md", "report.html", "figures", "tables")


class RunFolder:
    def __init__(self, out: Path | None, parent: Path, settings: dict[str, Any], selection: str) -> None:
        """Take `out`, or a folder under `parent`. An unfinished run of the same settings and tests is taken over."""
        self._wanted = (settings, selection)
        self.resumed = False
        self.results = Results(id=uuid.uuid4().hex, settings=settings, provenance={"selection": selection})
        with writing(out or parent):
            if out:
                self._made = not out.exists()
                if problem := self._take(out):
                    raise IclError(f"{out} {problem}. Choose another folder with --icl-out.")
            elif not any(self._is_unfinished(path) and not self._take(path) for path in sorted(parent.glob("run-*"))):
                self._made, stamp = True, f"run-{datetime.now():%Y%m%d-%H%M%S}"
                names = (parent / (f"{stamp}-{n}" if n > 1 else stamp) for n in count(1))
                next(path for path in names if not path.exists() and not self._take(path))
            if not self.resumed:
                self.save([])  # so that even a killed run leaves a folder, marked incomplete

    def _is_unfinished(self, path: Path) -> bool:
        try:
            found = read_results(path)
        except IclError:
            return False
        return not found.complete and (found.settings, found.provenance.get("selection")) == self._wanted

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
        if (path / RESULTS).exists():
            self.resumed, self.results.id = True, read_results(path).id
        return None

    def _problem(self, path: Path) -> str | None:
        if (path / RESULTS).exists():
            return None if self._is_unfinished(path) else "already holds a run"
        taken = [name for name in OURS if (path / name).exists()]
        return f"already holds {taken[0]}" if taken else None

    def save(self, records: Sequence[Record]) -> None:
        self.results.provenance["trials"] = len(records)
        lines = b"".join(record.model_dump_json().encode() + b"\n" for record in records)
        files = {TRIALS: gzip.compress(lines, 6, mtime=0), RESULTS: self.results.model_dump_json().encode()}
        # results.json comes first where it claims the folder, and last where it declares the run complete.
        with writing(self.path):
            for name in (TRIALS, RESULTS) if (self.path / RESULTS).exists() else (RESULTS, TRIALS):
                (self.path / f".{name}").write_bytes(files[name])
                os.replace(self.path / f".{name}", self.path / name)

    def release(self) -> None:
        with suppress(OSError):
            (self.path / LOCK).unlink()
        self._lock.release()

    def discard(self) -> None:
        """Leave no trace of a run that never began."""
        for name in (RESULTS, TRIALS):
            (self.path / name).unlink()
        self.release()
        if self._made and not any(self.path.iterdir()):
            self.path.rmdir()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise IclError(f"Can't write to {path}: {error.strerror}. Free some space, or choose another folder.") from None
