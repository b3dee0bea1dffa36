from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest
import tiny as tiny_models
from commands import ROOT
from planted import COPIER, Letters

from iclbench import IclError, Wording, load_model, load_study
from iclbench.cli.main import main
from iclbench.mech import audit, export_checkpoint, learn_gains
from iclbench.mech.remedies import Remedies
from iclbench.mech.repair import as_mask, held_out, perplexity_change, training_episodes
from iclbench.models.backend import Backend
from iclbench.models.model import Model
from iclbench.models.requests import Generation, Score
from iclbench.models.spec import Spec


def test_gains_turn_the_copier_down_and_the_control_does_not(study):
    study = replace(study, settings=study.settings.updated(remedies=["gains"], repair_closeness=0, repair_steps=120))
    remedies = {remedy.name: remedy for remedy in Remedies(study).all()}
    assert remedies["learned gains"].outcome.hits.mean() == 1
    assert remedies["learned gains"].control.hits.mean() == remedies["nothing"].outcome.hits.mean() == 0.75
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


class Reader(Backend):
    """Knows that an input's last word is its answer."""

    def compute(self, batch):
        return [self.reply(request, request.prompt.text.split("\n")[-2].split()[-1]) for request in batch]

    def reply(self, request, answer):
        if isinstance(request, Score):
            return [-0.1 if text.strip() == answer else -9.0 for text in request.continuations]
        return Generation(f" {answer}", False)


@pytest.fixture
def reader():
    return Model(Reader(Spec("reader", "")))


@pytest.mark.parametrize("size", [9, 100])
def test_audit_finds_a_wrong_label_and_marks_a_lone_one(reader, size):
    examples = [(f"{n} is {'abc'[n % 3]}", "abc"[n % 3]) for n in range(size)]
    assert set(audit(reader, examples).status) == {"ok"}
    examples[4] = ("4 is b", "c")
    table = audit(reader, [*examples, ("9 is d", "d")])
    assert table.loc[4].tolist()[2:] == ["b", pytest.approx(8.9), "suspect"]
    assert table.status.tolist() == ["suspect", *["ok"] * (size - 1), "can't be checked"]


def test_audit_of_open_answers_with_a_calibrated_threshold(reader):
    trusted = [(f"say w{n}", f"w{n}") for n in range(20)]
    table = audit(reader, [("say x", "x"), ("say y", "q"), ("say z", "z"), ("say v", "v")], trusted=trusted)
    assert table.attrs["threshold"] == 0
    assert table[table.status == "suspect"].expected.tolist() == ["y"]


def test_audit_on_the_command_line(llama, here, capsys):
    Path("shots.csv").write_text("text,label\n=1+1,a\nb,a\n\nc,B\nd,b\ne,lone\n")
    assert main(["audit", "shots.csv", f"--model={llama}", "--threshold=-99", "--format=csv"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert lines[-1].startswith("7,e,lone,") and lines[-1].endswith("can't be checked")
    assert any(line.startswith("2,'=1+1,a,") for line in lines)
    with pytest.raises(IclError, match="takes 3 to 2,000 examples"):
        audit(load_model(llama), [("a", "b")], wording=Wording())


def test_audit_says_when_the_model_is_a_poor_judge(reader, here, capsys, monkeypatch):
    monkeypatch.setattr("iclbench.cli.audit.working_with", lambda *_: nullcontext(reader))
    for labels, warned in (("aabb", False), ("bbaa", True)):
        rows = "".join(f"{n} is {word},{label}\n" for n, (word, label) in enumerate(zip("aabb", labels, strict=True)))
        Path("shots.csv").write_text("text,label\n" + rows)
        main(["audit", "shots.csv"])
        assert ("poor judge" in capsys.readouterr().err) == warned
