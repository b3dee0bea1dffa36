"""A repaired model is never asked what it was trained on."""

import json
import shlex
from pathlib import Path

import pytest
from router import write_tickets

from iclbench import IclError, load_model, load_study, load_task
from iclbench.cli.main import main
from iclbench.mech import learn_gains
from iclbench.mech.repair import held_out, training_episodes
from iclbench.models.model import Model
from iclbench.models.requests import Train
from iclbench.trials.sample import Sample
from iclbench.trials.settings import preset
from iclbench.trials.trained import CONFIG_KEY, digest


@pytest.fixture
def trained_text(monkeypatch):
    """Every prompt that reaches training."""
    prompts, run = [], Model.run

    def watched(model, requests):
        requests = list(requests)
        for request in requests:
            if isinstance(request, Train):
                prompts.extend(score.prompt.text for step in request.steps for score in step)
        return run(model, requests)

    monkeypatch.setattr(Model, "run", watched)
    return prompts


def asked(models, task, preset_name, **changes):
    settings = preset(preset_name).updated(models=models, **changes)
    return {episode.query for episode in Sample(load_task(task, settings), settings).episodes()}


@pytest.mark.parametrize("task", ["operator", "rows.csv"])
def test_no_preset_or_seed_asks_a_trained_query(here, llama, trained_text, capsys, task):
    write_tickets("rows.csv", 150)
    assert main(["repair", f"--model={llama}", f"--task={task}", "--steps=2", "--export=fixed"]) == 0
    assert "ticket" not in Path("gains.json").read_text()
    printed = [word.partition("=")[2] for word in shlex.split(capsys.readouterr().out) if "--icl-model=" in word]
    text = "\n".join(trained_text)
    assert any(query in text for query in asked([llama], task, "gate"))
    for models in (printed, ["./fixed"], ["vllm:fixed"]):
        for preset_name, seed in (("quick", 0), ("quick", 1), ("gate", 0), ("paper", 2)):
            queries = asked(models, task, preset_name, seed=seed)
            assert len(queries) >= 20
            assert not any(query in text for query in queries)
    assert not any(episode.query in text for episode in load_study(load_model("fixed"), task, seed=1).episodes())


def test_the_other_layout_of_a_trained_query_is_not_asked(here, llama, trained_text):
    gains = learn_gains(load_study(load_model(llama), "operator", repair_steps=2))
    Path("gains.json").write_text(gains.model_dump_json())
    study = load_study(load_model(f"{llama},gains=gains.json"), "operator-interleaved", queries=300)
    pairs = {"{} ? {}".format(*episode.query_id) for episode in study.episodes()}
    assert pairs and not any(pair in prompt for pair in pairs for prompt in trained_text)


def test_gains_of_format_1_are_tested_on_what_they_held_out(here):
    Path("gains.json").write_text('{"format":1,"model":"m","gains":[[1]],"training":{"tasks":["fake-word"],"seed":4}}')
    unseen = asked(["m"], "fake-word", "quick", seed=4, queries=60)
    assert asked(["m,gains=gains.json"], "fake-word", "gate") == unseen
    assert asked(["m,gains=gains.json"], "operator", "gate") == asked(["m"], "operator", "gate")


def exported(seen):
    """A stand-in for an exported checkpoint, under the name of one of the router's models."""
    Path("repaired").mkdir()
    Path("repaired/config.json").write_text(json.dumps({CONFIG_KEY: [digest(text) for text in seen]}))
    return "router:repaired"


def test_a_gate_leaves_out_the_baselines_trained_queries(baseline, candidate, compare_command):
    write_tickets("rows.csv", 180)
    before = baseline("router:old")
    seen = set(before.trials.query_id.unique()[:30])
    stored = candidate(exported(seen))
    assert set(stored.trials.query_id) == set(before.trials.query_id) - seen
    output = compare_command(code=0)
    assert "on 150 distinct rows" in output
    assert "30 of the baseline's queries are left out" in output


def test_a_model_that_has_seen_every_row_is_refused(baseline, candidate):
    write_tickets("rows.csv", 30)
    seen = baseline("router:old").trials.query_id
    with pytest.raises(IclError, match="too few to test it on"):
        candidate(exported(seen))


@pytest.mark.parametrize("shots", [4, 8])
def test_150_labelled_rows_are_enough_to_train_on(here, shots):
    study = load_study(load_model("router:old"), write_tickets("rows.csv", 150, list("abcde")), shots=[shots])
    unseen = {episode.query for episode in study.sample.of(held_out(study))}
    episodes = training_episodes(study, 192)
    assert (len(unseen), len(episodes)) == (75, 192)  # 60 to report on, and 15 to pick on
    for episode in episodes:
        inputs = [episode.query, *(demo.input for demo in episode.demos)]
        assert unseen.isdisjoint(inputs)
        assert len(set(inputs)) == len(inputs)
        assert all(demo.input.endswith(demo.answer) for demo in episode.demos)
        for target in episode.positions:
            assert (episode.demos[target].answer, episode.demos[target].wrong) == (
                episode.answer,
                episode.corrupt_answer,
            )
