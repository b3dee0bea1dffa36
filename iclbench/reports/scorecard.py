"""The tables that open a report: what a wrong example costs, and how the papers' claims fared."""

from collections.abc import Sequence

import pandas as pd

from ..runs.results import ClaimResult, Measurement


def headlines(measurements: Sequence[Measurement]) -> pd.DataFrame:
    """A row for each model and task, and a column for each measurement that a finding marked as a headline."""
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for measured in measurements:
        if measured.headline:
            row = rows.setdefault((measured.model, measured.task), {"model": measured.model, "task": measured.task})
            row[measured.headline] = str(measured.estimate)
    return pd.DataFrame(rows.values())


def estimate_of(claim: ClaimResult) -> str:
    """The claim's first part, and whether its interval holds the paper's value."""
    if not claim.parts:
        return "–"
    return str(claim.estimate) + {True: " =", False: " ≠", None: ""}[claim.parts[0].holds_paper]


def verdict_of(claim: ClaimResult) -> str:
    return claim.verdict if claim.verdict in ("not applicable", "not run") else f"{claim.verdict}: {estimate_of(claim)}"


def scorecards(claims: Sequence[ClaimResult]) -> list[pd.DataFrame]:
    """A row for each claim of one model, and a column for each task. Claims on the same tasks share a table."""
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for claim in claims:
        first = {"claim": claim.statement.rstrip("."), "paper": claim.paper}
        rows.setdefault((claim.finding, claim.claim), first)[claim.task] = verdict_of(claim)
    tables: dict[tuple[str, ...], list[dict[str, str]]] = {}
    for row in rows.values():
        tables.setdefault(tuple(row), []).append(row)
    return list(map(pd.DataFrame, tables.values()))


def claim_list(claims: Sequence[ClaimResult]) -> pd.DataFrame:
    """A row for each claim and task, narrow enough for a terminal."""
    rows = [[f"{c.finding}: {c.claim}", c.task, estimate_of(c), c.paper or "–", c.verdict] for c in claims]
    return pd.DataFrame(rows, columns=["claim", "task", "estimate [95%]", "paper", "verdict"])


LEGEND = "Brackets hold 95% intervals. = and ≠ say whether the interval holds the paper's value, which decides nothing."
