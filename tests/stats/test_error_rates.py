"""Each kind of statistic through the loop that samples until decided, on simulated data whose truth is known.

SIMULATIONS=500 in the environment gives the rates that docs/findings.md quotes.
"""

import os
from dataclasses import dataclass

import numpy as np
import pytest

from iclbench import Benchmark, Claim, Finding, load_model, load_study, positive
from iclbench.findings.evaluate import Evaluation
from iclbench.mech.ablation import race
from iclbench.mech.consistency import Likeness
from iclbench.mech.lens import mean_rise_depth
from iclbench.stats.intervals import difference, fieller, jackknife, mean, proportion
from iclbench.stats.looks import FEWEST_CLUSTERS, bounds, schedule
from iclbench.stats.position import excess_variance, fall_in_variance
from iclbench.trials.look import Cap

RUNS = int(os.environ.get("SIMULATIONS", 200))
POSITIONS = np.array([-1.0, -1.0, 1.0, 1.0])  # a profile whose variance is 1


def flips(random, n, effect):
    """[query, position] drops. Half the queries never flip, and the flips of one query go the same way."""
    fragile, harmful = random.random((n, 1)) < 0.5, random.random((n, 1)) < 0.5 + effect / 0.4
    return fragile * np.where(harmful, 1, -1) * (random.random((n, 4)) < 0.4)


def rare_flips(random, n, effect):
    return (random.random((n, 4)) < 0.005 + effect).astype(int) - (random.random((n, 4)) < 0.005)


def by_position(random, n, variance):
    """[query, position] hits, whose means have this variance over the positions."""
    return (random.random((n, 4)) < random.uniform(0.3, 0.7, (n, 1)) + np.sqrt(variance) * POSITIONS).astype(float)


def evened(random, n, fall):
    """Before and after a mask that draws some of the answers again, with less bias."""
    redrawn = random.random((n, 4)) < 0.3
    after = (np.sqrt(0.01 - fall) - 0.7 * 0.1) / 0.3
    before = by_position(random, n, 0.01)
    return np.stack([before, np.where(redrawn, by_position(random, n, after**2), before)], 1)


def head_scores(random, n, lead):
    """[query, kind, head]. The first kind is the same under all three rules, and the second is noisier."""
    directions = np.linalg.qr(random.normal(size=(60, 4)))[0].T
    directions = np.linalg.qr((directions - directions.mean(1, keepdims=True)).T)[0].T
    second = np.sqrt(1 - lead) * directions[3] + np.sqrt(lead) * directions[np.arange(n) % 3]
    return np.stack([directions[3] + random.normal(0, 0.04, (n, 60)), second + random.normal(0, 0.12, (n, 60))], 1)


def lead_in_agreement(scores):
    rules, n = np.arange(len(scores)) % 3, len(scores)
    first, second = (Likeness(scores[:, kind], rules, range(n)) for kind in (0, 1))
    return jackknife(lambda rows: first.relative(rows) - second.relative(rows), n)


def curves(random, n, gap):
    """[query, curve, layer]: two steps of uneven height, this far apart in depth."""
    depth = np.arange(1, 21) / 20
    steps = np.stack([depth >= 0.5 + gap - 1e-9, depth >= 0.5])
    return steps * random.uniform(0.2, 0.8, (n, 2, 1)) + random.normal(0, 0.1, (n, 2, 20))


def depth_between(rows):
    def between(first, second):
        return mean_rise_depth(rows[first, 0].mean(0)) - mean_rise_depth(rows[second, 1].mean(0), top_layers=10)

    return jackknife(between, len(rows), len(rows))


def falls(random, n, share):
    before = random.exponential(1, n)
    return np.stack([share * before + random.normal(0, 0.2, n), before], 1)


def of_trials(drops):
    return difference(drops.ravel(), np.repeat(np.arange(len(drops)), 4))


@dataclass(frozen=True)
class Kind:
    draw: object  # (generator, clusters, effect) → a row for each cluster
    estimate: object
    smallest: float
    null: float = 0.0
    cap: int = 160


