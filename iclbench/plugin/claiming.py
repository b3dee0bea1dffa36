"""The `icl_claim` fixture: measures a finding once, and turns each verdict into a test outcome."""

import inspect
from dataclasses import dataclass
from typing import Any

import pytest

from ..runs.claims import Measure, Measured
from ..runs.results import Subject
from ..stats.verdicts import Part
from ..trials.study import Study
from .running import Runner, finding_of


@dataclass
class Claimer:
    runner: Runner
    item: pytest.Function
    study: Study
    benchmark: Any

    def __call__(self, measure: Measure, *parts: Part, paper: str = "") -> None:
        """The test's name and docstring are the claim's. Those of its module are the finding's."""
        __tracebackhide__ = True
        once = self.item.get_closest_marker("icl_once")
        task = once.args[0] if once else self.study.task.name
        subject = Subject(finding=finding_of(self.item), model=self.study.model.name, task=task)
        key = (measure, subject.model, task)
        if key not in self.runner.measured:
            self.runner.measured[key] = self._measure(subject, measure)
        if self.runner.plan:
            return
        name = self.item.originalname.removeprefix("test_")
        statement = " ".join((inspect.getdoc(self.item.function) or f"{name.replace('_', ' ').capitalize()}.").split())
        claim = self.runner.measured[key].claim(name, statement, parts, paper)
        self.runner.outbox["claims"].append(claim.model_dump())
        self.item.user_properties.append(("verdict", claim.verdict))
        self.item.user_properties += [(part.label, str(part.estimate)) for part in claim.parts]
        message = f"{claim.verdict.capitalize()}. {claim.reason}"
        if claim.verdict == "not applicable":
            pytest.skip(message)
        if claim.verdict != "reproduced":
            pytest.fail(message, pytrace=False) if self.runner.bench.get("strict") else pytest.xfail(message)

    def _measure(self, subject: Subject, measure: Measure) -> Measured:
        if self.runner.plan:
            with self.runner.plan.counting(subject, self.study):
                return Measured(subject, measure, self.study)
        models, benchmark = self.runner.bench.handles, self.benchmark
        for model in models:
            model.counts.clear()
        benchmark.name = f"{subject.finding}[{subject.model}-{subject.task}]"
        timed = self.item.config.pluginmanager.getplugin("pytest-benchmark").benchmarks
        measured = None
        try:
            measured = benchmark.pedantic(Measured, (subject, measure, self.study), rounds=1)
        finally:
            if benchmark.stats in timed and (not measured or any(model.counts["cached"] for model in models)):
                timed.remove(benchmark.stats)  # reading the cache says nothing about speed
        found = measured.measurements()
        benchmark.extra_info.update({m.label: m.model_dump(include={"value", "low", "high", "n"}) for m in found})
        benchmark.extra_info["requests"] = dict(self.study.model.counts)
        self.item.user_properties += [(m.label, str(m.estimate)) for m in found]
        self.runner.outbox["measurements"] += [m.model_dump() for m in found]
        self.runner.outbox["sections"].append(measured.section(inspect.getdoc(self.item.module) or "").model_dump())
        return measured
