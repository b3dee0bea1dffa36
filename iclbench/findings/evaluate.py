"""From a benchmark and a study to verdicts: collect, estimate and decide, on a sample that doubles as needed."""

from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from ..errors import NotApplicable
from ..runs.results import ClaimResult, Evidence, Measurement, Section, Subject
from ..stats.intervals import LEVEL, confidence
from ..stats.looks import FEWEST_CLUSTERS, Step
from ..trials.look import Cap, Look
from ..trials.missing import SCENARIOS, Scenario
from ..trials.record import MISSING, keep
from ..trials.study import Study
from .benchmark import Benchmark, Claim
from .finding import Finding
from .measure import Measured
from .verdict import Judgement, judge


@dataclass(frozen=True)
class Snapshot:
    """A benchmark at one look."""

    benchmark: Benchmark[Any]
    finding: Finding
    data: Any = None
    level: float = LEVEL
    missing: int = 0  # replies without a readable answer
    replies: int = 0

    def judge(self, claim: Claim) -> Judgement:
        judgement = self._judge(claim, self.finding)
        if not self.missing:
            return judgement
        counted = f"{self.missing} of {self.replies} replies have no readable answer and count as wrong"
        if judgement.verdict in ("not applicable", "not run"):
            return replace(judgement, reason=f"{judgement.reason} {counted}.")
        if all(self._judge(claim, finding).verdict == judgement.verdict for finding in self._under_each_scenario):
            return judgement
        reason = f"{counted}, enough to change the verdict. Raise --icl-max-tokens."
        return Judgement("inconclusive", reason, judgement.parts, is_final=False)

    def _judge(self, claim: Claim, finding: Finding) -> Judgement:
        # Intervals on accuracies hold at any size. Those on a model's internals were checked from this size on.
        return judge(claim, finding, FEWEST_CLUSTERS if self.benchmark.kind == "mechanism" else 0)

    @cached_property
    def _under_each_scenario(self) -> list[Finding]:
        findings = []
        for scenario in SCENARIOS:
            try:
                with confidence(self.level):
                    findings.append(self.benchmark.estimate(_filled(self.data, scenario)))
            except NotApplicable as reason:
                findings.append(Finding.stopped_by(reason))
        return findings


class Evaluation:
    """A benchmark on one model and task. It is collected once, and shared by all its claims."""

    def __init__(self, benchmark: Benchmark[Any], study: Study) -> None:
        self.benchmark = benchmark
        self.subject = Subject(
            finding=benchmark.name, model=study.model.name, task=benchmark.material or study.task.name
        )
        # With records of its own, to count this benchmark's trials apart from the run's.
        self._study = replace(study, records={}, findings=(benchmark.name,))
        self._decided: dict[str, ClaimResult] = {}
        self._cap: Cap | None = None
        try:
            self._last = self._sample_until_decided()
        except NotApplicable as reason:
            self._last = Snapshot(benchmark, Finding.stopped_by(reason))
        finally:
            keep(study.records, self._study.records.values())
        self.finding = self._last.finding

    def _sample_until_decided(self) -> Snapshot:
        benchmark, study = self.benchmark, self._study
        self._cap = benchmark.cap(study) if benchmark.cap else study.sample.cap()
        steps = study.settings.schedule(self._cap)
        if study.dry_run or not benchmark.claims:
            steps = [Step(self._cap.size, LEVEL)]
        decided_at: dict[str, float] = {}
        data = None
        for number, step in enumerate(steps):
            share = 2.0 ** (number + 1 - len(steps))
            snapshot = self._look(Look(share, dict(decided_at), data), step.level)
            data = snapshot.data
            for claim in benchmark.claims:
                if claim.name not in decided_at and (judgement := snapshot.judge(claim)).is_final:
                    decided_at[claim.name] = share
                    self._decided[claim.name] = self._result(claim, judgement, step.level)
            if len(decided_at) == len(benchmark.claims):
                break
        self._keep_deciding_intervals(snapshot.finding)
        if benchmark.show and not study.dry_run:
            with confidence(snapshot.level):
                benchmark.show(data, snapshot.finding)
        return snapshot

    def _look(self, look: Look, level: float) -> Snapshot:
        benchmark, study = self.benchmark, self._study
        with confidence(level):
            data = benchmark.collect(replace(study, look=look))
            incompetence = study.incompetence() if benchmark.needs_competence else None
            finding = Finding("Only planned.") if study.dry_run else benchmark.estimate(data)
        finding.inapplicable = finding.inapplicable or incompetence
        missing = 0 if study.dry_run else sum(record.status in MISSING for record in study.records.values())
        return Snapshot(benchmark, finding, data, level, missing, len(study.records))

    def _keep_deciding_intervals(self, finding: Finding) -> None:
        """A sample that stopped growing at an earlier look keeps that look's wider interval."""
        for result in self._decided.values():
            for part in result.parts:
                measured = finding.find(part.metric, **part.params)
                if measured and (measured.value, measured.n) == (part.value, part.n):
                    measured.low, measured.high = part.low, part.high

    @property
    def measurements(self) -> list[Measurement]:
        return [Measurement(**vars(self.subject), **vars(metric)) for metric in self.finding.metrics]

    @property
    def section(self) -> Section:
        finding = self.finding
        return Section(
            **vars(self.subject),
            title=self.benchmark.title,
            paper=self.benchmark.paper,
            explanation=self.benchmark.explanation,
            answer=finding.answer,
            summary=finding.summary,
            notes=finding.notes,
            cautions=finding.cautions,
            tables=finding.tables,
            figures=finding.figures,
            mask_names=self._study.mask_names,
        )

    def judge(self, claim: Claim) -> ClaimResult:
        if claim in self.benchmark.claims and claim.name in self._decided:
            return self._decided[claim.name]
        judgement = self._last.judge(claim)
        if judgement.verdict == "inconclusive" and self._cap:
            advice = self._study.settings.how_to_raise(self._cap)
            judgement = replace(judgement, reason=f"{judgement.reason} {advice}")
        return self._result(claim, judgement, self._last.level)

    def _result(self, claim: Claim, judgement: Judgement, level: float) -> ClaimResult:
        evidence = []
        for part in judgement.parts:
            judged: dict[str, Any] = {
                "name": part.criterion.name,
                "requirement": str(part.criterion),
                "verdict": part.verdict,
            }
            evidence.append(Evidence(**vars(self.subject), **vars(part.measured), **judged))
        return ClaimResult(
            **vars(self.subject),
            **(asdict(evidence[0].estimate) if evidence else {}),
            claim=claim.name,
            statement=claim.statement,
            verdict=judgement.verdict,
            reason=judgement.reason,
            paper=claim.paper,
            level=level,
            parts=evidence,
        )


def _filled(data: Any, scenario: Scenario) -> Any:
    """Collected data, with the missing answers filled in wherever it holds a table of trials."""
    if isinstance(data, pd.DataFrame):
        return scenario.filled(data) if "status" in data else data
    if isinstance(data, Measured):
        return data.under(scenario)
    if isinstance(data, dict):
        return {key: _filled(value, scenario) for key, value in data.items()}
    if type(data) in (list, tuple):
        return type(data)(_filled(value, scenario) for value in data)
    if is_dataclass(data) and not isinstance(data, type):
        return replace(data, **{field.name: _filled(getattr(data, field.name), scenario) for field in fields(data)})
    return data