KINDS = {
    "accuracy": Kind(lambda random, n, effect: random.random(n) < 1 / 3 + effect, proportion, 0.03, null=1 / 3),
    "change in accuracy": Kind(flips, of_trials, 0.03),
    "change with few flips": Kind(rare_flips, of_trials, 0.03),
    "position bias": Kind(by_position, lambda rows: excess_variance(rows, np.arange(len(rows))), 0.03**2),
    "fall in position bias": Kind(evened, lambda rows: fall_in_variance(rows[:, 0], rows[:, 1]), 0.03**2, cap=40),
    "skewed mean": Kind(lambda random, n, effect: effect + 0.1 * (random.gamma(4, 1, n) - 4), mean, 0.05),
    "ratio": Kind(falls, lambda rows: fieller(rows[:, 0], rows[:, 1]), 0.05),
    "lead in agreement": Kind(head_scores, lead_in_agreement, 0.05, cap=40),
    "separation": Kind(curves, depth_between, 0.05, cap=40),
}


@pytest.fixture(scope="module")
def study():
    return load_study(load_model("scripted:last"), "operator")


def judged(study, kind, rows):
    def estimate(seen):
        finding = Finding()
        finding.add("effect", kind.estimate(seen))
        return finding

    claim = Claim("holds", "", [positive("effect", kind.smallest).counted_from(kind.null)])
    cap = Cap(len(rows), "queries")
    options = {"claims": [claim], "cap": lambda _: cap, "needs_competence": False}
    benchmark = Benchmark("simulated", "", lambda study: rows[: study.look.size(cap.size)], estimate, **options)
    return Evaluation(benchmark, study).judge(claim)


@pytest.mark.parametrize("name", KINDS)
def test_error_rates_and_coverage(study, name):
    kind, random = KINDS[name], np.random.default_rng(0)
    with_none = [judged(study, kind, kind.draw(random, kind.cap, 0)).verdict for _ in range(RUNS)]
    at_smallest = [judged(study, kind, kind.draw(random, kind.cap, kind.smallest)).verdict for _ in range(RUNS)]
    intervals = [kind.estimate(kind.draw(random, FEWEST_CLUSTERS, kind.smallest)) for _ in range(3 * RUNS)]
    truth = kind.null + kind.smallest
    coverage = np.mean([each.low <= truth <= each.high for each in intervals if each.low is not None])
    reproduced, refuted = with_none.count("reproduced") / RUNS, at_smallest.count("not reproduced") / RUNS
    print(f"{name}: reproduced {reproduced:.3f}, refuted {refuted:.3f}, covered {coverage:.3f}")
    assert reproduced <= 0.05
    assert refuted <= 0.05
    assert coverage >= 0.92


def test_a_large_effect_stops_early_and_none_is_ruled_out_in_the_end(study):
    kind, random = KINDS["change in accuracy"], np.random.default_rng(0)
    large, none = judged(study, kind, flips(random, 5120, 0.2)), judged(study, kind, flips(random, 5120, 0))
    assert (large.verdict, none.verdict) == ("reproduced", "not reproduced")
    assert large.n <= 320
    assert large.level > 0.999
    assert "rules out 0.03 or more" in none.reason


def test_the_bounds_are_the_published_ones():
    assert bounds(5) == pytest.approx([3.725, 3.421, 3.020, 2.563, 2.023], abs=0.001)
    assert [step.size for step in schedule(1200, first=58)] == [75, 150, 300, 600, 1200]
    assert [(step.size, step.level) for step in schedule(38)] == [(38, 0.95)]


def test_a_mask_like_any_other_wins_one_race_in_twenty_and_is_soon_dropped(study):
    class AnyMasks:
        def controls(self, chosen):
            return list(range(19))

    masks, random = AnyMasks(), np.random.default_rng(0)
    masks.study = study
    races = [race(masks, "chosen", lambda mask, episodes: random.random()) for _ in range(600)]
    assert np.mean([each.p <= 0.05 for each in races]) == pytest.approx(0.05, abs=0.02)
    assert np.mean([min(each.beaten + 1, 19) for each in races]) == pytest.approx(3.6, abs=0.5)
