"""Runs the tests in the process that holds the models, and puts their results on the test reports."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from ..errors import IclError, NotApplicable
from ..runs.claims import Measured
from ..trials.settings import FINDINGS
from ..trials.study import Study
from .bench import Bench
from .gating import GateItem
from .handoff import Handoff
from .planning import Plan
from .progress import Progress
from .recording import Recorder


def finding_of(item: pytest.Item) -> str:
    return item.path.stem.removeprefix("test_").removesuffix("_test")


def subject_of(item: pytest.Item) -> tuple[str | None, str | None]:
    """A test's model and task."""
    params = getattr(getattr(item, "callspec", None), "params", {})
    return item.subject if isinstance(item, GateItem) else (params.get("icl_model"), params.get("icl_task"))


class Runner:
    def __init__(self, config: pytest.Config) -> None:
        self.config, self.handoff = config, Handoff.of_worker(config)
        self.measured: dict[Any, Measured] = {}
        self.outbox: dict[str, list[Any]] = defaultdict(list)  # for the next report
        self._records: dict[Any, Any] = {}
        self._failed: dict[tuple[str | None, str | None], str] = {}
        self._described: set[str] = set()
        self._loaded: str | None = None
        self._progress: Progress | None = None
        self._refusal: str | None = None
        try:
            self.bench = Bench(config)
        except IclError as error:
            self._refusal = str(error)  # raised once, after collection, and not as an error in every test file
        self.plan = Plan(self.bench) if not self._refusal and self.bench.get("plan") else None

    def study(self, model: str, task: str) -> Study:
        bench = self.bench
        tasks = list(bench.tasks.values())
        handles = bench.models[model], bench.tasks[task], bench.settings, bench.judge
        study = Study(*handles, tasks, self._records, dry_run=bool(self.plan))
        return bench.gate.prepared(study) if bench.gate else study

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        if self._refusal:
            return
        tasks, marker = list(self.bench.tasks), metafunc.definition.get_closest_marker
        if "icl_model" in metafunc.fixturenames:
            metafunc.parametrize("icl_model", list(self.bench.models), indirect=True)
        if "icl_task" in metafunc.fixturenames:
            once = marker("icl_once")
            tasks = tasks[: 1 if once else self.bench.settings.mechanism_tasks if marker("icl_mechanism") else None]
            metafunc.parametrize("icl_task", tasks, indirect=True, ids=once and list(once.args))

    def arrange(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        """Keep the preset's findings, add the gates, and put each model's tests together."""
        if self._refusal:
            if not self.handoff:
                raise pytest.UsageError(self._refusal)
            self.handoff.send({"refusal": self._refusal})
            return items.clear()
        bench, models = self.bench, list(self.bench.models)
        self.config.hook.pytest_deselected(items=[item for item in items if not self._wanted(item)])
        others = [item for item in items if subject_of(item) == (None, None)]
        ours = [item for item in items if subject_of(item) != (None, None) and self._wanted(item)]
        findings = [name for name in FINDINGS if any(_is_built_in(i) and finding_of(i) == name for i in ours)]
        ours.sort(key=lambda item: findings.index(finding_of(item)) if _is_built_in(item) else len(findings))
        if bench.gate or bench.limits:
            subjects = [(model, task) for model in models for task in bench.tasks]
            ours += [
                GateItem.from_parent(session, name=f"gate[{m}-{t}]", runner=self, subject=(m, t)) for m, t in subjects
            ]
        ours.sort(key=lambda item: [None, *models].index(subject_of(item)[0]))
        items[:] = others + ours
        if not ours or self.config.option.collectonly:
            return None
        selection = {
            "findings": findings,
            "tests": {item.nodeid: subject_of(item)[0] for item in ours},
            "digest": hashlib.sha256(repr(sorted(item.name for item in ours)).encode()).hexdigest()[:16],
        }
        if self.handoff:
            self.handoff.send(selection)
        elif self.plan:
            self.config.pluginmanager.register(self.plan)
        else:
            self._start(Recorder.start(bench, selection).run_id)
            self._progress = Progress(self.config, bench.handles, len(ours))
        return None

    def _wanted(self, item: pytest.Item) -> bool:
        """A finding outside the preset runs when it is named."""
        name = finding_of(item)
        if not _is_built_in(item) or name in self.bench.settings.findings:
            return True
        in_keywords = re.search(rf"(?<!not )\b(test_)?{name}\b", self.config.option.keyword or "")
        return bool(in_keywords) or any(f"test_{name}" in Path(argument).name for argument in self.config.args)

    def _start(self, run_id: str) -> None:
        for model in self.bench.handles:
            model.run_id = run_id

    def prepare(self, item: pytest.Item) -> None:
        """Free the previous model, and check the next before its weights load."""
        model, task = subject_of(item)
        if failure := self._failed.get((model, None)) or self._failed.get((model, task)):
            raise IclError(failure)
        if self._progress:
            self._progress.begin(item.name if isinstance(item, GateItem) else f"{finding_of(item)} on {task}")
        if model and model != self._loaded:
            if self._loaded:
                self.bench.models[self._loaded].release()
                self.measured.clear()
            elif self.handoff:
                self._start(self.handoff.join())
            self._loaded = model
            for handle in filter(None, [self.bench.models[model], self.bench.judge]):
                self.outbox["models"].append([handle.name, handle.backend.describe()])
            self._described.add(model)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if subject_of(item) != (None, None) and not isinstance(item, GateItem):
            self.prepare(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        if subject_of(item) == (None, None):
            return report
        error = call.excinfo and call.excinfo.value
        if isinstance(error, IclError):
            self._explain(item, error, report)
        elif self.plan and call.when == "call" and isinstance(error, AssertionError | pytest.fail.Exception | None):
            _skip(report, item, "Only planned.")
        elif report.failed and not isinstance(error, AssertionError | pytest.fail.Exception):
            self.outbox["errors"].append(f"{item.name} raised {type(error).__name__}.")
        if call.when == "teardown":
            self.outbox["records"] = [record.model_dump() for record in self._records.values()]
            report.icl = {**self.outbox, "computed": any(model.counts["computed"] for model in self.bench.handles)}
            self._records.clear()
            self.outbox.clear()
        return report

    def _explain(self, item: pytest.Item, error: IclError, report: pytest.TestReport) -> None:
        """One failure with the message alone. What can't run because of it is skipped, except for a gate."""
        (model, task), message, is_gate = subject_of(item), str(error), isinstance(item, GateItem)
        if isinstance(error, NotApplicable) and not is_gate:
            return _skip(report, item, f"Not applicable. {message}")
        repeated = any(name == model and said == message for (name, _), said in self._failed.items())
        self._failed[model, task if model in self._described else None] = message
        if repeated and not is_gate:
            return _skip(report, item, "Not run, because of an earlier failure.")
        report.longrepr = message
        return self.outbox["errors"].append(message)

    def pytest_runtest_logfinish(self) -> None:
        if self._progress:
            self._progress.end()

    def pytest_sessionfinish(self) -> None:
        self.pytest_runtest_logfinish()
        for model in () if self._refusal else self.bench.handles:
            model.release()


def _is_built_in(item: pytest.Item) -> bool:
    return finding_of(item) in FINDINGS and item.path.parent.name == "benchmarks" and subject_of(item)[0] is not None


def _skip(report: pytest.TestReport, item: pytest.Item, reason: str) -> None:
    report.outcome, report.longrepr = "skipped", (str(item.path), (item.location[1] or 0) + 1, reason)
