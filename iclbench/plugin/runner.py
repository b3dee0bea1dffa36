"""Connects a pytest run to a session. Outputs travel on test reports, so that xdist needs no second path."""

import os
import re
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from ..config.values import Given, check_ini_was_found
from ..errors import IclError, NotApplicable, NotRun
from ..findings.options import parse_options
from ..findings.output import Selection
from ..findings.session import Session
from ..findings.setup import Job, Setup
from ..reports.progress import Progress
from . import xdist
from .items import ClaimItem, GateItem
from .reporter import Reporter


class Runner:
    def __init__(self, config: pytest.Config, given: Given) -> None:
        self.config = config
        self.jobs: dict[str, Job] = {}  # by node id
        self.reporter: Reporter | None = None  # on an xdist worker there is none
        self.refusal: str | None = None  # raised once, after collection, and not as an error in every test file
        try:
            if not config.option.inifilename:
                check_ini_was_found(config.invocation_params.args, config.invocation_params.dir, config.inipath)
            self.setup = Setup(parse_options(given.values()))
            self.session = Session(self.setup)
        except IclError as error:
            self.refusal = str(error)

    def tests_of(self, benchmark: Any, parent: pytest.Collector) -> list[pytest.Item]:
        jobs = [] if self.refusal else self.setup.jobs_of(benchmark)
        return [ClaimItem.from_parent(parent, icl_session=self.session, job=job) for job in jobs]

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        if not self.refusal and "icl_model" in metafunc.fixturenames:
            metafunc.parametrize("icl_model", list(self.setup.models), indirect=True)
        if not self.refusal and "icl_task" in metafunc.fixturenames:
            mechanism = bool(metafunc.definition.get_closest_marker("icl_mechanism"))
            metafunc.parametrize("icl_task", self.setup.task_names(mechanism), indirect=True)

    def arrange(self, root: pytest.Session, items: list[pytest.Item]) -> None:
        """Keep the preset's findings, add the gates, and put each model's tests together."""
        # A copy of stderr, made while nothing is captured, because pytest redirects the original during each test.
        self._stderr = os.fdopen(os.dup(2), "w", errors="backslashreplace")
        self.config.add_cleanup(self._stderr.close)
        if self.refusal:
            items.clear()
        else:
            self.config.hook.pytest_deselected(items=[item for item in items if not self._is_wanted(item)])
            jobs = {item: job for item in items if (job := _job_of(item)) and self._is_wanted(item)}
            for job in self.setup.gate_jobs():
                jobs[GateItem.from_parent(root, icl_session=self.session, job=job)] = job
            ours = sorted(jobs, key=lambda item: self.setup.place(jobs[item]))
            items[:] = [item for item in items if not _job_of(item)] + ours
            self.jobs = {item.nodeid: jobs[item] for item in ours}
        if self.refusal or (self.jobs and not self.config.option.collectonly):
            selection = Selection.of(self.jobs).model_dump_json()
            if hasattr(self.config, "workerinput"):
                xdist.send(self.config, selection)
            else:
                self.open_run(selection)

    def _is_wanted(self, item: pytest.Item) -> bool:
        """A finding outside the preset runs when it is named."""
        benchmark = item.job.benchmark if isinstance(item, ClaimItem) else None
        if not benchmark or benchmark.is_wanted(self.setup.settings):
            return True
        in_keywords = re.search(rf"(?<!not )\b(test_)?{benchmark.name}\b", self.config.option.keyword or "")
        return bool(in_keywords) or any(item.path.stem in Path(argument).name for argument in self.config.args)

    def open_run(self, selection: str) -> Reporter:
        """In the one process that writes the run folder."""
        if self.refusal:
            raise pytest.UsageError(self.refusal)
        self.reporter = Reporter(self.config, self.session, Selection.model_validate_json(selection))
        self.config.pluginmanager.register(self.reporter)
        return self.reporter

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if item.nodeid in self.jobs:
            if not self.session.is_started:
                run_id = self.reporter.run_id if self.reporter else xdist.join(self.config)
                self.session.start(run_id, Progress(self._stderr, len(self.jobs), bar=bool(self.reporter)))
            self.session.begin(self.jobs[item.nodeid])

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        if not (job := self.jobs.get(item.nodeid)):
            return report
        error = call.excinfo.value if call.excinfo else None
        is_verdict = isinstance(error, AssertionError | pytest.fail.Exception)
        if isinstance(error, NotApplicable) and not job.is_gate:
            _skip(report, item, f"{'Not run' if isinstance(error, NotRun) else 'Not applicable'}. {error}")
        elif isinstance(error, IclError):  # one failure, with the message alone. A gate is never skipped.
            report.longrepr = str(error)
            if not self.session.note_failure(job, error) and not job.is_gate:
                _skip(report, item, "Not run, because of an earlier failure.")
        elif self.setup.options.plan and call.when == "call" and (is_verdict or not error):
            _skip(report, item, "Only planned.")
        elif report.failed and not is_verdict:
            self.session.note_error(f"{item.name} raised {type(error).__name__}.")
        if call.when == "teardown":
            output = self.session.take_output()
            report.icl = output if self.reporter else output.model_dump()
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        if not self.refusal:
            self.session.close()


def _job_of(item: pytest.Item) -> Job | None:
    if isinstance(item, ClaimItem | GateItem):
        return item.job
    params = item.callspec.params if hasattr(item, "callspec") else {}
    model, task = params.get("icl_model"), params.get("icl_task")
    return Job(model, task) if model or task else None


def _skip(report: pytest.TestReport, item: pytest.Item, reason: str) -> None:
    report.outcome, report.longrepr = "skipped", (str(item.path), (item.location[1] or 0) + 1, reason)
