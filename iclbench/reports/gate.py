"""The gate's evidence, for the terminal and the report. The pull-request comment uses the same sentences."""

from collections.abc import Callable, Sequence

import pandas as pd

from ..models.redaction import HIDDEN
from ..runs.gate_results import Advice, Collapse, Comparison, Flip, Limit, Outcome, overall
from ..runs.stored import Interval
from .blocks import Block, Code, Grid, Items, Text

Quote = Callable[[str], str]  # how a user's text is set into a sentence
COLLAPSES_SHOWN = 5  # for each comparison
LONGEST_QUOTE = 100


def verdict(comparisons: Sequence[Comparison], limits: Sequence[Limit] = ()) -> Outcome:
    outcomes = [comparison.outcome for comparison in comparisons]
    return overall(outcomes + [limit.outcome for limit in limits])


def gate_blocks(comparisons: Sequence[Comparison], flips: int, limits: Sequence[Limit] = ()) -> list[Block]:
    """`flips` is how many flipped rows to show for each check. `limits` count towards the verdict."""
    table = check_table(comparisons, str)
    blocks: list[Block] = [Text(headline(comparisons, limits, str), strong=True), Grid(table)]
    notes = collapse_notes(comparisons, _quoted) + edit_notes(comparisons, _quoted) + scope_notes(comparisons, _quoted)
    for comparison in comparisons:
        before, now = comparison.degradation
        subject = _subject(comparison, comparisons, str)
        notes.append(f"{subject}: degradation, which is not gated, went from {points(before)} to {points(now)}.")
    legend = f"{margin_note(comparisons)} Detectable is the smallest drop that would be shown four times in five."
    blocks += [Items(notes), Text(legend)]
    if advice := largest_advice(comparisons):
        blocks += [Text(advice_note(comparisons, advice, _quoted)), Code(advice.command)]
    elif verdict(comparisons) == "inconclusive":  # format 1 stored only the size
        needed = max(check.needed or 0 for comparison in comparisons for check in comparison.checks)
        blocks.append(Text(f"About {needed} {comparisons[0].unit} would decide."))
    for comparison in comparisons:
        if comparison.outcome == "pass":
            continue
        for check in comparison.checks:
            for flip in check.flips[:flips]:
                blocks += [Text(f"Flipped on {check.task} {flip_note(flip)}"), Code(flip.prompt)]
    return blocks


def limit_blocks(limits: Sequence[Limit]) -> list[Block]:
    rows = []
    for limit in limits:
        bound = f"{limit.name} = {limit.limit:g}"
        rows.append([limit.model, limit.task, bound, str(limit.measured.estimate), limit.outcome])
    blocks: list[Block] = [Grid(pd.DataFrame(rows, columns=["model", "task", "limit", "measured [95%]", "outcome"]))]
    reasons = [f"{limit.model} has nothing to lose on {limit.task}. {limit.reason}" for limit in limits if limit.reason]
    return [*blocks, Items(reasons)] if reasons else blocks


def headline(comparisons: Sequence[Comparison], limits: Sequence[Limit], quote: Quote) -> str:
    """The verdict, both sides, and what it rests on."""
    outcome = verdict(comparisons, limits)
    text = f"Gate {outcome.upper()}"
    if outcome != verdict(comparisons):
        text += " (a limit is not met)"
    elif all(comparison.unchanged for comparison in comparisons):
        text += " (unchanged)"
    models = _models(comparisons)
    if len(models) == 1:
        text += f": {quote(models[0])} against the baseline's {quote(comparisons[0].baseline_model)}"
    else:
        text += f": {len(models)} models, each against the baseline's of the same name"
    rows = {comparison.checks[0].task: comparison.rows or 0 for comparison in comparisons}
    if sum(rows.values()):
        noun = "rows" if any(comparison.unit == "rows" for comparison in comparisons) else "queries"
        text += f", on {sum(rows.values()):,} distinct {noun}"
    return text


def check_table(comparisons: Sequence[Comparison], quote: Quote) -> pd.DataFrame:
    rows = []
    for comparison in comparisons:
        for check in comparison.checks:
            rows.append(
                {
                    "model": quote(check.model),
                    "task": quote(check.task),
                    "accuracy": check.condition,
                    "on": f"{check.drop.n:,} {comparison.unit}",
                    "baseline": points(check.baseline),
                    "candidate": points(check.candidate),
                    "drop [95%]": _interval(check.drop),
                    "lost/gained": f"{check.lost}/{check.gained}",
                    "detectable": points(check.detectable),
                    "outcome": "unchanged" if comparison.unchanged else check.outcome,
                }
            )
    table = pd.DataFrame(rows)
    return table.drop(columns="model") if len(_models(comparisons)) == 1 else table


