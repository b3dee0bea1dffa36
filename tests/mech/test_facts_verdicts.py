"""Paper B's claims through the real loop: on random weights, on unrelated words, and on data whose truth is known.

SIMULATIONS=2000 in the environment measures the error rates more closely.
"""

import os
from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import tiny as tiny_models
from hypothesis import given
from hypothesis import strategies as st

from iclbench import load_model, load_study
from iclbench.benchmarks import test_patching as patching
from iclbench.data.facts import Fact
from iclbench.findings.evaluate import Evaluation
from iclbench.mech import facts
from iclbench.stats.intervals import mean
from iclbench.stats.spread import excess, mean_gap

RUNS = int(os.environ.get("SIMULATIONS", 60))
WITHOUT_FIGURES = replace(patching.BENCHMARK, show=None)
PATCHED = [claim.name for claim in patching.PATCHING_CLAIMS]
FACTS = [Fact(str(number), "yes", "no") for number in range(40)]
SMALLEST = patching.SMALLEST
KNOWLEDGE_CHECK = facts.known


@pytest.fixture(autouse=True)
def all_facts_known(monkeypatch):
    monkeypatch.setattr(facts, "known", lambda model, offered: [True] * len(offered))
    monkeypatch.setattr(facts, "behaviour", lambda model, shown: None)


def results(study):
    evaluation = Evaluation(WITHOUT_FIGURES, study)
    return {claim.name: evaluation.judge(claim) for claim in WITHOUT_FIGURES.claims}


def having(verdict, judged):
    return [name for name, result in judged.items() if result.verdict == verdict]


def test_random_weights_reproduce_nothing(tmp_path):
    reproduced = Counter()
    for seed in range(20):
        model = load_model(tiny_models.build(tmp_path / str(seed), seed=seed, num_hidden_layers=2))
        reproduced.update(having("reproduced", results(load_study(model, "operator", facts=20, patch_grids=0))))
    assert max(reproduced.values(), default=0) <= 2


def test_green_for_tuesday_does_not_pass(smol, monkeypatch):
    """On the facts that this model knows, these words do shift LD a little, so their spans are patched and judged."""
    monkeypatch.setattr(facts, "known", KNOWLEDGE_CHECK)
    monkeypatch.setattr(facts, "CLEAN", "green")
    monkeypatch.setattr(facts, "CORRUPTED", "Tuesday")
    judged = results(load_study(smol, "operator", facts=20, patch_grids=0))
    assert having("not reproduced", judged) == ["instruction_flips", *PATCHED]


def skewed(random, n, centre, gap):
    """Gamma values with this mean, of which two differ by `gap` on average."""
    return centre + (random.gamma(4, size=n) - 4) * gap / 2.1875


def effects(random, size=0.0, gap=0.0, order_gap=0.0, noise=0.0):
    """[fact, order, writer, token, half], with the effect where the paper puts it."""
    by_order = random.normal(order_gap, noise, (len(FACTS), 1)) * [-0.5, 0.5]
    sizes = skewed(random, len(FACTS), size, gap)[:, None] + by_order
    return sizes[:, :, None, None, None] * np.ones((2, 1, 1)) * np.eye(2)


@pytest.fixture
def simulated(llama, monkeypatch):
    """From the numbers that a model would give for each fact to the verdicts, and how many facts were patched."""
    study = load_study(load_model(llama), "operator", patch_grids=0)
    monkeypatch.setattr(facts, "load_facts", lambda path: (FACTS, []))

    def run(correct, incorrect, real, placebo):
        differences = np.stack([correct, incorrect], axis=1)[:, None].repeat(2, axis=1)
        patched = []

        def span_effects(model, chosen):
            patched.append(len(chosen))
            return real[: len(chosen)], placebo[: len(chosen)]

        monkeypatch.setattr(facts, "logit_differences", lambda model, chosen: differences[: len(chosen)])
        monkeypatch.setattr(facts, "span_effects", span_effects)
        return results(study), max(patched)

    return run


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def flipping(random):
    return random.normal(1, 0.3, 40), random.normal(-1, 0.3, 40)


