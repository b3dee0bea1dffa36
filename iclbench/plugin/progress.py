"""A progress bar under pytest's own line. It shows only on a terminal."""

import os
from collections.abc import Sequence

import pytest

from ..models.model import Model
from ..reports.bar import Bar


class Progress:
    def __init__(self, config: pytest.Config, models: Sequence[Model], tests: int) -> None:
        self._tests, self._begun = tests, 0
        # A copy, made while nothing is captured, because pytest redirects the original during each test.
        stream = os.fdopen(os.dup(2), "w", encoding="utf-8")
        config.add_cleanup(stream.close)
        self._bar = Bar(stream)
        for model in models:
            model.on_progress = self._bar.update

    def begin(self, what: str) -> None:
        self._begun += 1
        self._bar.label = f"{self._begun}/{self._tests} {what}"

    def end(self) -> None:
        self._bar.close()
