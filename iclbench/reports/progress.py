"""Progress: a bar that leaves the terminal as it found it, or plain lines where output is redirected."""

import threading
import time
from typing import Any, TextIO

from ..errors import printable

SECONDS_A_LINE = 5


class Progress:
    def __init__(self, stream: TextIO, steps: int = 1, bar: bool = True) -> None:
        """Processes that share a terminal can't each have a `bar`."""
        self._stream, self._steps = stream, steps
        self._step, self._label = 0, ""
        self._requests = ""  # how far the present step is, in words
        self._bar = _Bar(stream) if bar and stream.isatty() else None
        self._started, self._closed = time.monotonic(), threading.Event()
        if not self._bar:  # on a clock of its own, so that a slow download or a hung server shows too
            threading.Thread(target=self._write_lines, daemon=True).start()

    def begin(self, doing: str) -> None:
        self._step += 1
        counted = f"{self._step}/{self._steps} " if self._steps > 1 else ""
        self._label, self._requests = printable(counted + doing), ""

    def update(self, done: int, total: int) -> None:
        self._requests = f", {done:,} of {total:,} requests"
        if self._bar:
            self._bar.update(self._label, done, total)

    def end(self) -> None:
        self._label = ""
        if self._bar:
            self._bar.hide()

    def close(self) -> None:
        self.end()
        self._closed.set()

    def _write_lines(self) -> None:
        while not self._closed.wait(SECONDS_A_LINE):
            if self._label:
                minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
                print(f"[{minutes}:{seconds:02}] {self._label}{self._requests}", file=self._stream, flush=True)


class _Bar:
    MAKE_ROOM_AND_SAVE_CURSOR, RESTORE_CURSOR = "\x1bD\x1bD\x1bM\x1bM\x1b7\n", "\x1b8"

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._shown: Any = None

    def update(self, label: str, done: int, total: int) -> None:
        if not self._shown:
            self._show()
        if not done:
            self._shown.reset(self._task, total=total, description=label)
        self._shown.update(self._task, completed=done)

    def hide(self) -> None:
        if self._shown:
            self._shown.stop()
            self._stream.write(self.RESTORE_CURSOR)
            self._stream.flush()
            self._shown = None

    def _show(self) -> None:
        from rich import console, progress

        self._shown = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
            "left",
            console=console.Console(file=self._stream),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            refresh_per_second=2,
            speed_estimate_period=600,
        )
        self._task = self._shown.add_task("")
        self._stream.write(self.MAKE_ROOM_AND_SAVE_CURSOR)
        self._shown.start()