def test_the_papers_pattern_is_reproduced_at_the_first_look(simulated, flipping, random):
    judged, patched = simulated(*flipping, effects(random, 2, 1, 1, 0.1), effects(random, 0, 0.05))
    assert having("reproduced", judged) == list(judged)
    assert patched == 20
    assert not any("keeps the meaning" in result.reason for result in judged.values())


@pytest.mark.parametrize(
    ("claim", "spoil"),
    [
        ("early_then_late", lambda real: real[..., ::-1]),
        ("early_then_late", lambda real: real * [1, 0]),
        ("attention_and_mlp", lambda real: real * np.array([2, 0])[:, None, None]),
        ("false_first_stronger", lambda real: real[:, ::-1]),
        ("varies_with_content", lambda real: real.mean(axis=0) + 0.01 * real),
    ],
)
def test_each_claim_fails_alone_when_its_pattern_is_missing(simulated, flipping, random, claim, spoil):
    judged, _ = simulated(*flipping, spoil(effects(random, 4, 2, 1, 0.1)), effects(random, 0, 0.05))
    assert having("not reproduced", judged) == [claim]
    assert len(having("reproduced", judged)) == 5


def test_a_pattern_that_the_placebo_shows_too_is_refuted_in_words(simulated, flipping, random):
    real = effects(random, 2, 0.4, 1, 0.1)
    judged, _ = simulated(*flipping, real, 1.2 * real)
    assert having("not reproduced", judged) == PATCHED
    assert all("A swap that keeps the meaning shows" in judged[name].reason for name in PATCHED)


def test_a_reversed_placebo_makes_no_effect_of_nothing(simulated, flipping, random):
    judged, _ = simulated(*flipping, effects(random, 0, 0.01), effects(random, -2, 0.01, -1))
    assert having("not reproduced", judged) == PATCHED


def test_nothing_is_patched_unless_the_instruction_moves_the_answer(simulated, random):
    correct = random.normal(1, 0.1, 40)
    judged, patched = simulated(correct, correct[::-1], effects(random, 2, 1, 1), effects(random))
    assert having("not reproduced", judged) == ["instruction_moves", "instruction_flips"]
    assert (having("not applicable", judged), patched) == (PATCHED, 0)


@pytest.mark.parametrize(("effect", "wrong_verdict"), [(0, "reproduced"), (SMALLEST, "not reproduced")])
def test_error_rates(simulated, random, effect, wrong_verdict):
    """The placebo has every pattern, so that only the contrast with it stands between the data and a verdict."""
    errors = Counter()
    for _ in range(RUNS):
        real, placebo = effects(random, 1 + effect, 0.5 + effect, 1 + effect, 0.5), effects(random, 1, 0.5, 1, 0.5)
        judged, _ = simulated(random.normal(2, 1, 40), skewed(random, 40, -effect, 1), real, placebo)
        errors.update(having(wrong_verdict, {name: judged[name] for name in ["instruction_flips", *PATCHED]}))
        judged, _ = simulated(skewed(random, 40, effect, 1), np.zeros(40), real * np.nan, placebo)
        errors.update(having(wrong_verdict, {"instruction_moves": judged["instruction_moves"]}))
    print({name: count / RUNS for name, count in errors.items()})
    # Few runs can't show a rate of 5%, only rule it out: hence 1.5 standard errors more.
    assert max(errors.values(), default=0) <= 0.05 * RUNS + 1.5 * np.sqrt(0.05 * RUNS)


def test_intervals_cover_at_twenty_facts(random):
    runs, covered = 20 * RUNS, Counter()
    for _ in range(runs):
        real, placebo = skewed(random, 20, 1, 1), skewed(random, 20, 0.2, 0.3)
        gap = mean_gap(real)
        intervals = {"mean": (mean(real), 1), "gap": (gap, 1), "beyond": (excess(gap, mean_gap(placebo)), 0.7)}
        covered.update(name for name, (got, truth) in intervals.items() if got.low <= truth <= got.high)
    print({name: count / runs for name, count in covered.items()})
    assert min(covered[name] for name in intervals) >= 0.92 * runs


@given(st.lists(st.integers(-50, 50), min_size=2, max_size=12))
def test_the_mean_gap_is_the_mean_over_all_pairs(values):
    expected = np.mean([abs(first - second) for first, second in combinations(values, 2)])
    assert mean_gap(np.array(values) / 10).value == pytest.approx(expected / 10)
