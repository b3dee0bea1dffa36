"""What the terminal shows when a run ends."""

from collections.abc import Sequence

from ..runs.results import ClaimResult, Results, Section
from ..runs.run import Run
from .answer import answer_of, cautions, leading_sections, run_status
from .blocks import Block, Items, Text
from .costs import cost_blocks, cost_sections
from .gate import gate_blocks, limit_blocks
from .older_runs import modernised
from .places import models_of
from .scorecard import MEANINGS, Judged, at_a_glance, judged_findings
from .tables import titled_tables

WIDEST_CELL = 48


def opening(run: Run) -> list[Block]:
    """The answer, which comes before pytest's own summary."""
    results = modernised(run).results
    blocks = run_status(results)
    leading = leading_sections(results)
    for section in leading:
        blocks += _summary(section)
    blocks += cost_blocks(results)
    for model in models_of(results):
        if findings := judged_findings(results, model):
            blocks += [Text(f"What held on {model}:"), *at_a_glance(findings)]
            blocks += [_finding(results, finding) for finding in findings if finding.is_tested]
            blocks += _untested([finding for finding in findings if not finding.is_tested])
    for section in results.sections:
        if section.summary and section not in leading:
            blocks += _summary(section)
    return blocks


def closing(run: Run) -> list[Block]:
    """What is left on the screen."""
    results = run.results
    blocks: list[Block] = []
    if notes := cautions(run):
        blocks.append(Items(notes))
    if results.gate:
        blocks += gate_blocks(results.gate, flips=0, limits=results.limits)
    if results.limits:
        blocks += limit_blocks(results.limits)
    return blocks


def _summary(section: Section) -> list[Block]:
    subject = Text(f"{section.title}: {section.model} on {section.task}")
    return [subject, Items(section.summary), *titled_tables(section, WIDEST_CELL)]


def _untested(findings: Sequence[Judged]) -> list[Block]:
    """Each reason once, as one often stops many findings."""
    titles_by_reason: dict[str, list[str]] = {}
    for finding in findings:
        for reason in dict.fromkeys(claim.reason for claim in finding.claims):
            titles_by_reason.setdefault(reason, []).append(finding.link.text)
    return [Text(f"Not tested: {'; '.join(titles)}.\n  {reason}") for reason, titles in titles_by_reason.items()]


def _finding(results: Results, finding: Judged) -> Text:
    answered = [section for section in finding.sections if section.answer]
    said_elsewhere = cost_sections(results) + [section for section in answered if section.summary]
    lines = [answer_of(results, section) for section in answered if section not in said_elsewhere]
    for claims in finding.by_claim():
        lines.append(f"- {claims[0].statement} {_verdicts(results, claims)}")
        # Without an answer, the reasons are what gives the numbers. That of a claim not run is the option to add.
        explained = [claim for claim in claims if not answered or claim.verdict == "not run"]
        lines += [f"  {reason}" for reason in dict.fromkeys(_reason(claim, claims) for claim in explained)]
    return Text("\n  ".join([finding.title, *lines]))


def _verdicts(results: Results, claims: Sequence[ClaimResult]) -> str:
    """Such as `Reproduced on operator, fake-word; inconclusive on tickets.`"""
    if len(claims) == 1 and claims[0].task not in results.provenance.get("tasks", {}):  # it has material of its own
        return f"{claims[0].verdict.capitalize()}."
    clauses = []
    for verdict in MEANINGS:
        if tasks := [claim.task for claim in claims if claim.verdict == verdict]:
            clauses.append(f"{verdict} on {', '.join(tasks)}")
    sentence = "; ".join(clauses)
    return f"{sentence[0].upper()}{sentence[1:]}."


def _reason(claim: ClaimResult, on_all_tasks: Sequence[ClaimResult]) -> str:
    is_common = all(other.reason == claim.reason for other in on_all_tasks)
    return claim.reason if is_common else f"{claim.task}: {claim.reason}"
