"""The gate's evidence, for the terminal and the report. The pull-request comment uses the same sentences."""

from collections.abc import Callable, Sequence

import pandas as pd

from ..models.redaction import HIDDEN
from ..runs.gate_results import Advice, Check, Collapse, Comparison, Flip, Limit, Outcome, overall
from ..runs.stored import Interval
from .blocks import Block, Code, Grid, Items, Text

Quote = Callable[[str], str]  # how a user's text is set into a sentence
COLLAPSES_SHOWN = 5  # for each comparison
LONGEST_QUOTE = 100
ACCURACY_NAMES = {"clean": "accuracy with every example right", "corrupted": "accuracy with one wrong example"}


def verdict(comparisons: Sequence[Comparison], limits: Sequence[Limit] = ()) -> Outcome:
    outcomes = [comparison.outcome for comparison in comparisons]
    return overall(outcomes + [limit.outcome for limit in limits])


def gate_blocks(comparisons: Sequence[Comparison], flips: int, limits: Sequence[Limit] = ()) -> list[Block]:
    """`flips` is how many flipped rows to show for each check. `limits` count towards the verdict."""
    blocks: list[Block] = [Text(headline(comparisons, limits, str), strong=True)]
    blocks += [Text(extent_note(comparisons)), Grid(check_table(comparisons, str))]
    notes = collapse_notes(comparisons, _quoted) + edit_notes(comparisons, _quoted) + scope_notes(comparisons, _quoted)
    for comparison in comparisons:
        before, now = comparison.degradation
        subject = _subject(comparison, comparisons, str)
        notes.append(f"{subject}: degradation, which is not gated, went from {points(before)} to {points(now)}.")
    legend = f"{margin_note(comparisons)} Detectable is the smallest drop that would be shown four times in five."
    blocks += [Items(notes), Text(legend)]
    if advice := largest_advice(comparisons):
        blocks.append(Text(advice_note(comparisons, advice, _quoted)))
        if advice.command:
            blocks.append(Code(advice.command))
    for comparison in comparisons:
        if comparison.outcome == "pass" or _is_unfinished(comparison):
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
    reasons = [f"{limit.model} on {limit.task}: {limit.reason}" for limit in limits if limit.reason]
    return [*blocks, Items(list(dict.fromkeys(reasons)))] if reasons else blocks


def headline(comparisons: Sequence[Comparison], limits: Sequence[Limit], quote: Quote) -> str:
    """The verdict in plain words, and the change that decided it."""
    outcome = verdict(comparisons)
    deciding = [comparison for comparison in comparisons if comparison.outcome == outcome]
    models = _models(deciding)
    if len(models) == 1:
        subject, standard = f"{quote(models[0])} is", f"the baseline's {quote(deciding[0].baseline_model)}"
    else:
        subject, standard = f"each of {len(models)} models is", "the baseline's of the same name"
    margin, label = f"{100 * comparisons[0].margin:g} points", outcome.upper()
    if outcome == "fail":
        words = f"{subject} worse than {standard}. {_largest_fall(deciding, quote)}"
    elif outcome == "inconclusive":
        words = f"there are too few trials to tell whether {subject} {margin} worse than {standard}."
    elif all(comparison.unchanged for comparison in comparisons):
        label, words = "PASS (unchanged)", f"{subject} scoring every answer like {standard}."
    else:
        words = f"{subject} no worse than {standard}, to within {margin}."
    if verdict(comparisons, limits) != outcome:
        return f"Gate {verdict(comparisons, limits).upper()}: a limit is not met. Apart from that, {words}"
    return f"Gate {label}: {words}"


def extent_note(comparisons: Sequence[Comparison]) -> str:
    """How much the verdict rests on."""
    rows_by_task: dict[str, int] = {}
    trials = all_trials = 0
    for comparison in comparisons:
        task = comparison.checks[0].task
        rows_by_task[task] = max(rows_by_task.get(task, 0), comparison.rows or 0)
        if comparison.asked:
            trials += comparison.asked.trials
            all_trials += comparison.asked.of_trials
    noun = "rows" if any(comparison.unit == "rows" for comparison in comparisons) else "queries"
    rows = f"{sum(rows_by_task.values()):,} distinct {noun}"
    if not trials:  # older runs don't say, and never stopped early
        return f"It was asked everything, on {rows}." if any(rows_by_task.values()) else "It was asked everything."
    if trials == all_trials:
        return f"The gate asked all {trials:,} trials, on {rows}."
    part = f"{trials:,} of {all_trials:,} trials ({trials / all_trials:.0%}), on {rows}"
    if verdict(comparisons) == "fail":
        return f"The gate stopped early, after {part}. A gated run leaves out the findings of a model that fails early."
    return f"The candidate has only {part}, and nothing passes on a part. Run it with --icl-compare and these options."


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
                    "outcome": _shown_outcome(check, comparison),
                }
            )
    table = pd.DataFrame(rows)
    return table.drop(columns="model") if len(_models(comparisons)) == 1 else table


