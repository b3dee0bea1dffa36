import json
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
import tiny as tiny_models
from commands import ROOT
from planted import COPIER, Letters
from voter import rows, write_rows

from iclbench import IclError, load_model, load_study
from iclbench.benchmarks.test_repair import BENCHMARK as REPAIR
from iclbench.cli.main import main
from iclbench.mech import export_checkpoint, learn_gains
from iclbench.mech.repair import as_mask, held_out, perplexity_change, training_episodes


def test_gains_turn_the_copier_down_and_the_control_does_not(study):
    study = replace(
        study, settings=study.settings.updated(remedies=["gains"], repair_closeness=0, repair_steps=120, side_queries=0)
    )
    tried = REPAIR.collect(study).tried
    assert tried["learned gains"].answered.hits.mean() == 1
    assert tried[tried["learned gains"].control].answered.hits.mean() == tried["nothing"].answered.hits.mean() == 0.75
    assert learn_gains(study).gains[COPIER[0]][COPIER[1]] < 0.7


@pytest.mark.parametrize("task", ["operator", "fake-word"])
def test_held_out_queries_appear_nowhere_in_training(task):
    study = load_study(load_model("scripted:last"), task)
    unseen = {episode.query for episode in study.sample.of(held_out(study))}
    assert unseen >= {episode.query for episode in study.episodes()}
    for episode in training_episodes(study, 100):
        assert unseen.isdisjoint([episode.query, *(demo.input for demo in episode.demos)])


def test_closeness_holds_perplexity(llama):
    changes = []
    for closeness in (0, 100):
        study = load_study(load_model(llama), Letters(), repair_steps=10, repair_closeness=closeness)
        changes.append(perplexity_change(study.model, as_mask(study.model, learn_gains(study))))
    assert changes[1].high - changes[1].low < (changes[0].high - changes[0].low) / 2


def test_the_gains_file_and_the_export_give_the_repaired_scores(llama, here, capsys):
    task = f"--task={ROOT}/tests/planted.py:Letters"
    assert main(["repair", f"--model={llama}", task, "--steps=3", "--export=fixed"]) == 0
    pair = ("uA\nvA\n007", "A")
    expected = tiny_models.Plain("fixed").score(*pair)
    assert load_model(f"{llama},gains=gains.json").score([pair]) == pytest.approx([expected], abs=1e-4)
    assert load_model(llama).score([pair]) != pytest.approx([expected], abs=1e-3)
    assert main(["repair", f"--model={llama}", task]) == 2
    assert "gains.json exists already" in capsys.readouterr().err


@pytest.mark.parametrize("inside", ["", "sub"])
def test_the_source_is_never_written_over(study, planted, inside):
    with pytest.raises(IclError, match=r"never written over|inside the source"):
        export_checkpoint(study.model, None, Path(planted) / inside)


@pytest.mark.parametrize("source", ["--pool=pool.csv", "--prompt=prompt.json"])
def test_the_command_takes_a_users_files_and_passes_them_on(llama, here, capsys, source):
    header = ("body", "queue", "region")
    write_rows("test.csv", [(*row, "north") for row in rows(40, 100)], header)
    write_rows("pool.csv", [(*row, "south") for row in rows(40)], header)
    messages = []
    for text, label in rows(4):
        messages += [{"role": "user", "content": text}, {"role": "assistant", "content": label}]
    Path("prompt.json").write_text(json.dumps([*messages, {"role": "user", "content": "{{body}}"}]))
    options = [source, "--input=body", "--output=queue"]
    assert main(["repair", f"--model={llama}", "--task=test.csv", "--steps=1", *options]) == 0
    assert json.loads(Path("gains.json").read_text())["trained_on"]
    advice = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert {option.replace("--", "--icl-") for option in options} <= set(advice)
