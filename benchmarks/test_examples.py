"""The answer for a user's own data: what each example is worth, and how each class fares. It is in neither paper."""

from dataclasses import dataclass
from math import factorial
from random import Random
from typing import Any

import numpy as np
import pandas as pd

from iclbench.findings.benchmark import Benchmark
from iclbench.findings.finding import Finding
from iclbench.reports.blocks import shortened
from iclbench.stats.intervals import Estimate, difference
from iclbench.trials.accuracy import accuracy, against_clean
from iclbench.trials.condition import Treatment
from iclbench.trials.episode import Demo, Trial
from iclbench.trials.study import Study

SHUFFLES = 5
MOST_CLASSES = 20  # shown; the saved table has all
GATE_ROWS = 100  # a gate needs many rows for its verdict, and this is no part of that
EXPLANATION = """Each example is made wrong in turn, and the others stay as they are. Its cost is the accuracy that this
loses. What it adds is the accuracy that is lost when it is left out. Examples count from 1."""


@dataclass(frozen=True)
class Data:
    sweep: pd.DataFrame
    labelled: bool
    # Only where every prompt shows the same examples:
    examples: list[Demo]
    without: list[pd.DataFrame]  # clean trials with each example left out
    shuffled: list[pd.DataFrame]  # and in other orders


def collect(study: Study) -> Data:
    sweep, episodes = study.sweep(), study.episodes()
    if not study.task.fixed_shots:
        return Data(sweep, study.task.labelled, [], [], [])
    examples = list(episodes[0].demos)
    indices = tuple(range(len(examples)))
    omissions, shuffles = [], []
    for index in indices:
        omissions.append(Treatment(f"without example {index + 1}", kept=indices[:index] + indices[index + 1 :]))
    for number, order in enumerate(_other_orders(indices, study.settings.seed), 1):
        shuffles.append(Treatment(f"shuffle {number}", kept=order))
    if study.settings.side_queries == 0:
        episodes = episodes[:GATE_ROWS]

    trials = []
    for treatment in (*omissions, *shuffles):
        trials += [Trial(episode).under(treatment) for episode in episodes]
    answered = study.answer(trials)
    without = [answered[answered.treatment == treatment.name] for treatment in omissions]
    shuffled = [answered[answered.treatment == treatment.name] for treatment in shuffles]
    return Data(sweep, study.task.labelled, examples, without, shuffled)


def _other_orders(indices: tuple[int, ...], seed: int) -> list[tuple[int, ...]]:
    wanted = min(SHUFFLES, factorial(len(indices)) - 1)
    random = Random(seed)
    orders: list[tuple[int, ...]] = []
    while len(orders) < wanted:
        order = tuple(random.sample(indices, len(indices)))
        if order != indices and order not in orders:
            orders.append(order)
    return orders


def estimate(data: Data) -> Finding:
    finding = Finding()
    clean, corrupted = data.sweep[data.sweep.condition == "clean"], against_clean(data.sweep)
    finding.add("clean_accuracy", accuracy(clean))
    finding.add("mean_cost", difference(corrupted["drop"], corrupted.query_id))
    if not data.examples:
        return finding
    costs = []
    for position, without in enumerate(data.without):
        trials = corrupted[corrupted.position == position]
        costs.append(finding.add("cost", difference(trials["drop"], trials.query_id), example=position + 1))
        finding.add("adds", difference(_lost(clean, without), without.query_id), example=position + 1)
    # The worst of many looks bad by chance alone, so its interval allows for every example that could have been it.
    position = int(np.argmax([cost.value or 0 for cost in costs]))
    trials, level = corrupted[corrupted.position == position], 1 - 0.05 / len(costs)
    finding.add("worst_cost", difference(trials["drop"], trials.query_id, level), example=position + 1)
    finding.add("worst_accuracy", float(trials.correct.mean()), example=position + 1)
    for number, shuffled in enumerate(data.shuffled, 1):
        finding.add("shuffle_change", difference(-_lost(clean, shuffled), shuffled.query_id), shuffle=number)
    return finding


