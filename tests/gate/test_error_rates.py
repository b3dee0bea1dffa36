"""The rates in docs/gate.md: three tasks of 8 classes and 12 examples, at the `gate` preset's size."""

import re
from collections import Counter

import numpy as np
import pytest
from commands import ROOT

from iclbench.gate.decision import decide_mean
from iclbench.gate.paired import ACCURACIES, Hits, Paired
from iclbench.runs.gate_results import overall
from iclbench.trials.settings import preset

ROWS, MARGIN = preset("gate").queries, preset("gate").margin
TASKS, CLASSES, EXAMPLES, RUNS = 3, 8, 12, 200
NOISE = 0.05  # each side gets this share of trials right that the other gets wrong


def simulated(random, classes, loss=0.0):
    """`loss` is the true drop, by [row, trial], where the clean trial is first.

    Flips are clustered: a few rows hold them all, and a row's flips mostly go one way.
    """
    rows = len(classes)
    lose, gain = NOISE + np.maximum(loss, 0), NOISE + np.maximum(-loss, 0)
    of_row = random.random((rows, 1), dtype=np.float32)
    of_trial = random.random((rows, 1 + EXAMPLES), dtype=np.float32)
    draw = np.where(random.random(of_trial.shape, dtype=np.float32) < 0.7, of_row, of_trial)
    before, now = (draw < 1 - gain).astype(float), (draw >= lose).astype(float)
    sides = [Hits(hits[:, 0], hits[:, 1:]) for hits in (before, now)]
    return Paired(*sides, np.arange(rows), classes, list(range(EXAMPLES)))


def decisions(paired, tasks):
    return [decide_mean(paired.drops(condition), paired.clusters, MARGIN, 2 * tasks) for condition in ACCURACIES]


def gate(tasks):
    outcomes = []
    for paired in tasks:
        outcomes += [decision.outcome for decision in decisions(paired, len(tasks))]
        outcomes += [collapse.outcome for collapse in paired.collapses(MARGIN, len(tasks))]
    return overall(outcomes)


CLASS_OF_ROW = np.arange(ROWS) % CLASSES
TRIAL = np.arange(1 + EXAMPLES)
ONE_CLASS = np.where(CLASS_OF_ROW == 0, 0.3, -0.3 / (CLASSES - 1))[:, None]
ONE_EXAMPLE = np.where(TRIAL == 5, 0.15, -0.15 / (EXAMPLES - 1)) * (TRIAL > 0)
# What the first task loses, and the bounds that the gate promises.
CANDIDATES = {
    "equally good": (0.0, {"pass": (0.85, 1), "fail": (0, 0.05)}),
    "worse by the margin, in one accuracy": (MARGIN * (TRIAL == 0), {"pass": (0, 0.05)}),
    "worse by twice the margin, in one accuracy": (2 * MARGIN * (TRIAL == 0), {"fail": (0.95, 1)}),
    "30 points worse in one class, with the same mean": (ONE_CLASS, {"fail": (0.9, 1)}),
    "15 points worse at one example, with the same mean": (ONE_EXAMPLE, {"fail": (0.9, 1)}),
}


@pytest.mark.parametrize("name", CANDIDATES)
def test_the_rates_that_the_docs_state(name):
    random, (loss, bounds) = np.random.default_rng(list(CANDIDATES).index(name)), CANDIDATES[name]
    outcomes = Counter()
    for _ in range(RUNS):
        outcomes[gate([simulated(random, CLASS_OF_ROW, loss if task == 0 else 0.0) for task in range(TASKS)])] += 1
    for outcome, (least, most) in bounds.items():
        assert least <= outcomes[outcome] / RUNS <= most, outcomes
    cells = " | ".join(f"{100 * outcomes[outcome] / RUNS:g}%" for outcome in ("pass", "inconclusive", "fail"))
    row = re.search(rf"^\| {name} \| (.*) \|$", (ROOT / "docs/gate.md").read_text(), re.MULTILINE)
    assert row[1] == cells


@pytest.mark.parametrize(("rows", "classes"), [(6, 2), (40, 20), (300, 60)])
def test_small_classes_raise_no_false_alarms(rows, classes):
    random = np.random.default_rng(rows)
    outcomes = Counter(gate([simulated(random, np.arange(rows) % classes)]) for _ in range(RUNS))
    assert outcomes["fail"] <= 0.05 * RUNS


@pytest.mark.parametrize("rows", [6, 40, 150, 600])
def test_at_no_size_does_a_candidate_worse_by_the_margin_pass(rows):
    random = np.random.default_rng(rows)
    passes = 0
    for _ in range(RUNS):
        drops = random.random(rows) < MARGIN  # no other flips, so that the sample looks as certain as it can
        passes += decide_mean(drops.astype(float), np.arange(rows), MARGIN, 2).outcome == "pass"
    assert passes <= 0.05 * RUNS


@pytest.mark.parametrize("loss", [0.0, MARGIN / 2])
def test_the_advised_size_decides(loss):
    random, outcomes = np.random.default_rng(0), Counter()
    while outcomes.total() < RUNS:
        small = simulated(random, np.arange(40) % CLASSES, loss)
        if gate([small]) == "inconclusive":
            advised = max(decision.needed or 0 for decision in decisions(small, 1))
            outcomes[gate([simulated(random, np.arange(advised) % CLASSES, loss)])] += 1
    assert outcomes["inconclusive"] <= 0.1 * RUNS, outcomes
