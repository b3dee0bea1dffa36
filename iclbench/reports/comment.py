"""The gate's verdict as a pull-request comment.

Every part has a fixed share of the 40 lines. Users' text appears only as code, the one place where GitHub makes no
mention, link or emoji of it.
"""

import re
from collections.abc import Sequence

from ..runs.gate_results import Comparison, Limit
from .blocks import printable
from .gate import (
    advice_note,
    check_table,
    collapse_notes,
    edit_notes,
    extent_note,
    flip_note,
    headline,
    largest_advice,
    margin_note,
    scope_notes,
    shortened,
    verdict,
)

COMPARISONS, FINDINGS, EDITS, OTHER_NOTES, FLIPS = 3, 4, 4, 2, 6  # how many of each are shown
WORST_FIRST = ("fail", "inconclusive", "pass")


def comment(comparisons: Sequence[Comparison], limits: Sequence[Limit]) -> str:
    comparisons = sorted(comparisons, key=lambda comparison: WORST_FIRST.index(comparison.outcome))
    paragraphs = [[f"**{headline(comparisons, limits, _code)}** {extent_note(comparisons)}"]]
    notes = _at_most(FINDINGS, _limit_notes(limits) + collapse_notes(comparisons, _code))
    notes += _at_most(EDITS, edit_notes(comparisons, _code))
    notes += _at_most(OTHER_NOTES, scope_notes(comparisons, _code))
    if notes:
        paragraphs.append([f"- {note}" for note in notes])
    paragraphs += [_table(comparisons), [_legend(comparisons, limits)]]
    if advice := largest_advice(comparisons):
        note = advice_note(comparisons, advice, _code)
        if advice.command:
            note += " " + _span(printable(advice.command).replace("\n", "\\n"))
        paragraphs.append([note])
    if flips := _flipped_rows(comparisons):
        paragraphs += [[f"<details><summary>Rows that flipped ({len(flips)} shown)</summary>"], flips, ["</details>"]]
    return "\n\n".join("\n".join(lines) for lines in paragraphs)


def _at_most(count: int, notes: list[str]) -> list[str]:
    if len(notes) <= count:
        return notes
    return [*notes[: count - 1], f"And {len(notes) - count + 1} more like these."]


def _limit_notes(limits: Sequence[Limit]) -> list[str]:
    notes = []
    for limit in limits:
        if limit.outcome != "pass":
            bound = _code(f"{limit.name} = {limit.limit:g}")
            measured = _code(limit.reason or f"measured {limit.measured.estimate}")
            status = "is not met" if limit.outcome == "fail" else "is undecided"
            notes.append(f"{_code(limit.task)} ({_code(limit.model)}): the limit {bound} {status}: {measured}")
    return notes


def _table(comparisons: Sequence[Comparison]) -> list[str]:
    table = check_table(comparisons, _cell).drop(columns="detectable").head(2 * COMPARISONS)
    rows = [list(table.columns), ["---"] * len(table.columns), *table.to_numpy().tolist()]
    return [f"| {' | '.join(row)} |" for row in rows]


def _legend(comparisons: Sequence[Comparison], limits: Sequence[Limit]) -> str:
    text = margin_note(comparisons)
    if hidden := comparisons[COMPARISONS:]:
        passing = sum(comparison.outcome == "pass" for comparison in hidden)
        text += f" {len(hidden)} more comparisons are not shown, of which {passing} pass."
    if limits and verdict([], limits) == "pass":
        text += " All limits are met."
    return text


def _flipped_rows(comparisons: Sequence[Comparison]) -> list[str]:
    """Each row once, from the checks that lost most."""
    lines: dict[tuple[str, str], str] = {}
    for comparison in comparisons:
        for check in sorted(comparison.checks, key=lambda check: check.candidate - check.baseline):
            for flip in check.flips:
                line = f"- {_code(flip.query_id)} {_span(printable(flip_note(flip)))}"
                lines.setdefault((check.task, flip.query_id), line)
    return list(lines.values())[:FLIPS]


def _code(text: str) -> str:
    return _span(printable(shortened(text)))


def _cell(text: str) -> str:
    """A bar ends a table's cell even inside code."""
    return _code(text.replace("|", "¦"))


def _span(line: str) -> str:
    longest_run = max((len(run) for run in re.findall("`+", line)), default=0)
    fence = "`" * (longest_run + 1)
    return f"{fence} {line} {fence}" if longest_run or not line else f"{fence}{line}{fence}"