def _lost(clean: pd.DataFrame, treated: pd.DataFrame) -> pd.Series:
    """For each treated trial: 1 if the treatment lost a right answer, −1 if it gained one, else 0."""
    before = treated.episode.map(clean.set_index("episode").correct)
    return before.astype(int) - treated.correct.astype(int)


def show(data: Data, finding: Finding) -> None:
    clean = finding.estimate("clean_accuracy")
    if data.examples:
        _show_examples(data, finding)
    finding.summary.append(
        f"With every example right, accuracy is {_points(clean, '%')}, on {clean.n:,} rows. "
        f"On average, one wrong example costs {_points(finding.estimate('mean_cost'))}."
    )
    if data.shuffled:
        changes = [100 * (metric.value or 0) for metric in finding.metrics if metric.metric == "shuffle_change"]
        finding.summary.append(
            f"In {len(changes)} other orders of the examples, accuracy moves by {min(changes):+.1f} to "
            f"{max(changes):+.1f} points, on {data.shuffled[0].query_id.nunique():,} rows."
        )
    if data.labelled:
        _show_classes(data, finding)


def _show_examples(data: Data, finding: Finding) -> None:
    worst = finding.find("worst_cost")
    assert worst
    number, left = worst.params["example"], finding.estimate("worst_accuracy").value or 0
    named, cost = f"example {number}, {shortened(data.examples[number - 1].input, 80)!r}", _points(worst.estimate)
    if (worst.low or 0) > 0:
        finding.summary.append(f"The worst case is {named}. When wrong it costs {cost}, which leaves {left:.1%}.")
    elif (worst.value or 0) > 0:
        finding.summary.append(
            f"The worst case seen is {named}. When wrong it costs {cost}, which leaves {left:.1%}. "
            "On so few rows that could be chance: ask more with --icl-queries."
        )
    else:
        finding.summary.append("No example cost any accuracy when it was wrong, on these rows.")
    rows: list[dict[str, Any]] = []
    for number, example in enumerate(data.examples, 1):
        rows.append(
            {
                "example": number,
                "text": example.input,
                "answer": example.answer,
                "made wrong as": example.wrong,
                "cost when wrong": finding.estimate("cost", example=number),
                "adds": finding.estimate("adds", example=number),
            }
        )
    rows.sort(key=lambda row: -row["cost when wrong"].value)
    finding.table("each", pd.DataFrame(rows), "Each example, the costliest first: changes in accuracy, from 0 to 1")


def _show_classes(data: Data, finding: Finding) -> None:
    rows = []
    for label, trials in data.sweep.groupby("answer"):
        clean, corrupted = trials[trials.condition == "clean"], trials[trials.condition == "corrupted"]
        rows.append(
            {
                "class": label,
                "rows": clean.query_id.nunique(),
                "clean": accuracy(clean),
                "one wrong": accuracy(corrupted),
            }
        )
    rows.sort(key=lambda row: row["one wrong"].value)
    title = "Accuracy by class, the weakest first"
    if len(rows) > MOST_CLASSES:
        finding.table("weakest-classes", pd.DataFrame(rows[:MOST_CLASSES]), f"{title}: {MOST_CLASSES} of {len(rows)}")
    finding.table("classes", pd.DataFrame(rows), title if len(rows) <= MOST_CLASSES else None)


def _points(estimate: Estimate, unit: str = " points") -> str:
    """Such as `15.0 points (5.2 to 24.8)`."""
    text = f"{100 * (estimate.value or 0):.1f}{unit}"
    if estimate.low is None or estimate.high is None:
        return text
    return f"{text} ({100 * estimate.low:.1f} to {100 * estimate.high:.1f})"


BENCHMARK = Benchmark(
    "examples",
    EXPLANATION,
    collect,
    estimate,
    show,
    order=0,
    presets=("quick", "gate", "paper"),
    needs_competence=False,
    applies_to=lambda task: task.is_sample,
)
