"""A benchmark is how one finding is made, and what is claimed about it."""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

from ..trials.look import Cap
from ..trials.settings import Settings
from ..trials.study import Study
from ..trials.task import Task
from .criterion import Criterion
from .finding import Finding


@dataclass(frozen=True)
class Claim:
    name: str
    statement: str
    criteria: Sequence[Criterion]  # all must be met
    paper: str = ""  # the paper's value, which is shown and never decides


@dataclass(frozen=True, eq=False)
class Benchmark[Data]:
    """Only `collect` touches a model. It raises `NotApplicable` if the model or the task can't show the finding.

    `collect` and `estimate` run once for each look, on a sample that doubles until the claims are decided.
    A test file holds it in a variable whose name starts with BENCHMARK.
    """

    name: str
    explanation: str  # for the report
    collect: Callable[[Study], Data]
    estimate: Callable[[Data], Finding]  # the numbers that claims are judged on
    show: Callable[[Data, Finding], None] | None = None  # adds figures, tables and notes
    claims: Sequence[Claim] = ()

    kind: Literal["behaviour", "mechanism"] = "behaviour"  # a mechanism needs the model's internals
    title: str = ""  # for the report; by default its name
    paper: str = ""  # which paper it comes from, and where in it
    cap: Callable[[Study], Cap] | None = None  # how far its sample may grow; by default as far as the task's queries
    order: int = 1000  # its place in a run and in the report
    presets: Sequence[str] | None = None  # those that run it without being asked; by default it always runs
    needs_competence: bool = True  # no claim is judged unless clean accuracy beats chance
    asked_for: Callable[[Settings], bool] | None = None  # whether options of its own ask for it, in any preset
    material: str | None = None  # if it runs once for each model, on material of its own with this name
    applies_to: Callable[[Task], bool] | None = None  # the tasks that it exists for; by default all

    def is_wanted(self, settings: Settings) -> bool:
        if self.presets is None:
            return True
        if settings.findings is None and self.asked_for and self.asked_for(settings):
            return True
        return settings.preset in self.presets if settings.findings is None else self.name in settings.findings


def installed_benchmarks() -> list[Benchmark[Any]]:
    """Those in the files of benchmarks/, in order."""
    package = import_module("iclbench.benchmarks")
    benchmarks = []
    for file in pkgutil.iter_modules(package.__path__):
        module = import_module(f"{package.__name__}.{file.name}")
        benchmarks += [value for name, value in vars(module).items() if name.startswith("BENCHMARK")]
    return sorted(benchmarks, key=lambda benchmark: benchmark.order)
