"""How the papers' claims fared: at a glance, and finding by finding."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from ..runs.results import ClaimResult, Results, Section, Verdict
from .answer import answer_of
from .blocks import Block, Grid, Heading, Inline, Items, Link, Note, Phrase, Text
from .places import finding_anchor, section_anchor

MEANINGS: dict[Verdict, str] = {
    "reproduced": "the data show the effect",
    "not reproduced": "the data rule out an effect large enough to matter",
    "inconclusive": "the data allow both yes and no",
    "not applicable": "this model or task can't show it",
    "not run": "these settings leave it out",
}
TESTED: tuple[Verdict, ...] = ("reproduced", "not reproduced", "inconclusive")
# What a finding comes to, by the verdicts that its tested claims got.
STANDINGS: dict[frozenset[Verdict], str] = {
    frozenset({"reproduced"}): "Held",
    frozenset({"reproduced", "inconclusive"}): "Held as far as decided",
    frozenset({"reproduced", "not reproduced"}): "Held in part",
    frozenset({"reproduced", "not reproduced", "inconclusive"}): "Held in part",
    frozenset({"not reproduced", "inconclusive"}): "Did not hold as far as decided",
    frozenset({"not reproduced"}): "Did not hold",
    frozenset({"inconclusive"}): "Undecided",
    frozenset(): "Not tested",
}
NUMBERS = (
    "Under each verdict, which links to its evidence, is the number that decided it. In brackets is the range that the "
    "data allow, at 95% confidence or more. The paper's value is for comparison, and decides nothing."
)


@dataclass(frozen=True)
class Judged:
    """A finding's sections and claims, on one model and all tasks."""

    sections: list[Section]
    claims: list[ClaimResult]

    @property
    def link(self) -> Link:
        return Link(self.sections[0].title, f"#{finding_anchor(self.sections[0].finding)}")

    @property
    def title(self) -> str:
        first = self.sections[0]
        return f"{first.title} ({first.paper})" if first.paper else first.title

    @property
    def is_tested(self) -> bool:
        return any(claim.verdict in TESTED for claim in self.claims)

    @property
    def standing(self) -> str:
        return STANDINGS[frozenset(claim.verdict for claim in self.claims if claim.verdict in TESTED)]

    def by_claim(self) -> list[list[ClaimResult]]:
        """Each claim's results on all tasks."""
        groups: dict[str, list[ClaimResult]] = {}
        for claim in self.claims:
            groups.setdefault(claim.claim, []).append(claim)
        return list(groups.values())


def judged_findings(results: Results, model: str) -> list[Judged]:
    findings: dict[str, Judged] = {}
    for section in results.sections:
        if section.model == model:
            findings.setdefault(section.finding, Judged([], [])).sections.append(section)
    for claim in results.claims:
        if claim.model == model and claim.finding in findings:
            findings[claim.finding].claims.append(claim)
    return [finding for finding in findings.values() if finding.claims]


def at_a_glance(findings: Sequence[Judged]) -> list[Block]:
    counts = Counter(claim.verdict for finding in findings for claim in finding.claims)
    listed = ", ".join(f"{counts[verdict]} {verdict}" for verdict in MEANINGS if counts[verdict])
    lines = []
    for standing in dict.fromkeys(STANDINGS.values()):
        parts: list[str | Link] = []
        for finding in findings:
            if finding.standing == standing:
                parts += ["; " if parts else f"{standing}: ", finding.link]
        if parts:
            lines.append(Phrase([*parts, "."]))
    meanings = [f"{verdict.capitalize()}: {meaning}." for verdict, meaning in MEANINGS.items() if counts[verdict]]
    return [Items(lines), Text(f"Claims, counted once for each task: {listed}."), Note(" ".join(meanings))]


def scorecard(results: Results, findings: Sequence[Judged]) -> Iterator[Block]:
    """For each finding its answers, and a table with a row for each claim and a column for each task."""
    yield Note(NUMBERS)
    for finding in findings:
        yield Heading(3, finding.title)
        if answers := [answer_of(results, section) for section in finding.sections if section.answer]:
            yield Items(answers)
        tasks = dict.fromkeys(claim.task for claim in finding.claims)
        rows = []
        for claims in finding.by_claim():
            cells = {claim.task: _linked_verdict(results, claim) for claim in claims}
            rows.append([claims[0].statement, *(cells.get(task, "") for task in tasks), claims[0].paper])
        table = pd.DataFrame(rows, columns=["claim", *tasks, "paper's value"], dtype=object)
        yield Grid(table if any(claim.paper for claim in finding.claims) else table.iloc[:, :-1])


def has_deciding_number(claim: ClaimResult) -> bool:
    """Unreadable replies, for one, can leave a claim open whatever its parts say."""
    return claim.verdict in TESTED and bool(claim.parts) and claim.parts[0].verdict == claim.verdict


def verdict_of(claim: ClaimResult) -> str:
    return f"{claim.verdict}: {claim.estimate}" if has_deciding_number(claim) else claim.verdict


def _linked_verdict(results: Results, claim: ClaimResult) -> Inline:
    link = Link(claim.verdict, f"#{section_anchor(results, claim)}")
    if not has_deciding_number(claim):
        return link
    name = claim.parts[0].name.removesuffix(",")  # it is worded to open a sentence
    return Phrase([link, f"\n{name}:\n{claim.estimate}"])
