"""Results on disk, in SQLite. A row is used only if its checksum holds, so damage costs time and never a number."""

import hashlib
import io
import json
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import IclError
from .requests import Generate, Generation, Request, Score


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "iclbench"


class Cache:
    """SQLite's FAQ warns that locking is broken on many network file systems: processes shouldn't share one there."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "results.sqlite"

    def get(self, scope: str, requests: Sequence[Request]) -> dict[Request, Any]:
        results = {}
        with self._open() as db:
            for request in requests:
                key = _key(scope, request)
                row = db.execute("SELECT CAST(value AS BLOB), checksum FROM results WHERE key = ?", [key]).fetchone()
                value, checksum = row or (None, None)
                if value and checksum == _digest(key + value):
                    results[request] = _decode(request, value)
        return results

    def put(self, scope: str, results: Mapping[Request, Any]) -> None:
        rows = []
        for request, result in results.items():
            key, value = _key(scope, request), _encode(request, result)
            rows.append((key, value, _digest(key + value)))
        with self._open() as db:
            db.executemany("REPLACE INTO results VALUES (?, ?, ?)", rows)

    def size(self) -> tuple[int, int]:
        """Results and bytes."""
        if not self.path.exists():
            return 0, 0
        with self._open() as db:
            return db.execute("SELECT count(*) FROM results").fetchone()[0], self.path.stat().st_size

    def clear(self) -> None:
        # Deleting the files also works on a damaged database. Other runs reconnect for every batch.
        try:
            for suffix in ("", "-journal", "-wal", "-shm"):  # the database, and what SQLite keeps beside it
                Path(f"{self.path}{suffix}").unlink(missing_ok=True)
        except OSError as error:
            raise IclError(f"The cache {self.path} can't be deleted: {error.strerror}. Check its folder.") from None

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """One transaction."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with closing(sqlite3.connect(self.path, timeout=120)) as db, db:
                db.execute("CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, value BLOB, checksum BLOB)")
                db.execute("BEGIN IMMEDIATE")
                yield db
        except (sqlite3.Error, OSError) as error:
            raise IclError(
                f"The cache {self.path} can't be used: {error}. If the disk is full, free some space; if the file is "
                f"damaged, run `iclbench cache --clear --dir {self.path.parent}`; or pass --icl-no-cache."
            ) from None


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def _key(scope: str, request: Request) -> bytes:
    return _digest(repr((scope, request)).encode())


def _encode(request: Request, result: Any) -> bytes:
    if isinstance(request, Score | Generate):
        return json.dumps(result, default=asdict).encode()
    buffer = io.BytesIO()
    np.savez(buffer, **result)
    return buffer.getvalue()


def _decode(request: Request, value: bytes) -> Any:
    if isinstance(request, Score):
        return json.loads(value)
    if isinstance(request, Generate):
        return Generation(**json.loads(value))
    return dict(np.load(io.BytesIO(value)))
