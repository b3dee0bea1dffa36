"""Hands the outputs on test reports to the recorder, and prints. Under xdist this is the controller's job."""

import sys
from collections.abc import Generator, Sequence

import pytest

from ..errors import IclError
from ..findings.output import Output, Selection
from ..findings.plan import Plan, first_requests
from ..findings.recorder import Recorder
from ..findings.session import Session
from ..reports.blocks import Block, Items, plain
from .timings import narrow_timing_table


class Reporter:
    def __init__(self, config: pytest.Config, session: Session, selection: Selection) -> None:
        self.config, self.models, setup = config, selection.models, session.setup
        if setup.options.plan and config.getoption("dist", "no") != "no":
            raise pytest.UsageError("--icl-plan computes nothing, so it needs no workers. Drop -n.")
        if notes := setup.how_files_were_read():
            self._print("iclbench: your data", [Items(notes)])
        try:
            if setup.options.show:
                self._print("iclbench: requests", first_requests(session))
                pytest.exit("--icl-show runs nothing", returncode=0)
            keyword = config.option.keyword
            self.recorder = Plan(setup, selection) if setup.options.plan else Recorder(setup, selection, keyword)
        except IclError as error:
            raise pytest.UsageError(str(error)) from None
        self.run_id = self.recorder.run_id

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (output := vars(report).pop("icl", None)) is not None:
            self.recorder.add(report.nodeid, Output.model_validate(output))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.recorder.finish(interrupted=session.exitstatus == pytest.ExitCode.INTERRUPTED)
        if self.recorder.failure:
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self) -> Generator[None]:
        self._print("iclbench: your result", self.recorder.answer())
        narrow_timing_table(self.config)
        yield
        self._print("iclbench", self.recorder.summary())

    def _print(self, title: str, blocks: Sequence[Block]) -> None:
        if blocks and (terminal := self.config.pluginmanager.getplugin("terminalreporter")):
            encoding = sys.stdout.encoding  # for one character that it can't encode, pytest would escape every line end
            terminal.section(title)
            terminal.write_line(plain(blocks).encode(encoding, "backslashreplace").decode(encoding))
            terminal.flush()
