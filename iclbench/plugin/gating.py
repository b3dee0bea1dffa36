"""The gate and the absolute limits as tests, one for each model and task. They are added after selection."""

from typing import TYPE_CHECKING, Any

import pytest

from ..gate.limits import check_limits
from ..reports.blocks import plain
from ..reports.gate import gate_blocks, limit_blocks

if TYPE_CHECKING:
    from .running import Runner


class GateItem(pytest.Item):
    def __init__(self, *, runner: "Runner", subject: tuple[str, str], name: str, **options: Any) -> None:
        super().__init__(name=name, nodeid=f"iclbench::{name}", **options)
        self.runner, self.subject = runner, subject
        self.add_marker("icl_gate")

    def runtest(self) -> None:
        runner, bench = self.runner, self.runner.bench
        runner.prepare(self)
        trials = runner.study(*self.subject).sweep()
        problems = []
        if bench.gate:
            comparison = bench.gate.check(runner.study(*self.subject))
            runner.outbox["gate"].append(comparison.model_dump())
            self.user_properties += [(f"{c.condition}_drop", str(c.drop.estimate)) for c in comparison.checks]
            if any(check.outcome != "pass" for check in comparison.checks):
                problems += gate_blocks([comparison], flips=2)
        limits = check_limits(trials, bench.limits)
        runner.outbox["limits"] += [limit.model_dump() for limit in limits]
        if missed := [limit for limit in limits if limit.outcome != "pass"]:
            problems += limit_blocks(missed)
        if problems:
            pytest.fail(plain(problems), pytrace=False)

    def reportinfo(self) -> tuple[Any, int, str]:
        return "iclbench", 0, self.name
