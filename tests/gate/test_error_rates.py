"""The table in docs/gate.md: three tasks at the `gate` preset's size, with a tenth of all trials flipping anyway."""

import numpy as np
import pytest

from iclbench.gate.compare import decide
from iclbench.runs.gate_results import overall
from iclbench.trials.settings import preset

GATE, TASKS, RUNS = preset("gate"), 3, 400


def drops(random, trials, drop):
    """[episode, trial]. A third of the episodes hold all the flips, and within an episode they go one way."""
    lose, gain = 0.05 + drop, 0.05
    way = random.choice([1, -1, 0], (GATE.queries, 1), p=[lose / 0.3, gain / 0.3, 1 - (lose + gain) / 0.3])
    return way * (random.random((GATE.queries, trials)) < 0.3)


def gate(random, drop):
    """The drop is in one accuracy of one task, the hardest case to find."""
    checks = [drops(random, trials, drop * (task == 0 and trials == 1)) for task in range(TASKS) for trials in (1, 4)]
    return overall(decide(own.ravel(), np.indices(own.shape)[0].ravel(), GATE.margin, len(checks))[0] for own in checks)


@pytest.mark.parametrize(
    ("margins", "passes", "fails"), [(0, (0.8, 1), (0, 0.05)), (1, (0, 0.05), (0, 1)), (2, (0, 0.05), (0.95, 1))]
)
def test_error_rates(margins, passes, fails):
    random = np.random.default_rng(margins)
    outcomes = np.array([gate(random, margins * GATE.margin) for _ in range(RUNS)])
    print(margins, {name: np.mean(outcomes == name) for name in ("pass", "inconclusive", "fail")})
    assert passes[0] <= np.mean(outcomes == "pass") <= passes[1]
    assert fails[0] <= np.mean(outcomes == "fail") <= fails[1]


@pytest.mark.parametrize("name", ["quick", "gate", "paper"])
def test_an_unchanged_model_passes_each_presets_margin(name):
    settings = preset(name)
    outcome, drop = decide(np.zeros(min([settings.queries, *settings.task_queries.values()])), None, settings.margin, 6)
    assert outcome == "pass"
    assert drop.high > 0
