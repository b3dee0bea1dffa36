"""Fills in what older runs didn't store, so that one renderer serves all. No verdict changes, and no file."""

from dataclasses import asdict, replace

from ..runs.results import ClaimResult, Evidence, Results, Section, Verdict
from ..runs.run import Run
from .costs import COST, in_hundredths

# An older reason has a clause for each part that decided: its label, its estimate, these words, and its requirement.
_WORDING: dict[Verdict, str] = {"reproduced": "is", "not reproduced": "is not", "inconclusive": "is not clearly"}


def modernised(run: Run) -> Run:
    results = run.results
    claims = [_with_deciding_part_first(claim) for claim in results.claims]
    sections = [_with_title_and_answer(section, results) for section in results.sections]
    return replace(run, results=results.model_copy(update={"claims": claims, "sections": sections}))


def _with_title_and_answer(section: Section, results: Results) -> Section:
    answer = section.answer
    for measured in results.measurements:
        if not answer and measured.subject == section.subject and measured.headline == COST:
            among = f" in {measured.params['shots']}" if "shots" in measured.params else ""
            cost = in_hundredths(measured.estimate, f" points of accuracy on {section.task}")
            answer = f"One wrong example{among} costs {cost}."
    title = section.title or section.finding.replace("_", " ").capitalize()
    return section.model_copy(update={"title": title, "answer": answer})


def _with_deciding_part_first(claim: ClaimResult) -> ClaimResult:
    if all(part.name for part in claim.parts):
        return claim
    wording = _WORDING.get(claim.verdict)
    deciding, others, sentences = [], [], []
    for part in claim.parts:
        name = _name(part)
        if wording and f"{part.estimate} {wording} {part.requirement}" in claim.reason:
            deciding.append(part.model_copy(update={"name": name, "verdict": claim.verdict}))
            sentences.append(f"{name[0].upper()}{name[1:]} is {part.estimate}, which {wording} {part.requirement}.")
        else:
            others.append(part.model_copy(update={"name": name}))
    if not deciding:
        return claim.model_copy(update={"parts": others})
    advice = claim.reason.partition(". ")[2]
    reason = " ".join([*sentences, advice]).strip()
    return claim.model_copy(update={"parts": deciding + others, "reason": reason, **asdict(deciding[0].estimate)})


def _name(part: Evidence) -> str:
    """Such as `gain for vulnerability`, or `accuracy with 4 shots`."""
    words = [part.metric.replace("_", " ")]
    for key, value in part.params.items():
        words.append(f"for {value}" if isinstance(value, str) else f"with {value} {key}")
    return " ".join(words)
