"""A session's jobs as tests: a verdict becomes an outcome, and the time taken goes to pytest-benchmark."""

from typing import Any

import pytest

from ..errors import NotApplicable, NotRun, printable
from ..findings.criterion import Criterion
from ..findings.measure import Measure, job_of_test
from ..findings.session import Session
from ..findings.setup import Job
from ..reports.blocks import plain
from ..trials.study import Study
from .timings import are_timings_wanted


class ClaimItem(pytest.Function):
    def __init__(self, *, icl_session: Session, job: Job, **options: Any) -> None:
        def test(benchmark: Any) -> None:
            _judge(icl_session, job, self, benchmark)

        super().__init__(name=printable(job.name), callobj=test, **options)
        self.job = job
        self.add_marker(f"icl_{job.benchmark and job.benchmark.kind}")

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, 0, self.name


class GateItem(pytest.Item):
    def __init__(self, *, icl_session: Session, job: Job, **options: Any) -> None:
        super().__init__(name=printable(job.name), nodeid=f"iclbench::{printable(job.name)}", **options)
        self.icl_session, self.job = icl_session, job
        self.add_marker("icl_gate")

    def runtest(self) -> None:
        comparison, problems = self.icl_session.gate(self.job)
        for check in comparison.checks if comparison else ():
            self.user_properties.append((f"{check.condition}_drop", str(check.drop.estimate)))
        if comparison and comparison.stopped_early and comparison.outcome != "fail":
            pytest.skip("Not finished, because the gate has failed on another task.")
        if problems:
            pytest.fail(plain(problems), pytrace=False)

    def reportinfo(self) -> tuple[Any, int, str]:
        return "iclbench", 0, self.name


def judge_measure(
    session: Session, study: Study, test: Any, timer: Any, measure: Measure, *criteria: Criterion, paper: str = ""
) -> None:
    _judge(session, job_of_test(test.function, test.module, study, measure, criteria, paper), test, timer)


def _judge(session: Session, job: Job, test: pytest.Item, timer: Any) -> None:
    # Only a finding's first claim is timed, and the others need no warning about that.
    test.addfinalizer(lambda: setattr(timer, "skipped", True))
    if not session.is_evaluated(job):
        _evaluate_timed(session, job, test, timer)
    if not (claim := session.judge(job)):
        return
    test.user_properties += [("verdict", claim.verdict), *((part.label, str(part.estimate)) for part in claim.parts)]
    message = f"{claim.verdict.capitalize()}. {claim.reason}"
    if claim.verdict == "not applicable":
        raise NotApplicable(claim.reason)
    if claim.verdict == "not run":
        raise NotRun(claim.reason)
    if claim.verdict != "reproduced" and session.setup.options.strict:
        pytest.fail(message, pytrace=False)
    if claim.verdict != "reproduced":
        pytest.xfail(message)


def _evaluate_timed(session: Session, job: Job, test: pytest.Item, timer: Any) -> None:
    before = session.counts()
    timings = test.config.pluginmanager.getplugin("pytest-benchmark").benchmarks
    try:
        evaluation = timer.pedantic(session.evaluate, (job,), rounds=1)
    finally:
        requests = session.counts() - before
        # Reading the cache says nothing about speed, and nor does a failure.
        is_meaningful = not requests["cached"] and session.is_evaluated(job)
        if timer.stats in timings and not (is_meaningful and are_timings_wanted(test.config)):
            timings.remove(timer.stats)
    if timer.stats:
        timer.stats.name = "{finding}[{model}-{task}]".format(**vars(evaluation.subject))
    timer.extra_info["requests"] = dict(requests)
    for measured in evaluation.measurements:
        timer.extra_info[measured.label] = measured.model_dump(include={"value", "low", "high", "n"})
        test.user_properties.append((measured.label, str(measured.estimate)))
