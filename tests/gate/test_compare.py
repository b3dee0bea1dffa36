"""The gate as a function of two tables."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iclbench import IclError
from iclbench.gate.compare import Terms, compare
from iclbench.gate.fitness import unfit
from iclbench.gate.limits import check_limits
from iclbench.reports.blocks import plain
from iclbench.reports.gate import gate_blocks

TERMS = Terms(margin=0.03, unit="rows")


def table(labels, examples=3):
    """A sweep in which every answer is right, with a row for each of `labels`."""
    trials = pd.DataFrame({"row": range(len(labels)), "answer": list(labels)})
    trials = trials.merge(pd.DataFrame({"position": pd.array([None, *range(examples)], "Int64")}), how="cross")
    return trials.assign(
        id=trials.index.astype(str),
        model="model",
        task="task",
        query_id=trials.row.astype(str),
        cluster=trials.row.astype(str),
        episode=trials.row.astype(str) + "#0",
        condition=np.where(trials.position.isna(), "clean", "corrupted"),
        rule=None,
        prompt="prompt",
        prediction=trials.answer,
        correct=True,
        status="answered",
        logprobs=None,
    )


def wrong_on(trials, where):
    return trials.assign(correct=trials.correct & ~where.fillna(False).astype(bool))


def scored(trials, **logprobs):
    return trials.assign(logprobs=[logprobs] * len(trials))


def test_a_lost_class_fails_by_name_though_the_others_improve():
    perfect = table("abcd" * 231)
    before = wrong_on(perfect, (perfect.answer != "a") & (perfect.row < 400))
    comparison = compare(before, wrong_on(perfect, perfect.answer == "a"), TERMS)
    assert [check.outcome for check in comparison.checks] == ["pass", "pass"]
    assert comparison.outcome == "fail"
    assert "clean accuracy on class 'a' fell from 100.0 to 0.0" in plain(gate_blocks([comparison], 0))


def test_a_drop_of_14_points_at_one_example_of_12_fails_by_number():
    before = table("ab" * 300, examples=12)
    comparison = compare(before, wrong_on(before, (before.position == 2) & (before.row < 84)), TERMS)
    assert [check.outcome for check in comparison.checks] == ["pass", "pass"]
    assert comparison.outcome == "fail"
    assert [collapse.position for collapse in comparison.collapses] == [2]
    output = plain(gate_blocks([comparison], 1))
    assert "accuracy with example 3 wrong fell from 100.0 to 86.0" in output
    assert "(example 3 wrong)" in output


def test_only_what_fell_further_than_a_failed_mean_is_named():
    before = table("abc" * 40)
    output = plain(gate_blocks([compare(before, wrong_on(before, before.answer == "c"), TERMS)], 0))
    assert "class 'c'" in output
    assert "with example" not in output


@pytest.mark.parametrize(("rows", "outcome"), [(2, "pass"), (5, "inconclusive"), (12, "fail")])
def test_a_rare_class_is_never_lost_in_silence(rows, outcome):
    before = table("ab" * 500 + "z" * rows)
    comparison = compare(before, wrong_on(before, before.answer == "z"), TERMS)
    assert comparison.outcome == outcome
    assert "'z'" in plain(gate_blocks([comparison], 0))


def test_more_degradation_alone_does_not_fail():
    perfect = table("ab" * 100)
    weak = wrong_on(perfect, perfect.row < 80)
    comparison = compare(weak, wrong_on(perfect, (perfect.row < 80) & perfect.position.notna()), TERMS)
    assert comparison.degradation == pytest.approx((0, 0.4))
    assert comparison.outcome == "pass"


def test_equal_scores_pass_at_any_size_within_rounding():
    trials = table("ab" * 3)
    comparison = compare(scored(trials, a=-1.0, b=-2.0), scored(trials, b=-2.0002, a=-0.9999), TERMS)
    assert (comparison.unchanged, comparison.outcome) == (True, "pass")


SMALL = table("ab" * 3)


@pytest.mark.parametrize(
    ("before", "now"),
    [
        (SMALL, SMALL),
        (scored(SMALL, a=-1.0, b=-2.0), scored(SMALL, a=-1.0, b=-2.01)),
        (scored(SMALL, a=0.0, b=-math.inf), scored(SMALL, a=0.0, b=-math.inf)),
        (scored(SMALL, a=0.0, b=None), scored(SMALL, a=0.0, b=None)),
        (scored(SMALL, a=math.nan, b=math.nan), scored(SMALL, a=math.nan, b=math.nan)),
        (scored(SMALL, a=-1.0, b=-2.0), scored(SMALL, a=-1.0, c=-2.0)),
        (scored(SMALL, a=-1.0, b=-1.0001), wrong_on(scored(SMALL, a=-1.0001, b=-1.0), SMALL.row < 2)),
    ],
    ids=["equal replies", "moved", "minus infinity", "stored minus infinity", "NaN", "other answers", "near ties"],
)
def test_what_is_not_unchanged(before, now):
    comparison = compare(before, now, TERMS)
    assert (comparison.unchanged, comparison.outcome) == (False, "inconclusive")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda trials: trials[:0], "Nothing to compare"),
        (lambda trials: trials[1:], "no partner"),
        (lambda trials: trials[trials.row > 0], "no partner"),
        (lambda trials: pd.concat([trials, trials[:1]]), "or have two"),
        (lambda trials: trials.assign(correct=np.nan), "no outcome"),
        (lambda trials: trials.assign(answer="a"), "different answers"),
    ],
)
def test_what_cannot_be_compared_is_refused(spoil, message):
    with pytest.raises(IclError, match=message):
        compare(SMALL, spoil(SMALL), Terms(margin=0.9))


def test_a_row_counts_once_however_often_it_is_asked():
    trials = table("ab" * 300)
    inputs = {str(row): f"text {row % 6}" for row in range(600)}
    comparison = compare(trials, trials, Terms(0.03, unit="rows", inputs=inputs))
    assert (comparison.outcome, comparison.rows) == ("inconclusive", 6)


@settings(max_examples=10)
@given(st.integers(0, 2**32 - 1), st.floats(0, 0.3))
def test_a_pass_means_that_both_drops_are_within_the_margin_in_any_order(seed, share):
    random, perfect = np.random.default_rng(seed), table("ab" * 30)
    before = wrong_on(perfect, pd.Series(random.random(len(perfect)) < 0.1))
    now = wrong_on(perfect, pd.Series(random.random(len(perfect)) < share))
    comparison = compare(before, now.sample(frac=1, random_state=seed), Terms(0.15))
    for check in comparison.checks:
        drop = before[before.condition == check.condition].correct.mean()
        drop -= now[now.condition == check.condition].correct.mean()
        assert check.drop.value == pytest.approx(drop)
        assert comparison.outcome != "pass" or drop < 0.15


def test_where_one_label_is_most_rows_a_useful_model_is_fit_and_a_constant_one_is_not():
    trials = table("a" * 380 + "b" * 20)
    assert unfit(wrong_on(trials, trials.row < 25)) is None
    assert "does not exceed chance" in unfit(wrong_on(trials, trials.answer == "b"))


def test_a_mute_model_does_not_meet_a_limit_on_degradation():
    trials = table("ab" * 20)
    limits = {"max_degradation": 0.1, "min_corrupted_accuracy": 0.5}
    assert [limit.outcome for limit in check_limits(trials, limits)] == ["pass", "pass"]
    mute = trials.assign(correct=False, status="unanswered")
    assert [limit.outcome for limit in check_limits(mute, limits)] == ["inconclusive", "fail"]
    fragile = wrong_on(trials, trials.position == 0)
    assert [limit.outcome for limit in check_limits(fragile, limits)] == ["fail", "pass"]
