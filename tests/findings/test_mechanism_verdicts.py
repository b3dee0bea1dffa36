"""The mechanism's benchmarks on numbers whose answer is known beforehand."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from iclbench import load_model, load_study
from iclbench.benchmarks import test_heads as heads
from iclbench.benchmarks import test_patching as patching
from iclbench.findings.evaluate import Evaluation
from iclbench.mech import facts
from iclbench.mech.heads import HeadScores
from iclbench.models.model import Model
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


def test_paper_bs_numbers_are_the_sums_over_a_real_grid(smol):
    """TransformerLens's grid of SmolLM2-135M stands in for the engine. With the false sentence first it is doubled."""
    oracle = json.loads((Path(__file__).parents[1] / "oracles/patching.json").read_text())
    base, shift = oracle["corrupted"], oracle["clean"] - oracle["corrupted"]
    changes = {name: np.array(grid) - base for name, grid in oracle["logit_diff_by_layer_and_position"].items()}

    def from_the_oracle(requests):
        for request in requests:
            size = 1 if request.prompt.text == oracle["corrupted_prompt"] else 2
            grids = {name: base + size * change for name, change in changes.items()}
            yield {request: {"source": base + size * shift, "target": base, **grids}}

    model, paris = Model(smol.backend), facts.PAPER_FACTS[0]
    model.executor = from_the_oracle
    finding = patching.estimate(patching.Data({paris: True}, facts.patch_facts(model, [paris]), None, 30, []))

    def value(metric, **params):
        return pytest.approx(finding.estimate(metric, **params).value)

    before_the_word = oracle["corrupted_prompt"].partition(" incorrect")[0]
    word, last = len(smol.backend.encoder.tokenizer.encode(before_the_word)), -1
    writers = (changes["attention"] + changes["mlp"]) / shift
    assert value("shift") == 1.5 * shift
    assert value("ld", instruction="incorrect") == base
    assert value("lead", layers="early") == (writers[1:15, word] - writers[1:15, last]).sum()
    assert value("lead", layers="late") == (writers[15:, last] - writers[15:, word]).sum()
    assert value("carried", component="mlp") == changes["mlp"][1:, [word, last]].sum() / shift
    assert value("order_gap") == np.mean([np.abs(change[:, [word, last]]) for change in changes.values()])
