from contextlib import nullcontext
from pathlib import Path

import pytest

from iclbench import IclError, Wording, load_model
from iclbench.cli.main import main
from iclbench.mech import audit
from iclbench.models.backend import Backend
from iclbench.models.model import Model
from iclbench.models.requests import Generation, Score
from iclbench.models.spec import Spec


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
