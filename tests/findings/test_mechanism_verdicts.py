"""The mechanism's benchmarks on numbers whose answer is known beforehand."""

from dataclasses import replace

import numpy as np
import pytest

from iclbench import load_model, load_study
from iclbench.benchmarks import test_heads as heads
from iclbench.findings.evaluate import Evaluation
from iclbench.mech.heads import HeadScores
from iclbench.models.requests import Head

LAYERS, WIDTH, QUERIES = 20, 8, 30


def planted_heads(vulnerable_layers, susceptible_layers, stable, correlated):
    """Each kind has 20 strong heads. They are the same under every rule only if the kind is `stable`."""
    random, layers = np.random.default_rng(0), np.repeat(np.arange(LAYERS), WIDTH)
    rules = ["plus", "minus", "multiplication"] * (QUERIES // 3)

    def scores(kind, in_layers):
        def strong():
            return random.choice(np.flatnonzero(np.isin(layers, in_layers)), 20, replace=False)

        same = strong()
        by_rule = {rule: same if kind == stable else strong() for rule in dict.fromkeys(rules)}
        values = random.normal(0, 0.05, (QUERIES, 4, len(layers)))
        for query, rule in enumerate(rules):
            values[query][:, by_rule[rule]] += 1
        return values

    allocation = random.random(len(layers)) + random.normal(0, 0.05, (QUERIES, 4, len(layers)))
    sensitivity = allocation if correlated else np.flip(allocation, 2)
    planted = HeadScores(
        [Head(layer, index) for layer in range(LAYERS) for index in range(WIDTH)],
        [str(query) for query in range(QUERIES)],
        rules,
        allocation,
        sensitivity,
        scores("vulnerability", vulnerable_layers),
        scores("susceptibility", susceptible_layers),
        np.zeros((len(layers), 2)),
    )
    return heads.Data(planted, {}, LAYERS, "answer")


def verdicts_on(benchmark, data, study):
    evaluation = Evaluation(replace(benchmark, collect=lambda _: data, needs_competence=False), study)
    return {claim.name: evaluation.judge(claim).verdict for claim in benchmark.claims}


@pytest.fixture
def study():
    return load_study(load_model("scripted:last"), "operator")


def test_the_claims_about_heads_follow_the_planted_scores(study, monkeypatch):
    monkeypatch.setattr("iclbench.stats.intervals.RESAMPLES", 50)
    early, late = range(8), range(12, 20)
    as_in_the_paper = verdicts_on(heads.BENCHMARK, planted_heads(early, late, "vulnerability", False), study)
    the_reverse = verdicts_on(heads.BENCHMARK, planted_heads(late, early, "susceptibility", True), study)
    for claim in ("vulnerability_earlier", "consistent_across_rules", "weak_correlation"):
        assert (as_in_the_paper[claim], the_reverse[claim]) == ("reproduced", "not reproduced")
    assert as_in_the_paper["consistent_across_tasks"] == "not applicable"
