"""Several runs side by side."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from ..gate.side import sweep_of
from ..runs.run import Run
from .blocks import Block, Grid, Heading, Text
from .costs import headlines
from .older_runs import modernised
from .scorecard import verdict_of


def _names(runs: Sequence[Run]) -> list[str]:
    names = [run.folder.resolve().name for run in runs]
    names = names if len(set(names)) == len(names) else [str(run.folder) for run in runs]
    return [name if run.results.complete else f"{name} (incomplete)" for name, run in zip(names, runs, strict=True)]


def costs(runs: Sequence[Run]) -> pd.DataFrame:
    """By task, with the highest corrupted accuracy first."""
    parts = []
    for name, run in zip(_names(runs), runs, strict=True):
        table = headlines(run.results.measurements)
        if len(table):
            trials = run.trials
            sweeps = [sweep_of(run, trials, *subject) for subject in zip(table.model, table.task, strict=True)]
            rank = [sweep.correct[sweep.condition == "corrupted"].astype(float).mean() for sweep in sweeps]
            modes = ["choice" if sweep.logprobs.notna().any() else "generate" for sweep in sweeps]
            parts.append(table.assign(mode=modes, run=name, rank=rank))
    if not parts:
        return pd.DataFrame()
    return pd.concat(parts).sort_values(["task", "rank"], ascending=[True, False]).drop(columns="rank")


def verdicts(runs: Sequence[Run]) -> pd.DataFrame:
    uses = Counter(model for run in runs for model in run.results.settings["models"])
    rows: dict[tuple[str, str, str], dict[str, str]] = {}
    for name, run in zip(_names(runs), runs, strict=True):
        for claim in modernised(run).results.claims:
            first = {"claim": claim.statement.rstrip("."), "task": claim.task, "paper": claim.paper}
            column = claim.model if uses[claim.model] == 1 else f"{claim.model} ({name})"
            rows.setdefault((claim.finding, claim.claim, claim.task), first)[column] = verdict_of(claim)
    return pd.DataFrame(rows.values()).fillna("")


def leaderboard(runs: Sequence[Run]) -> list[Block]:
    caution = "Runs may differ in their queries and settings. For a paired test of two, use iclbench compare."
    return [Heading(1, "Leaderboard"), Grid(costs(runs)), Text(caution), Heading(2, "Claims"), Grid(verdicts(runs))]


def all_tables(runs: Sequence[Run]) -> dict[str, pd.DataFrame]:
    parts: dict[str, list[pd.DataFrame]] = {}
    for name, run in zip(_names(runs), runs, strict=True):
        for key, table in run.tables.items():
            parts.setdefault(key, []).append(table.assign(run=name) if len(runs) > 1 else table)
    joined = {key: pd.concat(tables, ignore_index=True) for key, tables in parts.items()}
    return {"leaderboard": costs(runs), "scorecard": verdicts(runs), **joined}
