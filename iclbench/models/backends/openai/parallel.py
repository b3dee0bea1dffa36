"""Several requests at a time."""

import threading
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.pool import ThreadPool
from typing import Any

from ...requests import Request


def answer_all(
    answer: Callable[[Request], Any], requests: Sequence[Request], threads: int
) -> Iterator[dict[Request, Any]]:
    """Results, as they finish. After a failure nothing new is sent, but answers already on their way are kept."""
    failures: list[Exception] = []
    stop = threading.Event()

    def attempt(request: Request) -> dict[Request, Any]:
        if stop.is_set():
            return {}
        try:
            return {request: answer(request)}
        except Exception as error:
            failures.append(error)
            stop.set()
            return {}

    # Python waits at exit for the threads of a ThreadPoolExecutor, and so for a hung server. It doesn't wait for these.
    with ThreadPool(min(threads, len(requests))) as pool:
        try:
            yield from filter(None, pool.imap_unordered(attempt, requests))
        finally:
            stop.set()
    if failures:
        raise failures[0]
