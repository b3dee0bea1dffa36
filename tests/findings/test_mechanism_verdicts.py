"""Paper A's claims about the mechanism, on numbers in which the effect, or only its placebo, is planted."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from iclbench import load_model, load_study
from iclbench.benchmarks import test_entropy as entropy
from iclbench.benchmarks import test_heads as heads
from iclbench.benchmarks import test_heads_consistency as consistency
from iclbench.benchmarks import test_layer_separation as layers
from iclbench.benchmarks import test_patching_heads as overlap
from iclbench.benchmarks import test_synergy as synergy
from iclbench.findings.evaluate import Evaluation
from iclbench.mech.ablation import Race
from iclbench.mech.heads import KINDS, HeadScores
from iclbench.mech.probes import Probes
from iclbench.models.requests import Head, HeadMask

LAYERS, WIDTH, QUERIES = 20, 8, 30
EARLY, LATE = range(8), range(14, 20)
NAMES = [str(query) for query in range(QUERIES)]
RULES = ["plus", "minus", "multiplication"] * (QUERIES // 3)
WON, LOST = Race(19, None), Race(2, HeadMask.of(["L0H0"]))


def judged(benchmark, data):
    benchmark = replace(benchmark, collect=lambda _: data, needs_competence=False)
    evaluation = Evaluation(benchmark, load_study(load_model("scripted:last"), "operator"))
    return {claim.name: evaluation.judge(claim) for claim in benchmark.claims}


def verdicts(benchmark, data):
    return [result.verdict for result in judged(benchmark, data).values()]


def planted_heads(vulnerable_layers, susceptible_layers, stable=KINDS, noise=0.05, queries=QUERIES):
    """Each kind has 20 strong heads. They are the same under every rule only if the kind is `stable`."""
    random, layer_of = np.random.default_rng(0), np.repeat(np.arange(LAYERS), WIDTH)

    def scores(kind, in_layers, noise):
        strong = [random.choice(np.flatnonzero(np.isin(layer_of, in_layers)), 20, replace=False) for _ in range(3)]
        values = random.normal(0, noise, (queries, 4, len(layer_of)))
        for query in range(queries):
            values[query][:, strong[0 if kind in stable else query % 3]] += 1
        return values

    return HeadScores(
        heads=[Head(layer, index) for layer in range(LAYERS) for index in range(WIDTH)],
        queries=NAMES[:queries],
        rules=RULES[:queries],
        allocation=random.random((queries, 4, len(layer_of))),
        sensitivity=random.random((queries, 4, len(layer_of))),
        vulnerability=scores("vulnerability", vulnerable_layers, 0.05),
        susceptibility=scores("susceptibility", susceptible_layers, noise),
        means=np.zeros((len(layer_of), 2)),
        clusters=NAMES[:queries],
    )


def heads_data(real, word, swap):
    return heads.Data(real, {heads.WORD: word, heads.SWAP: swap}, LAYERS, "answer")


def test_the_depths_of_heads_count_only_beyond_both_placebos():
    apart, level = planted_heads(EARLY, LATE), planted_heads(EARLY, EARLY)
    assert verdicts(heads.BENCHMARK, heads_data(apart, level, level)) == ["reproduced"] * 2
    assert verdicts(heads.BENCHMARK, heads_data(planted_heads(LATE, EARLY), level, level)) == ["not reproduced"] * 2
    shallow = planted_heads(range(3), range(6, 10))
    assert verdicts(heads.BENCHMARK, heads_data(shallow, level, level)) == ["reproduced", "not reproduced"]
    for placebos, words in (
        ((apart, level), "unrelated word gives a gap too"),
        ((level, apart), "one gives a gap too"),
    ):
        result = judged(heads.BENCHMARK, heads_data(apart, *placebos))["vulnerability_earlier"]
        assert result.verdict == "not reproduced"
        assert words in result.reason
        assert result.high < 0.05  # the part that decided


def test_fewer_than_twenty_clusters_decide_nothing_about_the_mechanism():
    apart, level = planted_heads(EARLY, LATE, queries=19), planted_heads(EARLY, EARLY, queries=19)
    result = judged(heads.BENCHMARK, heads_data(apart, level, level))["vulnerability_earlier"]
    assert result.verdict == "inconclusive"
    assert "only 19 independent samples" in result.reason


@pytest.mark.parametrize(
    ("benchmark_", "across"), [(consistency.BENCHMARK, "rules"), (consistency.BENCHMARK_ACROSS_TASKS, "tasks")]
)
def test_noise_is_not_taken_for_inconsistency(benchmark_, across):
    def result(stable, noise=0.05):
        scores = planted_heads(EARLY, LATE, stable, noise)
        by_kind = {kind: scores.per_query(kind) for kind in KINDS}
        [only] = judged(benchmark_, consistency.Data(across, by_kind, np.array(RULES), NAMES, scores)).values()
        return only

    assert result(stable=["vulnerability"]).verdict == "reproduced"
    assert result(stable=["susceptibility"]).verdict == "not reproduced"
    assert result(KINDS, noise=0.6).verdict == "not reproduced"
    assert "susceptibility is noisier" in result(KINDS, noise=0.6).reason


def test_patching_overlaps_with_vulnerability_only_beyond_the_luck_of_one_head():
    scores = planted_heads(EARLY, LATE)
    nothing = np.zeros((QUERIES, len(scores.heads)))
    vulnerable = overlap.Data(scores, nothing, NAMES).vulnerable

    def verdict(recovering):
        recovered = nothing + np.isin(range(len(scores.heads)), recovering)
        return verdicts(overlap.BENCHMARK, overlap.Data(scores, recovered, NAMES))[0]

    assert verdict(vulnerable[:5]) == "reproduced"
    assert verdict(vulnerable[:1]) == "inconclusive"
    assert verdict(np.flatnonzero(scores.layers == scores.layers[vulnerable[0]])) == "not reproduced"


def layers_data(probe_layer, lens_layer, tokens_tell):
    """Probes and the lens each rise in one step."""
    random = np.random.default_rng(0)

    def grid(**levels):
        levels = {"query": NAMES, "layer": range(LAYERS), **levels}
        table = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
        return table.assign(cluster=table["query"], noise=random.normal(0, 0.01, len(table)))

    both = grid(prompt=["clean", "corrupted"], rule=["right", "corrupting"])
    height = np.where(both.rule == "right", 0.6, np.where(both.prompt == "corrupted", 0.3, 0))
    lens = both.assign(probability=height * (both.layer >= lens_layer) + both.noise)
    by_tokens = height * tokens_tell
    confidence = both.assign(probability=height * (both.layer >= probe_layer) + both.noise, by_tokens=by_tokens)
    tests = grid(probe=["residual", *layers.CONTROLS])
    knows = (tests.probe == "residual") & (tests.layer >= probe_layer) | (tests.probe == "token counts") & tokens_tell
    tests = tests.assign(correct=0.5 + knows / 2, belief=0.5 + 0.4 * knows + tests.noise)
    return layers.Data(lens, "answer", Probes(tests, confidence))


def test_probes_count_only_beyond_a_bag_of_tokens():
    benchmark = replace(layers.BENCHMARK, show=None)
    assert verdicts(benchmark, layers_data(4, 16, False)) == ["reproduced"] * 3
    assert verdicts(benchmark, layers_data(8, 4, False)) == ["reproduced", "not reproduced", "not reproduced"]
    fooled = judged(benchmark, layers_data(4, 16, True))
    assert [result.verdict for result in fooled.values()] == ["not reproduced", "reproduced", "not applicable"]
    assert "only counts tokens rises too" in fooled["wrong_rule_encoded"].reason


def test_a_lens_that_peaks_and_falls_back_rises_where_it_rises():
    data = layers_data(4, 14, False)
    data.lens.loc[data.lens.layer.between(14, 18), "probability"] *= 3
    finding = layers.estimate(data)
    assert finding.estimate("lens_depth").value == pytest.approx(15 / LAYERS, abs=0.01)
    assert finding.estimate("separation").value == pytest.approx(10 / LAYERS, abs=0.02)


def test_synergy_needs_a_fall_that_random_masks_do_not_give():
    unmasked = np.random.default_rng(0).normal(1, 0.2, (QUERIES, 2))
    watched, halved = [Head(9, 0), Head(9, 1)], unmasked / 2
    assert verdicts(synergy.BENCHMARK, synergy.Data(watched, unmasked, halved, WON)) == ["reproduced"]
    assert verdicts(synergy.BENCHMARK, synergy.Data(watched, unmasked, unmasked)) == ["not reproduced"]
    [matched] = judged(synergy.BENCHMARK, synergy.Data(watched, unmasked, halved, LOST, halved)).values()
    assert matched.verdict == "not reproduced"
    assert "Random mask number 3" in matched.reason
    assert verdicts(synergy.BENCHMARK, synergy.Data(watched, unmasked, halved, LOST, unmasked)) == ["inconclusive"]


def test_entropy_is_judged_on_whole_replies_only():
    random = np.random.default_rng(0)

    def replies(level, cut_off=0):
        status = np.where(np.arange(QUERIES) < cut_off, "cut_off", "answered")
        values = np.where(status == "cut_off", 9, level + random.normal(0, 0.001, QUERIES))
        return pd.DataFrame({"cluster": NAMES, "status": status, "entropy": values})

    def data(clean, corrupted, masked):
        tables = {"clean": clean, "corrupted": corrupted, **dict.fromkeys(KINDS, masked)}
        return entropy.Data(tables, dict.fromkeys(KINDS, WON), {}, 32)

    assert verdicts(entropy.BENCHMARK, data(replies(0.1), replies(0.12), replies(0.11))) == ["reproduced"] * 2
    assert verdicts(entropy.BENCHMARK, data(replies(0.1), replies(0.1, 8), replies(0.11))) == ["not reproduced"] * 2
    cut = judged(entropy.BENCHMARK, data(replies(0.1, 30), replies(0.1, 30), replies(0.1, 30)))["rises"]
    assert (cut.verdict, "--icl-max-tokens=128" in cut.reason) == ("not run", True)