def collapse_notes(comparisons: Sequence[Comparison], quote: Quote) -> list[str]:
    notes = []
    for comparison in comparisons:
        subject = _subject(comparison, comparisons, quote)
        collapses = [collapse for collapse in comparison.collapses if _stands_out(collapse, comparison)]
        collapses.sort(key=lambda collapse: collapse.outcome != "fail")
        for collapse in collapses[:COLLAPSES_SHOWN]:
            notes.append(f"{subject}: {_collapse(collapse, comparison.unit, quote)}")
        if len(collapses) > COLLAPSES_SHOWN:
            notes.append(f"{subject}: {len(collapses) - COLLAPSES_SHOWN} smaller falls are not listed.")
    return notes


def edit_notes(comparisons: Sequence[Comparison], quote: Quote) -> list[str]:
    """Each once, however many models were given the prompt."""
    notes = []
    for comparison in comparisons:
        for edit in comparison.edits:
            notes.append(f"{edit.what}: {quote(edit.text)}." if edit.text else f"{edit.what}.")
    return list(dict.fromkeys(notes))


def scope_notes(comparisons: Sequence[Comparison], quote: Quote) -> list[str]:
    """What the verdict doesn't cover."""
    notes = []
    for comparison in comparisons:
        task, rare = quote(comparison.checks[0].task), comparison.rare_classes
        if comparison.left_out:
            notes.append(
                f"{task}: {comparison.left_out} of the baseline's queries are left out, because the candidate was "
                "trained on them or shows them as examples."
            )
        if rare and not comparison.unchanged:
            names = ", ".join(quote(label) for label in rare[:3])
            if len(rare) > 3:
                names += f" and {len(rare) - 3} more"
            notes.append(f"{task}: too few rows were asked to check {names} apart from the mean.")
    return list(dict.fromkeys(notes))


def margin_note(comparisons: Sequence[Comparison]) -> str:
    return (
        f"Figures are in points. The margin is {points(comparisons[0].margin)}: a candidate that much worse passes at "
        "most 5% of the time, and an equally good one fails at most 5% of the time."
    )


def largest_advice(comparisons: Sequence[Comparison]) -> Advice | None:
    """One baseline has to decide every comparison. After a failure there is nothing left to decide."""
    if verdict(comparisons) != "inconclusive":
        return None
    advices = [comparison.advice for comparison in comparisons if comparison.advice]
    return max(advices, key=lambda advice: advice.queries, default=None)


def advice_note(comparisons: Sequence[Comparison], largest: Advice, quote: Quote) -> str:
    text = f"The baseline is too small to decide. About {largest.queries:,} queries a task would."
    for comparison in comparisons:
        advice = comparison.advice
        if advice and advice.available is not None and advice.available < advice.queries:
            text += (
                f" {quote(comparison.checks[0].task)} has only {advice.available:,} usable rows, and asking a row "
                "again adds nothing: add rows first, or accept a larger --icl-margin."
            )
            break
    if HIDDEN in largest.command:
        text += f" In the command, {HIDDEN} stands for a value that was not stored: give it again."
    edited = any(comparison.edits for comparison in comparisons)
    return f"{text} This makes such a baseline{', once its prompt is back in place' if edited else ''}:"


def flip_note(flip: Flip) -> str:
    where = "clean" if flip.position is None else f"example {flip.position + 1} wrong"
    before, now = ("no answer" if text is None else _quoted(text) for text in (flip.baseline, flip.candidate))
    return f"({where}): right {_quoted(flip.answer)}, baseline {before}, candidate {now}"


def points(share: float | None) -> str:
    return "–" if share is None else f"{round(100 * share, 1) + 0.0:.1f}"  # adding zero turns −0.0 into 0.0


def shortened(text: str) -> str:
    """On one line."""
    line = " ".join(text.split())
    return line if len(line) <= LONGEST_QUOTE else line[: LONGEST_QUOTE - 1] + "…"


def _quoted(text: str) -> str:
    return repr(shortened(text))


def _interval(drop: Interval) -> str:
    return f"{points(drop.value)} [{points(drop.low)}, {points(drop.high)}]"


def _stands_out(collapse: Collapse, comparison: Comparison) -> bool:
    """Where a mean has failed, every class and example tends to fall with it. Only those that fell further are news."""
    mean = next(check for check in comparison.checks if check.condition == collapse.condition)
    return mean.outcome != "fail" or (collapse.drop.low or 0) > (mean.drop.value or 0)


def _collapse(collapse: Collapse, unit: str, quote: Quote) -> str:
    if collapse.position is None:
        what = f"{collapse.condition} accuracy on class {quote(collapse.label or '')}"
    else:
        what = f"accuracy with example {collapse.position + 1} wrong"
    ending = "This fails." if collapse.outcome == "fail" else "They are too few to decide."
    return (
        f"{what} fell from {points(collapse.baseline)} to {points(collapse.candidate)}, by "
        f"{_interval(collapse.drop)}, on {collapse.drop.n:,} {unit}. {ending}"
    )


def _models(comparisons: Sequence[Comparison]) -> list[str]:
    return list(dict.fromkeys(comparison.checks[0].model for comparison in comparisons))


def _subject(comparison: Comparison, comparisons: Sequence[Comparison], quote: Quote) -> str:
    first = comparison.checks[0]
    return quote(first.task) if len(_models(comparisons)) == 1 else f"{quote(first.task)} ({quote(first.model)})"
