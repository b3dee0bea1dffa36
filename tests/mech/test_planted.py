"""The methods must find what was put there, and nothing else."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
from commands import ROOT, verdicts
from planted import COPIER, VOTER

import iclbench
from iclbench import IclError, against_clean, load_run
from iclbench.benchmarks.test_ablation import BENCHMARK as ABLATION
from iclbench.benchmarks.test_synergy import BENCHMARK as SYNERGY
from iclbench.findings.benchmark import installed_benchmarks
from iclbench.findings.evaluate import Evaluation
from iclbench.mech import Masks, ablate, head_scores, logit_lens, train_probes
from iclbench.mech.ablation import matched_by_layer
from iclbench.mech.consistency import jaccard, layer_null
from iclbench.mech.heads import KINDS, HeadScores
from iclbench.mech.patching import patch_heads
from iclbench.models.requests import Head


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fill", ["zero", "mean"])
def test_the_copier_ranks_first_and_masking_it_removes_adoption(study, kind, fill):
    study = replace(study, settings=study.settings.updated(mask_fill=fill))
    assert head_scores(study).top(kind, 2) == [Head(*COPIER), Head(*VOTER)]
    before, after = (against_clean(own.trials) for own in ablate(study, [None, Masks(study).top(kind)]))
    assert (before.prediction == before.corrupt_answer).tolist() == (before.position == 3).tolist()
    assert after.correct.all()


def test_patching_and_the_lens_find_it_too(study):
    heads, held_out = study.model.backend.shape().heads, study.sample.held_out()
    assert heads[patch_heads(study, held_out).mean(0).argmax()] == Head(*COPIER)
    lens = logit_lens(study).query("prompt == 'corrupted' and rule == 'corrupting'").groupby("layer").probability.mean()
    assert lens[0] < 0.1 < lens[1]


def test_probes_find_the_rule_and_shuffled_ones_do_not(study):
    tests = train_probes(replace(study, settings=study.settings.updated(probe_prompts=200))).tests
    accuracy = tests.groupby("probe").correct.mean()
    assert accuracy["residual"] > 0.9
    assert accuracy["token counts"] > 0.9
    assert accuracy["shuffled labels"] < 0.7


def test_heads_that_do_not_matter_are_never_reproduced(study, monkeypatch):
    idle = [head for head in study.model.backend.shape().heads if (head.layer, head.index) not in (VOTER, COPIER)]
    study = replace(study, settings=study.settings.updated(held_out_queries=20))
    for head in Random(0).sample(idle, 5):
        monkeypatch.setattr(
            HeadScores, "top", lambda self, kind, count, position=None, head=head: [head, Head(*COPIER)][:count]
        )
        for benchmark in (ABLATION, SYNERGY):
            evaluation = Evaluation(benchmark, study)
            for claim in benchmark.claims:
                assert evaluation.judge(claim).verdict in ("not reproduced", "inconclusive")


def test_every_finding_runs_and_reports_the_planted_head(planted, here):
    sizes = {"held_out_queries": 30, "head_counts": [1, 2], "verdict_heads": 1, "repair_queries": 20, "repair_steps": 3}
    everything = [benchmark.name for benchmark in installed_benchmarks()]
    task = f"{ROOT}/tests/planted.py:Letters"
    iclbench.run(planted, task, out="out", findings=everything, facts=1, max_tokens=2, figures=False, **sizes)
    found = verdicts(load_run("out"))
    assert found["ablation.vulnerability_mask"] == found["ablation.evens_positions"] == "reproduced"
    for claim in ("ablation.headline_mask", "ablation.susceptibility_mask"):
        assert found[claim] == "reproduced"
    assert found["layer_separation.decided_late"] == "reproduced"
    assert found["layer_separation.encoded_before_decided"] == "not applicable"  # token counts give the rule away
    assert {"entropy.rises", "repair.gains_resist"} <= set(found)
    assert "L1H2" in (here / "out/report.md").read_text()
    assert set(load_run("out").tables["heads-per-query"]) >= {"query", "head", *KINDS}


def test_ablation_and_synergy_share_their_passes(study):
    study = replace(study, settings=study.settings.updated(held_out_queries=20))
    ABLATION.collect(study)
    computed = study.model.counts["computed"]
    SYNERGY.collect(study)
    assert study.model.counts["computed"] == computed


def test_the_rule_name_readout_reads_another_prompt(study):
    named = replace(study, settings=study.settings.updated(readout="rule-name"))
    np.testing.assert_allclose(head_scores(named).allocation, head_scores(study).allocation, atol=1e-5)
    assert not np.allclose(head_scores(named).susceptibility, head_scores(study).susceptibility, atol=1e-2)


def test_too_many_heads(study):
    with pytest.raises(IclError, match="25 heads were asked for, and this model has 24"):
        head_scores(study).top("vulnerability", 25)


def test_random_masks_and_the_null_are_matched_by_layer(study):
    heads, chosen, random = study.model.backend.shape().heads, [Head(0, 1), Head(2, 0), Head(2, 3)], Random(0)
    drawn = matched_by_layer(chosen, heads, (), random)
    assert [head.layer for head in drawn] == [0, 2, 2]
    assert set(drawn).isdisjoint(chosen)
    layers, first = np.repeat([0, 1], 50), np.arange(20)
    shuffled = np.mean([jaccard(first, random.sample(range(50), 20)) for _ in range(2000)])
    assert layer_null(first, first, layers) == pytest.approx(shuffled, abs=0.01)
