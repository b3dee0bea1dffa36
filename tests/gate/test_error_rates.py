"""The rates in docs/gate.md: three tasks of 8 classes and 12 examples, at the `gate` preset's size."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
from commands import ROOT
from hypothesis import given
from hypothesis import strategies as st

from iclbench.gate.decision import decide_mean
from iclbench.gate.looks import gate_looks, until_failed
from iclbench.gate.paired import ACCURACIES, Hits, Paired
from iclbench.runs.gate_results import overall
from iclbench.trials.settings import preset

ROWS, MARGIN = preset("gate").queries, preset("gate").margin
TASKS, CLASSES, EXAMPLES, RUNS = 3, 8, 12, 200
NOISE = 0.05  # each side gets this share of trials right that the other gets wrong


@dataclass
class Looked:
    means: list
    collapses: list
    rows: int

    @property
    def outcome(self):
        return overall(part.outcome for part in self.means + self.collapses)


class Simulated:
    """A task's outcomes on both sides. `loss` is the true drop, by [row, trial], where the clean trial is first.

    Flips are clustered: a few rows hold them all, and a row's flips mostly go one way.
    """

    def __init__(self, random, classes, loss=0.0, noise=NOISE, tasks=1):
        lose, gain = noise + np.maximum(loss, 0), noise + np.maximum(-loss, 0)
        of_row = random.random((len(classes), 1), dtype=np.float32)
        of_trial = random.random((len(classes), 1 + EXAMPLES), dtype=np.float32)
        draw = np.where(random.random(of_trial.shape, dtype=np.float32) < 0.7, of_row, of_trial)
        self.sides = [draw < 1 - gain, draw >= lose]
        self.classes, self.tasks, self.looked = classes, tasks, {}

    def at(self, look):
        if look not in self.looked:
            rows = look.episodes
            sides = [Hits(hits[:rows, 0].astype(float), hits[:rows, 1:].astype(float)) for hits in self.sides]
            paired = Paired(*sides, np.arange(rows), self.classes[:rows], list(range(EXAMPLES)))
            tests = len(ACCURACIES) * self.tasks
            means = [decide_mean(paired.drops(name), paired.clusters, MARGIN, tests, look) for name in ACCURACIES]
            self.looked[look] = Looked(means, paired.collapses(MARGIN, self.tasks, look), rows)
        return self.looked[look]


def gate(*tasks):
    rows = {number: len(task.classes) for number, task in enumerate(tasks)}
    return list(until_failed(rows, lambda number, look: tasks[number].at(look)).values())


CLASS_OF_ROW = np.arange(ROWS) % CLASSES
TRIAL = np.arange(1 + EXAMPLES)
ONE_CLASS = np.where(CLASS_OF_ROW == 0, 0.3, -0.3 / (CLASSES - 1))[:, None]
ONE_EXAMPLE = np.where(TRIAL == 5, 0.15, -0.15 / (EXAMPLES - 1)) * (TRIAL > 0)
# What the last task loses, its noise, and the bounds that the gate promises.
CANDIDATES = {
    "equally good": (0.0, NOISE, {"pass": (0.85, 1), "fail": (0, 0.05)}),
    "worse by the margin, in one accuracy": (MARGIN * (TRIAL == 0), NOISE, {"pass": (0, 0.05)}),
    "worse by twice the margin, in one accuracy": (2 * MARGIN * (TRIAL == 0), NOISE, {"fail": (0.95, 1)}),
    "10 points worse": (0.1, NOISE, {"fail": (1, 1), "by a quarter": (0.95, 1), "asked": (0, 0.25)}),
    "10 points worse, with twice the flips": (0.1, 2 * NOISE, {"fail": (1, 1), "asked": (0, 0.25)}),
    "30 points worse in one class, with the same mean": (ONE_CLASS, NOISE, {"fail": (0.9, 1)}),
    "15 points worse at one example, with the same mean": (ONE_EXAMPLE, NOISE, {"fail": (0.9, 1)}),
}


@cache
def equal_tasks(run):
    random = np.random.default_rng([100, run])
    return [Simulated(random, CLASS_OF_ROW, tasks=TASKS) for _ in range(TASKS - 1)]


@pytest.mark.parametrize("name", CANDIDATES)
def test_the_rates_that_the_docs_state(name):
    random, (loss, noise, bounds) = np.random.default_rng(list(CANDIDATES).index(name)), CANDIDATES[name]
    totals = Counter()
    for run in range(RUNS):
        looked = gate(*equal_tasks(run), Simulated(random, CLASS_OF_ROW, loss, noise, TASKS))
        asked = sum(task.rows for task in looked) / (TASKS * ROWS)
        totals[overall(task.outcome for task in looked)] += 1
        totals["by a quarter"] += asked <= 0.25
        totals["asked"] += asked
        clean_drop, true_drop = looked[-1].means[0].drop, np.broadcast_to(loss, (ROWS, len(TRIAL)))[:, 0].mean()
        totals["covered"] += clean_drop.low <= true_drop <= clean_drop.high
    for figure, (least, most) in {**bounds, "covered": (0.92, 1)}.items():
        assert least <= totals[figure] / RUNS <= most, totals
    cells = [f"{100 * totals[figure] / RUNS:g}%" for figure in ("pass", "inconclusive", "fail", "by a quarter")]
    row = f"| {name} | {' | '.join(cells)} | {totals['asked'] / RUNS:.0%} |"
    assert re.search(rf"^{re.escape(row)}$", (ROOT / "docs/gate.md").read_text(), re.MULTILINE), row


def test_stopping_early_fails_no_candidate_within_the_margin_that_would_have_passed():
    """With no other flips, even a drop of 2 points is soon shown to be above zero."""
    random, lost = np.random.default_rng(0), 0
    for _ in range(RUNS // 2):
        task = Simulated(random, np.zeros(ROWS, int), loss=0.02, noise=0)
        lost += gate(task)[0].outcome != task.at(gate_looks(ROWS)[-1]).outcome
    assert lost <= 1


@given(st.lists(st.integers(1, 5000), min_size=1, max_size=4))
def test_every_task_takes_all_its_looks_and_they_share_the_error_rate(sizes):
    taken = [[] for _ in sizes]

    def compare_at(task, look):
        taken[task].append(look)
        return Looked([decide_mean(np.zeros(2), np.arange(2), MARGIN, 2, look)], [], look.episodes)

    until_failed(dict(enumerate(sizes)), compare_at)
    for size, looks in zip(sizes, taken, strict=True):
        assert [look.episodes for look in looks] == sorted({look.episodes for look in looks} | {size})
        assert sum(look.error_share for look in looks) == pytest.approx(1)


@pytest.mark.parametrize(("rows", "classes"), [(6, 2), (40, 20), (160, 32)])
def test_small_classes_raise_no_false_alarms(rows, classes):
    random = np.random.default_rng(rows)
    outcomes = Counter(gate(Simulated(random, np.arange(rows) % classes))[0].outcome for _ in range(RUNS // 2))
    assert outcomes["fail"] <= 0.05 * outcomes.total()


@pytest.mark.parametrize("rows", [6, 40, 150, 600])
def test_at_no_size_does_a_candidate_worse_by_the_margin_pass(rows):
    random = np.random.default_rng(rows)
    passes = 0
    for _ in range(RUNS):
        drops = random.random(rows) < MARGIN  # no other flips, so that the sample looks as certain as it can
        passes += decide_mean(drops.astype(float), np.arange(rows), MARGIN, 2, gate_looks(rows)[-1]).outcome == "pass"
    assert passes <= 0.05 * RUNS


RARE_CLASS = np.where(np.arange(100) == 0, 0.6, 0.0)


@pytest.mark.parametrize(
    ("rows", "noise", "loss_by_class"),
    [
        (20, NOISE, np.zeros(CLASSES)),
        (20, 2 * NOISE, np.full(CLASSES, MARGIN / 2)),  # halfway to the margin is the hardest to decide
        (120, NOISE, np.full(CLASSES, MARGIN / 2)),
        (30, NOISE, np.full(CLASSES, 0.1)),
        (600, 0.01, RARE_CLASS),
    ],
)
def test_the_advised_size_decides_nine_times_in_ten(rows, noise, loss_by_class):
    random, outcomes = np.random.default_rng(0), Counter()

    def last_look(size):
        classes = np.arange(size) % len(loss_by_class)
        return Simulated(random, classes, loss_by_class[classes, None], noise).at(gate_looks(size)[-1])

    while outcomes.total() < RUNS // 4:
        small = last_look(rows)
        if small.outcome == "inconclusive":
            outcomes[last_look(max(part.needed or 0 for part in small.means + small.collapses)).outcome] += 1
    assert outcomes["inconclusive"] <= 0.1 * outcomes.total(), outcomes
