"""Sampling until decided, as a user sees it."""

import pytest
from commands import run

import iclbench
from iclbench import IclError, load_model, load_run, load_study
from iclbench.trials.look import Look
from iclbench.trials.sample import cluster_of


def degradation(model, **settings):
    options = {"findings": ["degradation"], "figures": False, "shots": [4], **settings}
    finished = iclbench.run(f"scripted:{model}", "operator", **options)
    return finished.trials.query("condition == 'clean'"), finished.claims.set_index("claim").loc["lowers_accuracy"]


def test_a_clear_effect_stops_at_the_first_look_with_a_wider_interval(here):
    asked, early = degradation("last", preset="full")
    same, given = degradation("last", queries=len(asked))
    assert (len(asked), early.verdict, given.verdict) == (75, "reproduced", "reproduced")
    assert set(asked.id) == set(same.id)
    assert early.low < given.low < given.value == early.value
    assert (early.level, given.level) == (pytest.approx(0.9998, abs=1e-4), 0.95)


def test_a_size_that_the_user_gives_is_run_in_full(here):
    assert len(degradation("last", queries=240)[0]) == 240
    assert len(degradation("last", queries=240, caps="queries")[0]) == 60


def test_the_option_in_the_reason_raises_the_cap(here):
    asked, open_claim = degradation("majority")
    assert (len(asked), open_claim.verdict) == (120, "inconclusive")
    assert "--icl-cap-factor=4" in open_claim.reason
    run("--icl-model=scripted:majority", "--icl-task=operator", "-k", "lowers", "--icl-cap-factor=4", "--icl-out=more")
    assert load_run("more").claims.verdict.tolist() == ["not reproduced"]
    assert "--icl-cap-factor=4" in load_run("more").results.provenance["command"]


def test_a_sample_grows_by_new_queries_and_then_by_rollouts():
    study = load_study(load_model("scripted:last"), "operator", "full")
    episodes = study.episodes()
    assert [episode.rollout for episode in episodes] == [0] * 300 + [1] * 300 + [2] * 300 + [3] * 300
    for ask in ("episodes", "for_internals", "held_out"):
        early = getattr(study.at_first_look().sample, ask)()
        assert early == getattr(study.sample, ask)()[:20]
    assert len({cluster_of(episode) for episode in study.at_first_look().sample.held_out()}) == 20
    assert len({cluster_of(episode) for episode in study.at_first_look().episodes(8)}) == 20


def test_a_sample_stops_growing_when_its_claims_are_decided():
    look = Look(share=1 / 2, decided={"first": 1 / 8, "second": 1 / 4})
    assert [look.size(800, *claims) for claims in (["first"], ["first", "second"], ["first", "open"])] == [
        100,
        200,
        400,
    ]


def test_what_the_settings_leave_out_is_not_run_and_names_its_option(here):
    output = run("--icl-model=scripted:last", "--icl-task=operator", "--icl-shots=4", "-k", "degradation", "-rs")
    assert "Not run. Add --icl-shots=4,8." in output


def test_figure_2_has_the_warnings_gain_by_position_and_shots(here):
    finished = iclbench.run("scripted:last", "operator", findings=["degradation"], queries=6, figures=False)
    cells = finished.tables["degradation-warning"]
    assert cells.groupby("shots").position.nunique().to_dict() == {4: 4, 8: 8}


def test_only_sizes_can_be_caps():
    with pytest.raises(IclError, match="Choose from: queries"):
        load_study(load_model("scripted:last"), "operator", caps="seed")
