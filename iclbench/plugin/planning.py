"""`--icl-plan`: runs the findings on placeholder results, and adds up what they asked for."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from ..models.dry_run import DryRun
from ..reports.blocks import Grid, Text, plain
from ..runs.results import Subject
from ..trials.study import Study
from .bench import Bench

COLUMNS = ["trials", "requests", "prompt tokens", "after sharing", "generated, at most"]


class Plan:
    def __init__(self, bench: Bench) -> None:
        self.bench, self._tally = bench, Counter[str]()
        self._rows: dict[tuple[str, str], Counter[str]] = {}
        self._seen: set[Any] = set()
        for model in bench.handles:
            model.executor = DryRun(model.backend, self._tally)

    @contextmanager
    def counting(self, subject: Subject, study: Study) -> Iterator[None]:
        self._tally.clear()
        yield
        self._rows.setdefault((subject.model, subject.finding), Counter()).update(
            self._tally, trials=len(study.records.keys() - self._seen)
        )

        self._seen.update(study.records)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("iclbench plan")
        for name in dict.fromkeys(model for model, _ in self._rows):
            own = {finding: tally for (model, finding), tally in self._rows.items() if model == name}
            own["total"] = sum(own.values(), Counter())
            rows = [[finding, *(f"{tally[column]:,}" for column in COLUMNS)] for finding, tally in own.items()]
            table = Grid(pd.DataFrame(rows, columns=["finding", *COLUMNS]))
            terminalreporter.write_line(
                plain([Text(f"{name}: {self.bench.models[name].backend.footprint()}"), table, Text("")])
            )
        terminalreporter.write_line(
            "Work that findings share counts once, under the first. The cache is not consulted."
        )
