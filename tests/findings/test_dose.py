from collections import Counter

import pytest
from scipy.stats import binom
from voter import rows, write_rows

import iclbench
from iclbench.benchmarks import test_dose as benchmark
from iclbench.trials.dose import with_noise, with_wrong_examples
from iclbench.trials.settings import preset


def dose(model, task, **settings):
    data = benchmark.collect(iclbench.load_study(iclbench.load_model(model), task, **settings))
    finding = benchmark.estimate(data)
    benchmark.show(data, finding)
    return finding


def curve(finding, counts):
    return [finding.estimate("accuracy", wrong=count).value for count in counts]


@pytest.fixture
def table(here):
    return write_rows("rows.csv", rows(400))


def test_a_majority_taker_is_flat_until_the_wrong_examples_outnumber_the_right(table):
    finding = dose("voter:majority", table, select="similar", shots="7", wrong="1,2,3,4,5,7")
    assert curve(finding, [0, 1, 2, 3, 4, 5, 7]) == [1, 1, 1, 1, 0, 0, 0]
    assert 3 < finding.estimate("half_point", of="wrong").value < 4

    finding = dose("scripted:majority", "operator", shots="7", wrong="1,2,3,4,7", queries=40)
    assert curve(finding, range(4)) == [1, 1, 1, 1]
    assert max(curve(finding, [4, 7])) < 0.25  # on a few queries, the wrong rule gives the right answer too
    assert 3 < finding.estimate("half_point", of="wrong").value < 4


def test_a_model_that_follows_one_example_falls_at_once(table):
    assert curve(dose("voter:last", table, select="similar"), [0, 1, 2, 4]) == [1, 0, 0, 0]
    accuracies = curve(dose("scripted:last", "operator", queries=40), [0, 1, 2, 4])
    assert accuracies == pytest.approx([1, 0.75, 0.5, 0], abs=0.15)


def test_noise_costs_a_majority_taker_what_the_binomial_says(table):
    finding = dose("voter:majority", table, select="similar", shots="5", noise="0.15,0.4,0.6", queries=400)
    for share in (0.15, 0.4, 0.6):
        assert finding.estimate("accuracy", noise=share).value == pytest.approx(binom.cdf(2, 5, share), abs=0.05)
    half = finding.estimate("half_point", of="noise")
    assert half.low < 0.432 < half.high  # where the binomial gives 0.625, halfway from 1 to a quarter
    assert half.high - half.low < 0.1


def test_no_half_point_is_made_up(table):
    robust = dose("voter:majority", table, select="similar", shots="7", wrong="1,2")
    assert robust.estimate("half_point", of="wrong").value is None
    assert "is not halved by 2." in robust.summary[0]
    useless = dose("voter:tie", table, select="similar", wrong=1)
    assert not useless.find("half_point")
    assert "no lead to halve" in useless.summary[0]


def test_the_first_crossing_is_interpolated():
    assert benchmark.crossing([0, 1, 2, 4], [0.9, 0.8, 0.6, 0.2], chance=0.1) == pytest.approx(2.5)
    assert benchmark.crossing([0, 1, 2], [0.9, 0.1, 0.9], chance=0.1) == pytest.approx(0.5)
    assert benchmark.crossing([0, 1], [0.9, 0.6], chance=0.1) is None


def test_doses_are_nested_and_spread_over_the_positions(table):
    task = iclbench.load_task(table)
    episodes = [task.draw(index, 4, seed=0) for index in range(40)]
    ones, twos = with_wrong_examples(episodes, 1, seed=0), with_wrong_examples(episodes, 2, seed=0)
    assert Counter(trial.condition.position for trial in ones) == dict.fromkeys(range(4), 10)
    little, much = with_noise(episodes, 0.1, seed=0), with_noise(episodes, 0.5, seed=0)
    for smaller, larger in zip(ones + little, twos + much, strict=True):
        assert set(smaller.condition.wrong) <= set(larger.condition.wrong)
    assert all(example.is_wrong for trial in with_noise(episodes, 1, seed=0) for example in trial.examples)


def test_examples_of_the_querys_class_are_made_wrong_first():
    pool = iclbench.Pool.of(list("abcd"), list("yxyx"), neighbours={"q": [0, 1, 2, 3]})
    episode = iclbench.Retrieved(["q"], ["x"], pool).draw(0, 4, seed=0)
    for count, texts in ((1, "b"), (2, "db"), (3, "dba")):
        (trial,) = with_wrong_examples([episode], count, seed=0)
        assert "".join(example.input for example in trial.examples if example.is_wrong) == texts


def test_it_runs_only_when_asked_for():
    assert not benchmark.BENCHMARK.is_wanted(preset())
    assert benchmark.BENCHMARK.is_wanted(preset().updated(noise=0.1))
    assert benchmark.BENCHMARK.is_wanted(preset().updated(findings=["dose"]))