def collapse_notes(comparisons: Sequence[Comparison], quote: Quote) -> list[str]:
    notes = []
    for comparison in comparisons:
        if _is_unfinished(comparison):
            continue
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
    text = (
        "Figures are in points of accuracy: clean, or corrupted by one wrong example. "
        f"The margin is {points(comparisons[0].margin)}: a candidate that much worse passes at most 5% of the time, "
        "and an equally good one fails at most 5% of the time."
    )
    if any(comparison.stopped_early for comparison in comparisons):
        text += " The table's intervals are widened to allow for stopping early."
    return text


def largest_advice(comparisons: Sequence[Comparison]) -> Advice | None:
    """One baseline has to decide every comparison. After a failure there is nothing left to decide."""
    if verdict(comparisons) != "inconclusive":
        return None
    advices = [comparison.advice for comparison in comparisons if comparison.advice]
    return max(advices, key=lambda advice: advice.queries, default=None)


def advice_note(comparisons: Sequence[Comparison], largest: Advice, quote: Quote) -> str:
    text = "The baseline is too small to decide."
    if not largest.command:
        return f"{text} It would take about {largest.queries:,} queries a task: accept a larger --icl-margin."
    text += f" One of {largest.queries:,} queries a task is likely to."
    for comparison in comparisons:
        advice = comparison.advice
        if advice and advice.available is not None and advice.available < advice.queries:
            text += f" {quote(comparison.checks[0].task)} has only {advice.available:,} usable rows"
            if advice.has_unasked_rows:
                text += ", but the baseline didn't ask them all, and they may be enough."
            else:
                text += ", and asking a row again adds nothing: add rows first, or accept a larger --icl-margin."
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


def _is_unfinished(comparison: Comparison) -> bool:
    return comparison.stopped_early and comparison.outcome != "fail"


def _shown_outcome(check: Check, comparison: Comparison) -> str:
    if comparison.unchanged:
        return "unchanged"
    return "stopped" if comparison.stopped_early and check.outcome != "fail" else check.outcome


def _largest_fall(failed: Sequence[Comparison], quote: Quote) -> str:
    """In a mean if one has failed, and otherwise in a class or at an example."""
    means: list[tuple[str, Check | Collapse]] = []
    slices: list[tuple[str, Check | Collapse]] = []
    for comparison in failed:
        subject = _subject(comparison, failed, quote)
        for check in comparison.checks:
            if check.outcome == "fail":
                means.append((f"On {subject}, {ACCURACY_NAMES[check.condition]}", check))
        for collapse in comparison.collapses:
            if collapse.outcome == "fail":
                slices.append((f"On {subject}, {_slice_name(collapse, quote)}", collapse))
    what, fall = max(means or slices, key=lambda named: named[1].baseline - named[1].candidate)
    return f"{what} fell from {points(fall.baseline)}% to {points(fall.candidate)}%."


def _slice_name(collapse: Collapse, quote: Quote) -> str:
    if collapse.position is None:
        return f"{collapse.condition} accuracy on class {quote(collapse.label or '')}"
    return f"accuracy with example {collapse.position + 1} wrong"


def _collapse(collapse: Collapse, unit: str, quote: Quote) -> str:
    ending = "This fails." if collapse.outcome == "fail" else "They are too few to decide."
    return (
        f"{_slice_name(collapse, quote)} fell from {points(collapse.baseline)} to {points(collapse.candidate)}, by "
        f"{_interval(collapse.drop)}, on {collapse.drop.n:,} {unit}. {ending}"
    )


def _models(comparisons: Sequence[Comparison]) -> list[str]:
    return list(dict.fromkeys(comparison.checks[0].model for comparison in comparisons))


def _subject(comparison: Comparison, comparisons: Sequence[Comparison], quote: Quote) -> str:
    first = comparison.checks[0]
    return quote(first.task) if len(_models(comparisons)) == 1 else f"{quote(first.task)} ({quote(first.model)})"
