"""A progress bar with the time left, which leaves the terminal as it found it."""

from typing import Any, TextIO

from .blocks import printable


class Bar:
    def __init__(self, stream: TextIO, label: str = "") -> None:
        self.label, self._stream = label, stream
        self._shown: Any = None

    def update(self, done: int, total: int) -> None:
        if not self._stream.isatty():
            return
        if not self._shown:
            from rich import console, progress

            columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
            self._shown = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                *columns,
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
            self._stream.write("\x1bD\x1bD\x1bM\x1bM\x1b7\n")  # make room, and remember where the cursor was
            self._shown.start()
        if not done:
            self._shown.reset(self._task, total=total, description=printable(self.label))
        self._shown.update(self._task, completed=done)

    def close(self) -> None:
        if self._shown:
            self._shown.stop()
            self._stream.write("\x1b8")
            self._stream.flush()
            self._shown = None
