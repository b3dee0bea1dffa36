"""Error rates on simulated data in which the trials of a query move together."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binomtest, ttest_1samp, ttest_ind

from iclbench.findings.criterion import positive
from iclbench.stats.intervals import bootstrap, difference, proportion, relative
from iclbench.stats.position import excess_variance, permutation_p

RUNS = 1000


def outcomes(random, queries, harm):
    """Clean [query, 1] and corrupted [query, position] hits. Queries differ in ease, and in how much harm does."""
    ease, frailty = random.normal(0.8, 1.5, (queries, 1)), random.exponential(1, (queries, 1))
    clean = random.random((queries, 1)) < expit(ease)
    return clean.astype(int), (random.random((queries, 4)) < expit(ease - frailty * harm)).astype(int)


def estimates(clean, corrupted):
    clusters, drops = np.repeat(np.arange(len(clean)), 4), clean - corrupted
    return {
        "accuracy": proportion(corrupted.ravel(), clusters),
        "drop": difference(drops.ravel(), clusters),
        "relative": relative(-drops.ravel(), np.repeat(clean, 4), clusters),
        "position bias": excess_variance(drops.astype(float), np.arange(len(clean))),
    }


@pytest.mark.parametrize("queries", [40, 120])
def test_intervals_cover_the_truth(queries):
    random, harm = np.random.default_rng(queries), np.array([0.2, 0.4, 0.8, 2.0])
    truth = {name: found.value for name, found in estimates(*outcomes(random, 400_000, harm)).items()}
    runs = [estimates(*outcomes(random, queries, harm)) for _ in range(RUNS)]
    coverage = {
        name: np.mean([run[name].low <= value <= run[name].high for run in runs]) for name, value in truth.items()
    }
    print(coverage)
    assert coverage == pytest.approx(dict.fromkeys(truth, 0.95), abs=0.02)


def test_no_effect_is_seldom_reproduced():
    random, wrongly = np.random.default_rng(0), []
    for _ in range(RUNS):
        clean, corrupted = outcomes(random, 60, 0)
        found = estimates(clean, corrupted)
        flips = np.nonzero(clean > corrupted)[0]
        taste = random.random(60)  # each query prefers the corrupting answer or the decoy
        over_decoy = difference(np.where(random.random(len(flips)) < taste[flips], 1, -1), flips)
        claims = (
            (positive(""), found["drop"]),
            (positive("", 0.03**2), found["position bias"]),
            (positive(""), over_decoy),
        )
        wrongly.append([part.verdict(estimate) == "reproduced" for part, estimate in claims])
    print(np.mean(wrongly, 0))
    assert np.mean(wrongly, 0).max() <= 0.05


def test_independent_trials_get_wilsons_interval():
    found, expected = proportion([1] * 9 + [0] * 3), binomtest(9, 12).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(expected)


def test_the_permutation_test_finds_a_planted_position():
    drops = np.zeros((20, 4))
    drops[:, 3] = 1
    assert permutation_p(drops) < 0.001
    assert permutation_p(np.random.default_rng(0).permuted(drops, axis=1)) > 0.05


@given(st.lists(st.sampled_from([-1, 0, 1]), min_size=2, max_size=50))
def test_a_difference_never_has_zero_width(changes):
    found = difference(changes)
    assert -1 <= found.low <= found.value <= found.high <= 1
    assert found.low < found.high


def test_the_bootstrap_of_a_mean_agrees_with_its_t_interval():
    random = np.random.default_rng(0)
    first, second = random.normal(1, 2, 400), random.normal(0, 1, 100)
    found, expected = bootstrap(lambda rows: first[rows].mean(), 400), ttest_1samp(first, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected, abs=0.04)
    found = bootstrap(lambda a, b: first[a].mean() - second[b].mean(), 400, 100)
    expected = ttest_ind(first, second, equal_var=False).confidence_interval()
    assert (found.low, found.high, found.n) == pytest.approx((*expected, 500), abs=0.05)


def test_the_bootstrap_gives_no_interval_that_the_data_cannot_support():
    assert bootstrap(lambda rows: 1.0, 1).low is None
    denominators = np.array([0.0, 0.0, 1.0])
    assert bootstrap(lambda rows: 1 / denominators[rows].sum(), 3).low is None
