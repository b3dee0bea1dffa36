from contextlib import nullcontext
from pathlib import Path

import pytest

from iclbench import IclError, Wording, load_model
from iclbench.cli.main import main
from iclbench.mech import audit
from iclbench.models.backend import Backend
from iclbench.models.cache import Cache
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
    assert lines[-1].startswith("5,7,e,lone,") and lines[-1].endswith("can't be checked")
    assert any(line.startswith("1,2,'=1+1,a,") for line in lines)
    with pytest.raises(IclError, match="takes 3 to 2,000 examples"):
        audit(load_model(llama), [("a", "b")], wording=Wording())


def test_audit_says_when_the_model_is_a_poor_judge(reader, here, capsys, monkeypatch):
    monkeypatch.setattr("iclbench.cli.audit.working_with", lambda *_: nullcontext(reader))
    for labels, warned in (("aabb", False), ("bbaa", True)):
        rows = "".join(f"{n} is {word},{label}\n" for n, (word, label) in enumerate(zip("aabb", labels, strict=True)))
        Path("shots.csv").write_text("text,label\n" + rows)
        main(["audit", "shots.csv"])
        assert ("poor judge" in capsys.readouterr().err) == warned


class Translator(Backend):
    """Pays a little for each byte of the right answer, more if it is long, and most for any other."""

    def __init__(self, pairs):
        super().__init__(Spec("translator", ""))
        self.right = dict(pairs)

    def compute(self, batch):
        return [self.reply(request, request.prompt.text.split("\n")[-2].removeprefix("Input: ")) for request in batch]

    def reply(self, request, asked):
        if not isinstance(request, Score):
            return Generation(" something else", False)
        answer = request.continuations[0].strip()
        rate = 1.5
        if answer == self.right.get(asked):
            rate = 1.0 if len(answer) > 50 else 0.1
        return [-rate * len(answer.encode())]


def test_length_alone_makes_no_suspect():
    pairs = [("yes", "ja"), ("thanks", "danke"), ("good night", "gute Nacht"), ("see you soon", "bis bald")]
    pairs.append(("a long one", "der alte Zug fährt jeden Morgen langsam über die Brücke in die kleine Stadt"))
    model = Model(Translator(pairs))
    assert set(audit(model, pairs).status) == {"ok"}
    for row, wrong in ((2, "viel Glück"), (4, "meine Schwester kauft am Abend frisches Brot und Käse auf dem Markt")):
        table = audit(model, [*pairs[:row], (pairs[row][0], wrong), *pairs[row + 1 :]])
        assert table.index[table.status == "suspect"].tolist() == [row]


def test_text_that_all_answers_share_hides_no_error():
    class Filler(Translator):
        def reply(self, request, asked):
            if not isinstance(request, Score):
                return Generation("?", False)
            return [-1.0 if request.continuations[0].strip() == self.right[asked] else -9.0]

    sentence = "After careful thought, the city that you are looking for is {}"
    pairs = [(city.lower(), sentence.format(city)) for city in ("Oslo", "Rome", "Bern", "Riga")]
    table = audit(Model(Filler(pairs)), [("oslo", sentence.format("Lima")), *pairs[1:]])
    assert table.status.tolist() == ["suspect", "ok", "ok", "ok"]


def test_the_options_that_a_refusal_suggests_work(reader, here, capsys, monkeypatch):
    monkeypatch.setattr("iclbench.cli.audit.working_with", lambda *_: nullcontext(reader))
    rows = "".join(f"{n} is {word},0.{n},{word}\n" for n, word in enumerate("aabb"))
    Path("shots.csv").write_text("text,weight,mood\n" + rows)
    assert main(["audit", "shots.csv"]) == 2
    assert "--icl-input=" in capsys.readouterr().err
    assert main(["audit", "shots.csv", "--icl-input=text", "--icl-output=mood"]) == 0


def test_an_audit_advises_only_options_that_it_has(here, capsys, monkeypatch):
    class Mute(Reader):
        def compute(self, batch):
            raise IclError("It can't score answers. Use --icl-mode generate.")

    Path("shots.csv").write_text("text,label\nv,a\nw,a\nx,b\ny,b\n")
    Path("prompt.json").write_text('[{"role": "user", "content": "x"}, {"role": "assistant", "content": "y"}]')
    Path("file").write_text("")
    for name, cache in (("shots.csv", None), ("shots.csv", Cache(Path("file"))), ("prompt.json", None)):
        model = Model(Mute(Spec("mute", "")), cache, run_id="1")
        monkeypatch.setattr("iclbench.cli.audit.working_with", lambda *_, model=model: nullcontext(model))
        assert main(["audit", name]) == 2
        assert "--icl-" not in capsys.readouterr().err
