"""From a benchmark and a study to verdicts: collect, estimate, decide."""

from dataclasses import asdict, fields, is_dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from ..errors import IclError, NotApplicable
from ..runs.results import ClaimResult, Evidence, Measurement, Section, Subject, Verdict
from ..trials.missing import SCENARIOS, Scenario
from ..trials.record import MISSING
from ..trials.study import Study
from .benchmark import Benchmark, Claim
from .criterion import decide
from .finding import Finding
from .measure import Measured


class Evaluation:
    """A benchmark on one model and task. It is collected once, and shared by all its claims."""

    def __init__(self, benchmark: Benchmark[Any], study: Study) -> None:
        self.benchmark = benchmark
        self.subject = Subject(
            finding=benchmark.name, model=study.model.name, task=benchmark.material or study.task.name
        )
        self._queries = len(study.task.queries)
        self._study = replace(study, records={})  # to count this benchmark's trials apart from the run's
        try:
            self.finding = self._collect_and_estimate()
        except NotApplicable as reason:
            self.finding = Finding(str(reason))
        finally:
            study.records.update(self._study.records)

    def _collect_and_estimate(self) -> Finding:
        benchmark, study = self.benchmark, self._study
        self._data = benchmark.collect(study)
        incompetence = study.incompetence() if benchmark.needs_competence else None
        if study.dry_run:
            return Finding("Only planned.")
        finding = benchmark.estimate(self._data)
        finding.inapplicable = finding.inapplicable or incompetence
        if benchmark.show:
            benchmark.show(self._data, finding)
        return finding

    @property
    def measurements(self) -> list[Measurement]:
        return [Measurement(**vars(self.subject), **vars(metric)) for metric in self.finding.metrics]

    @property
    def section(self) -> Section:
        finding = self.finding
        return Section(
            **vars(self.subject),
            explanation=self.benchmark.explanation,
            summary=finding.summary,
            notes=finding.notes,
            cautions=finding.cautions,
            tables=finding.tables,
            figures=finding.figures,
        )

    def judge(self, claim: Claim) -> ClaimResult:
        verdict, reason = self._decide(claim, self.finding)
        records = self._study.records.values()
        if missing := sum(record.status in MISSING for record in records):
            counted = f"{missing} of {len(records)} replies have no readable answer and count as wrong"
            if verdict == "not applicable":
                reason += f" {counted}."
            elif any(self._decide(claim, finding)[0] != verdict for finding in self._under_each_scenario):
                verdict, reason = "inconclusive", f"{counted}, enough to change the verdict. Raise --icl-max-tokens."
        evidence = self._evidence(claim)
        return ClaimResult(
            **vars(self.subject),
            **(asdict(evidence[0].estimate) if evidence else {}),
            claim=claim.name,
            statement=claim.statement,
            verdict=verdict,
            reason=reason,
            paper=claim.paper,
            parts=evidence,
        )

    def _decide(self, claim: Claim, finding: Finding) -> tuple[Verdict, str]:
        if finding.inapplicable:
            return "not applicable", finding.inapplicable
        criteria = [criterion.given(finding.known) for criterion in claim.criteria]
        for criterion in criteria:
            if reason := finding.unmeasured.get(criterion.metric) or finding.unmeasured.get(criterion.label):
                return "not applicable", reason
        evidence = []
        for criterion in criteria:
            measured = finding.find(criterion.metric, **criterion.params)
            if not measured:
                raise IclError(f"A claim needs {criterion.label}, which was not measured. Add it to the finding.")
            evidence.append((criterion, measured.estimate))
        available, unit = finding.available or (self._queries, "queries")
        return decide(evidence, available, unit)

    def _evidence(self, claim: Claim) -> list[Evidence]:
        evidence = []
        for criterion in claim.criteria if self.finding.metrics else ():
            criterion = criterion.given(self.finding.known)
            if measured := self.finding.find(criterion.metric, **criterion.params):
                evidence.append(Evidence(**vars(self.subject), **vars(measured), requirement=str(criterion)))
        return evidence

    @cached_property
    def _under_each_scenario(self) -> list[Finding]:
        findings = []
        for scenario in SCENARIOS:
            try:
                findings.append(self.benchmark.estimate(_filled(self._data, scenario)))
            except NotApplicable as reason:
                findings.append(Finding(str(reason)))
        return findings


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
