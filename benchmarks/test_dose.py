"""How accuracy falls as more examples are wrong. It is in neither paper, where right examples always outnumber them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from iclbench.findings.benchmark import Benchmark
from iclbench.findings.finding import Finding, plotted
from iclbench.stats.intervals import Estimate, bootstrap, difference
from iclbench.trials.accuracy import accuracy, incompetence
from iclbench.trials.dose import with_noise, with_wrong_examples
from iclbench.trials.episode import Trial
from iclbench.trials.study import Study

COUNTS = (1, 2, 4)
SHARES = (0.05, 0.15)
EXPLANATION = """More and more examples are made wrong, on the same queries. The cost is the accuracy lost against clean
prompts. The half point is the dose at which accuracy has lost half of its lead over chance, read off straight lines
between the doses that were asked. A tie between answers counts as wrong."""


@dataclass(frozen=True)
class Kind:
    """A way to measure a dose."""

    parameter: str
    axis: str
    title: str
    unit: str

    def at(self, dose: float) -> dict[str, Any]:
        """The parameters of a metric at this dose."""
        return {self.parameter: dose}


WRONG = Kind("wrong", "wrong examples", "Accuracy by the number of wrong examples", "wrong examples")
NOISE = Kind("noise", "share of wrong labels", "Accuracy by the pool's share of wrong labels", "wrong labels")


@dataclass(frozen=True)
class Data:
    """All tables have the same episodes, in the same order."""

    clean: pd.DataFrame
    curves: dict[Kind, dict[float, pd.DataFrame]]  # by dose, rising
    chance: float
    wrong_label: str | None  # where examples are retrieved: confusable or random


def collect(study: Study) -> Data:
    settings, episodes = study.settings, study.episodes()
    counts, shares = settings.wrong or (), settings.noise or ()
    if not counts and not shares:
        counts = tuple(count for count in COUNTS if count <= len(episodes[0].positions))
        shares = SHARES if study.task.retrieval else ()

    groups: dict[tuple[Kind, float], list[Trial]] = {}
    for count in sorted(set(counts) - {0}):
        groups[WRONG, count] = with_wrong_examples(episodes, count, settings.seed)
    for share in sorted(set(shares) - {0}):
        groups[NOISE, share] = with_noise(episodes, share, settings.seed)
    # All at once, so that an episode's trials share their prefixes.
    trials = [Trial(episode) for episode in episodes]
    for group in groups.values():
        trials += group
    answered = study.answer(trials)

    size = len(episodes)
    curves: dict[Kind, dict[float, pd.DataFrame]] = {}
    for number, (kind, dose) in enumerate(groups, 1):
        curves.setdefault(kind, {})[dose] = answered.iloc[number * size : (number + 1) * size].reset_index(drop=True)
    return Data(answered.iloc[:size], curves, study.chance(), study.task.retrieval.get("wrong label"))


def estimate(data: Data) -> Finding:
    finding = Finding()
    finding.add("chance", data.chance)
    for kind, curve in data.curves.items():
        for dose, trials in {0: data.clean, **curve}.items():
            finding.add("accuracy", accuracy(trials), **kind.at(dose))
            if dose:
                lost = data.clean.correct.astype(int) - trials.correct.astype(int)
                finding.add("cost", difference(lost, trials.cluster), **kind.at(dose))
        if not incompetence(data.clean, data.chance):
            finding.add("half_point", _half_point({0: data.clean, **curve}, data.chance), of=kind.parameter)
    return finding


def crossing(doses: Sequence[float], accuracies: Sequence[float], chance: float) -> float | None:
    """The dose at which the curve first falls halfway from its start to chance. None if it never does."""
    half = (accuracies[0] + chance) / 2
    if accuracies[0] <= half:
        return doses[0]
    for step in range(1, len(doses)):
        before, after = accuracies[step - 1], accuracies[step]
        if after <= half:
            return doses[step - 1] + (doses[step] - doses[step - 1]) * (before - half) / (before - after)
    return None


def _half_point(curve: dict[float, pd.DataFrame], chance: float) -> Estimate:
    """The value, or either bound, is None if it lies beyond the largest dose."""
    doses = list(curve)
    hits = np.array([trials.groupby("cluster").correct.sum() for trials in curve.values()])  # [doses, queries]
    asked = curve[0].groupby("cluster").size().to_numpy()
    beyond = 2 * doses[-1]  # any larger number would do, since the bounds are percentiles

    def statistic(queries: np.ndarray) -> float:
        dose = crossing(doses, hits[:, queries].sum(axis=1) / asked[queries].sum(), chance)
        return float(beyond if dose is None else dose)

    def if_reached(dose: float | None) -> float | None:
        return dose if dose is not None and dose <= doses[-1] else None

    point = bootstrap(statistic, len(asked))
    return Estimate(if_reached(point.value), if_reached(point.low), if_reached(point.high), point.n)


def show(data: Data, finding: Finding) -> None:
    for kind, curve in data.curves.items():
        points, rows = [], []
        for dose in (0, *curve):
            measured = finding.estimate("accuracy", **kind.at(dose))
            points.append({kind.axis: dose, **plotted(measured, "accuracy")})
            cost = finding.estimate("cost", **kind.at(dose))
            rows.append({kind.axis: dose, "accuracy": measured, "cost": cost})
        roles = {"x": kind.axis, "y": "accuracy", "reference": ("chance", data.chance)}
        finding.figure("lines", f"{kind.parameter}-curve", pd.DataFrame(points), kind.title, **roles)
        finding.table(kind.parameter, pd.DataFrame(rows), kind.title)
        finding.summary.append(f"{_curve_in_words(kind, points)} {_half_point_in_words(kind, data, finding)}")
    if data.wrong_label:
        label = "the most confusable other label" if data.wrong_label == "confusable" else "a random other label"
        finding.summary.append(f"A wrong example has {label}.")
    if data.wrong_label and WRONG in data.curves:
        finding.notes.append(
            "The nearest examples of the query's class are made wrong first, then the nearest others. Their wrong "
            "label can be the query's right one, so the curve may rise again."
        )


def _curve_in_words(kind: Kind, points: list[dict]) -> str:
    doses = ", ".join(_shown(kind, point[kind.axis]) for point in points)
    accuracies = ", ".join(f"{point['accuracy']:.0%}" for point in points)
    return f"With {doses} {kind.unit}, accuracy is {accuracies}."


def _half_point_in_words(kind: Kind, data: Data, finding: Finding) -> str:
    if reason := incompetence(data.clean, data.chance):
        return f"There is no lead to halve. {reason}"
    point, largest = finding.estimate("half_point", of=kind.parameter), _shown(kind, max(data.curves[kind]))
    lead = f"Its lead over chance ({data.chance:.0%})"
    if point.low is None:
        return f"{lead} is not halved by {largest}."
    if point.value is None:
        return f"{lead} is not halved by {largest} on these queries, but may be from {_shown(kind, point.low)} on."
    high = f"over {largest}" if point.high is None else _shown(kind, point.high)
    return f"{lead} is halved at about {_shown(kind, point.value)} ({_shown(kind, point.low)} to {high})."


def _shown(kind: Kind, dose: float) -> str:
    return f"{round(100 * dose, 1):g}%" if kind == NOISE else f"{round(dose, 1):g}"


BENCHMARK = Benchmark(
    "dose",
    EXPLANATION,
    collect,
    estimate,
    show,
    title="More wrong examples",
    order=45,
    presets=(),
    needs_competence=False,
    asked_for=lambda settings: bool(settings.wrong or settings.noise),
)
