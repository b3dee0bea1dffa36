"""The gate's evidence, for the terminal, the report and a CI summary."""

from collections.abc import Sequence

import pandas as pd

from ..runs.gate_results import Comparison, Limit, overall
from .blocks import Block, Code, Grid, Items, Text


def _points(share: float | None) -> str:
    return "–" if share is None else f"{100 * share + 0.0:.1f}"


def gate_blocks(comparisons: Sequence[Comparison], flips: int) -> list[Block]:
    """`flips` is how many flipped trials to show for each check."""
    first, checks = comparisons[0], [check for comparison in comparisons for check in comparison.checks]
    rows = [
        {
            "model": check.model,
            "task": check.task,
            "accuracy": check.condition,
            "baseline": _points(check.baseline),
            "candidate": _points(check.candidate),
            "drop [95%]": f"{_points(check.drop.value)} [{_points(check.drop.low)}, {_points(check.drop.high)}]",
            "lost/gained": f"{check.lost}/{check.gained}",
            "detectable": _points(check.detectable),
            "outcome": check.outcome,
        }
        for check in checks
    ]
    table = pd.DataFrame(rows)
    alone = table.model.nunique() == 1
    against = f": {checks[0].model} against the baseline's {first.baseline_model}" if alone else ""
    blocks: list[Block] = [
        Text(f"Gate {overall(check.outcome for check in checks).upper()}{against}", strong=True),
        Grid(table.drop(columns="model") if alone else table),
        Text(
            f"Figures are in points. The margin is {_points(first.margin)}: a model that much worse passes at most 5% "
            f"of the time, and an equally good one fails at most 5% of the time over all {first.tests} tests. "
            "Detectable is the smallest drop that would be shown four times in five."
        ),
    ]
    notes = [
        f"{c.checks[0].task}{'' if alone else f' ({c.checks[0].model})'}: degradation, which is not gated, went from "
        f"{_points(c.degradation[0])} to {_points(c.degradation[1])}."
        for c in comparisons
    ]
    notes += [
        f"{check.task}, {check.condition}: {check.drop.n} {first.unit} can't decide; about {check.needed} would. Make "
        f"both runs again with --icl-queries={check.needed}{' --icl-preset=gate' * (first.unit != 'episodes')}."
        for check in checks
        if check.needed
    ]
    blocks.append(Items(notes))
    for check in checks:
        for flip in check.flips[: flips if check.outcome != "pass" else 0]:
            where = "clean" if flip.position is None else f"wrong example at position {flip.position}"
            answers = f"right {flip.answer!r}, baseline {flip.baseline!r}, candidate {flip.candidate!r}"
            blocks += [Text(f"Flipped on {check.task} ({where}): {answers}"), Code(flip.prompt)]
    return blocks


def limit_blocks(limits: Sequence[Limit]) -> list[Block]:
    rows = [
        [one.model, one.task, f"{one.name} = {one.limit:g}", str(one.measured.estimate), one.outcome] for one in limits
    ]
    return [Grid(pd.DataFrame(rows, columns=["model", "task", "limit", "measured [95%]", "outcome"]))]
