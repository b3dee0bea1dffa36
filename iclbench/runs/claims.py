"""From a finding's measurements to a verdict, allowing for answers that are missing."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import cached_property

from ..errors import NotApplicable
from ..stats.intervals import Estimate
from ..stats.verdicts import Part, Verdict, decide
from ..trials.missing import SCENARIOS
from ..trials.record import MISSING
from ..trials.study import Study
from .finding import Finding
from .results import Claim, Evidence, Measurement, Section, Subject

Measure = Callable[[Study], Finding]


class Measured:
    """A finding on one model and task, measured once and shared by its claims."""

    def __init__(self, subject: Subject, measure: Measure, study: Study) -> None:
        self.subject, self._measure, self._study = subject, measure, study
        own = replace(study, records={})
        try:
            self.finding = measure(own)
        except NotApplicable as reason:
            self.finding = Finding(str(reason))
        finally:
            study.records.update(own.records)
        self._missing = sum(record.status in MISSING for record in own.records.values())
        self._total = len(own.records)

    def measurements(self) -> list[Measurement]:
        return [Measurement(**vars(self.subject), **found) for found in self.finding.measurements]

    def section(self, explanation: str) -> Section:
        found = self.finding
        return Section(
            **vars(self.subject), explanation=explanation, notes=found.notes, tables=found.tables, figures=found.figures
        )

    def claim(self, name: str, statement: str, parts: Sequence[Part], paper: str) -> Claim:
        found = self.finding
        verdict, reason = self._decide(found, parts)
        measured = [part for part in parts if found.has(part)]
        evidence = [Evidence(**vars(self.subject), **found.find(part), requirement=str(part)) for part in measured]
        if self._missing and not self._study.dry_run:
            counted = f"{self._missing} of {self._total} replies have no readable answer and count as wrong"
            if verdict == "not applicable":
                reason += f" {counted}."
            elif any(self._decide(f, parts)[0] != verdict for f in self._extremes):
                verdict, reason = "inconclusive", f"{counted}, enough to change the verdict. Raise --icl-max-tokens."
        return Claim(
            **vars(self.subject),
            **(asdict(evidence[0].estimate) if evidence else {}),
            claim=name,
            statement=statement,
            verdict=verdict,
            reason=reason,
            paper=paper,
            parts=evidence,
        )

    @cached_property
    def _extremes(self) -> list[Finding]:
        return [self._measure(replace(self._study, records={}, scenario=scenario)) for scenario in SCENARIOS]

    def _decide(self, found: Finding, parts: Sequence[Part]) -> tuple[Verdict, str]:
        reasons = [found.inapplicable, *(found.unmeasured.get(name) for p in parts for name in (p.metric, p.label))]
        if reason := next(filter(None, reasons), None):
            return "not applicable", reason
        estimates = [Estimate(*(found.find(part)[key] for key in ("value", "low", "high", "n"))) for part in parts]
        available = found.available or (len(self._study.task.queries), "queries")
        return decide(list(zip(parts, estimates, strict=True)), *available)
