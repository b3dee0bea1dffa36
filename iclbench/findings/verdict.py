"""Holds one claim against a finding, and says why the verdict is what it is."""

from dataclasses import dataclass, field

from ..errors import IclError
from ..runs.results import Metric, Verdict
from ..stats.intervals import Estimate
from .benchmark import Claim
from .criterion import Criterion, decide
from .finding import Finding, Obstacle


@dataclass(frozen=True)
class Part:
    criterion: Criterion
    measured: Metric
    verdict: Verdict


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    parts: list[Part] = field(default_factory=list)  # the measured ones, those that decided first
    is_final: bool = True  # more data would not change it


def judge(claim: Claim, finding: Finding, fewest_clusters: int = 0) -> Judgement:
    """An interval on fewer clusters than `fewest_clusters` decides nothing."""
    if finding.inapplicable and not finding.metrics:
        return Judgement(finding.obstacle.verdict, finding.obstacle.reason)
    parts, obstacles = [], []
    for criterion in (criterion.given(finding.known) for criterion in claim.criteria):
        if obstacle := finding.unmeasured.get(criterion.metric) or finding.unmeasured.get(criterion.label):
            obstacles.append(obstacle)
        if measured := finding.find(criterion.metric, **criterion.params):
            is_thin = measured.low is not None and measured.n < fewest_clusters
            estimate = Estimate(measured.value) if is_thin else measured.estimate
            parts.append(Part(criterion, measured, criterion.verdict(estimate)))
        elif not (obstacle or finding.inapplicable or criterion.only_refutes):
            raise IclError(f"A claim needs {criterion.label}, which was not measured. Add it to the finding.")

    verdict = decide([part.verdict for part in parts])
    # A control that was not run yet has no value, and nothing to say.
    shown = [part for part in parts if part.measured.value is not None]
    if finding.inapplicable:
        obstacles.insert(0, finding.obstacle)
    if obstacles:
        first: Obstacle = min(obstacles, key=lambda obstacle: obstacle.may_lift)
        return Judgement(first.verdict, first.reason, shown, is_final=not first.may_lift)

    shown.sort(key=lambda part: (part.verdict != verdict, part.criterion.is_test))
    sentences = []
    for part in shown:
        criterion, estimate = part.criterion, part.measured.estimate
        if part.verdict != verdict or (verdict == "reproduced" and criterion.only_refutes):
            continue
        if criterion.verdict(estimate) == part.verdict:
            sentences.append(criterion.explain(estimate))
        else:
            sentences.append(f"There are only {estimate.n} independent samples, and a verdict needs {fewest_clusters}.")
    if not sentences:
        waiting = next(part for part in parts if part.verdict == verdict)
        sentences.append(f"There is no estimate of {waiting.criterion.name}.")
    for part in parts:
        if remark := finding.remarks.get(part.criterion.metric) or finding.remarks.get(part.criterion.label):
            sentences.append(remark)
    return Judgement(verdict, " ".join(dict.fromkeys(sentences)), shown, is_final=verdict != "inconclusive")
