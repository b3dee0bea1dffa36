"""A benchmark written as one function from a study to a finding, as `icl_claim` takes it."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType

from ..trials.missing import Scenario
from ..trials.study import Study
from .benchmark import Benchmark, Claim
from .criterion import Criterion
from .finding import Finding
from .setup import Job

Measure = Callable[[Study], Finding]


@dataclass(frozen=True)
class Measured:
    measure: Measure
    study: Study
    finding: Finding

    def under(self, scenario: Scenario) -> Measured:
        """The function asks its own trials, so it has to run again. The model remembers its answers."""
        return replace(self, finding=self.measure(replace(self.study, records={}, scenario=scenario)))


def job_of_test(
    test: FunctionType, module: ModuleType, study: Study, measure: Measure, criteria: Sequence[Criterion], paper: str
) -> Job:
    """The test's name and docstring are the claim's. Those of its module are the finding's."""
    finding = Path(str(module.__file__)).stem.removeprefix("test_").removesuffix("_test")
    name = test.__name__.removeprefix("test_")
    statement = " ".join((inspect.getdoc(test) or f"{name.replace('_', ' ').capitalize()}.").split())
    benchmark = _benchmark_of(measure, finding, inspect.getdoc(module) or "")
    return Job(study.model.name, study.task.name, benchmark, Claim(name, statement, criteria, paper))


@cache  # claims that name the same function share one benchmark, which is then evaluated once
def _benchmark_of(measure: Measure, name: str, explanation: str) -> Benchmark[Measured]:
    def collect(study: Study) -> Measured:
        return Measured(measure, study, measure(study))

    def estimate(measured: Measured) -> Finding:
        return measured.finding

    return Benchmark(name, explanation, collect, estimate, needs_competence=False)
