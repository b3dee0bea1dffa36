"""Gathers results from test reports into the run folder. Under xdist this is the controller's job."""

from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
from pydantic import TypeAdapter

from ..errors import IclError
from ..reports.blocks import Text, plain
from ..reports.summary import closing
from ..runs.folder import RunFolder
from ..runs.provenance import command, environment
from ..runs.results import Results
from ..runs.run import Run
from ..runs.task_facts import task_facts
from ..trials.record import Record
from .bench import Bench

LISTS = ("measurements", "claims", "sections", "gate", "limits")


class Recorder:
    @classmethod
    def start(cls, bench: Bench, selection: dict[str, Any]) -> "Recorder":
        try:
            recorder = cls(bench, selection)
        except IclError as error:
            raise pytest.UsageError(str(error)) from None
        bench.config.pluginmanager.register(recorder)
        return recorder

    def __init__(self, bench: Bench, selection: dict[str, Any]) -> None:
        self.bench, settings = bench, bench.settings.updated(findings=selection["findings"])
        out = bench.get("out") and Path(bench.get("out")).expanduser()
        self.folder = RunFolder(out, Path("reports"), settings.model_dump(mode="json"), selection["digest"])
        self.path, self.results = self.folder.path, self.folder.results
        self.run_id = self.results.id
        self._order = list(selection["tests"])
        self._received: dict[str, dict[str, Any]] = {}
        self._records: dict[Any, Record] = {}
        self._said: list[str] = []
        tasks = {name: task_facts(sample) for name, sample in bench.designs.items()}
        keyword = bench.config.option.keyword
        self.results.provenance |= {"command": command(settings, ["-k", keyword] if keyword else []), **environment()}
        self.results.provenance |= {"models": {}, "tasks": tasks}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (payload := vars(report).pop("icl", None)) is not None:
            for record in map(Record.model_validate, payload.pop("records")):
                self._records.setdefault(record.key, record)
            self._received[report.nodeid] = payload

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        results = self.results
        # In the order of the tests, however the workers took turns.
        payloads = [self._received[test] for test in self._order if test in self._received]
        for name in LISTS:
            kind: Any = Results.model_fields[name].annotation
            setattr(results, name, TypeAdapter(kind).validate_python([x for p in payloads for x in p.get(name, ())]))
        results.provenance["models"] = {name: about for p in payloads for name, about in p.get("models", ())}
        results.errors = list(dict.fromkeys(error for payload in payloads for error in payload.get("errors", ())))
        results.complete = len(payloads) == len(self._order) and not results.errors
        failure = self._store(interrupted=session.exitstatus == pytest.ExitCode.INTERRUPTED)
        verdicts = {claim.verdict for claim in results.claims}
        if self.bench.get("strict") and verdicts == {"not applicable"}:
            failure = "No claim was applicable, which --icl-strict counts as a failure."
        if failure:
            self._said.append(failure)
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def _store(self, interrupted: bool) -> str | None:
        from ..reports.render import render

        results, models = self.results, list(self.bench.models)
        records = sorted(self._records.values(), key=lambda r: models.index(r.model) if r.model in models else 0)
        # A remote model's cached answers belong to this folder's id, so the folder must stay once there are any.
        begun = any(payload.get("computed") for payload in self._received.values())
        if not (begun or records or results.claims or interrupted or self.folder.resumed):
            self.folder.discard()
            return None
        try:
            self.folder.save(records)
            report = render(Run(self.path, results, records))
        except IclError as error:
            return str(error)
        finally:
            self.folder.release()
        self._said += ["This run is incomplete. Run the same command again to finish it."] * (not results.complete)
        self._said.append(f"Report: {report} (and report.html)")
        return None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        yield
        if self._said:
            terminalreporter.section("iclbench")
            terminalreporter.write_line(plain([*closing(self.results), *map(Text, self._said)]))
