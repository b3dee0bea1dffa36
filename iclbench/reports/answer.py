"""What the terminal and the pages alike must say early: the gate's verdict, the answers, and what limits them."""

from ..runs.results import Results, Section
from ..runs.run import Run
from ..runs.tally import readable
from .blocks import Block, Text
from .gate import headline, verdict

INCOMPLETE = "This run is incomplete, so the results below are only part of it."


def run_status(results: Results) -> list[Block]:
    """Nothing, for a complete run without a gate."""
    is_gated = bool(results.gate or results.limits)
    if not results.complete:
        return [Text(f"{INCOMPLETE} It has not passed its gate." if is_gated else INCOMPLETE, strong=True)]
    if results.gate:
        return [Text(headline(results.gate, results.limits, str), strong=True)]
    if results.limits:
        met = sum(limit.outcome == "pass" for limit in results.limits)
        outcome = verdict([], results.limits).upper()
        return [Text(f"Limits {outcome}: {met} of {len(results.limits)} met.", strong=True)]
    return []


def leading_sections(results: Results) -> list[Section]:
    """Those whose summaries come before all else: any on a user's own data, and any in a run with no headline."""
    tasks = results.provenance.get("tasks", {})
    of_users = {name for name, facts in tasks.items() if facts.get("is_sample")}
    has_headline = any(measured.headline for measured in results.measurements)
    summarised = [section for section in results.sections if section.summary]
    return [section for section in summarised if section.task in of_users or not has_headline]


def answer_of(results: Results, section: Section) -> str:
    """A section's answer, fit to stand among others: with its task, and with the reason if nothing could be judged."""
    answer = section.answer
    tasks = {other.task for other in results.sections if other.finding == section.finding}
    if len(tasks) > 1 and section.task not in answer:
        answer = f"{section.task}: {answer}"
    claims = [claim for claim in results.claims if claim.subject == section.subject]
    if claims and all(claim.verdict == "not applicable" for claim in claims):
        answer += f" No verdict rests on this. {claims[0].reason}"
    return answer


def cautions(run: Run) -> list[str]:
    return [caution for section in run.results.sections for caution in section.cautions] + readable(run.trials)
