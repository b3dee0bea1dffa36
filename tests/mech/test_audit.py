import json
import re
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from judges import Translator, asked, flipped, judge, labelled
from stub_server import answering, stub_server

from iclbench import IclError, load_model
from iclbench.cli.main import main, parser
from iclbench.mech import audit
from iclbench.models.cache import Cache
from iclbench.models.model import Model
from iclbench.models.requests import Generation, Score

UNDECIDED = {"can't tell"}


def suspects(table):
    return table[table.status == "suspect"].expected.to_dict()


@pytest.fixture
def using(here, monkeypatch):
    def use(model):
        monkeypatch.setattr("iclbench.cli.audit.working_with", lambda *_, **__: nullcontext(model))

    return use


def write_csv(name, pairs):
    Path(name).write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in pairs))


@pytest.mark.parametrize("scores", [True, False])
@pytest.mark.parametrize("size", [5, 60])
def test_wrong_labels_are_found_and_a_lone_one_is_marked(size, scores):
    examples = [*labelled(size, "ab" if size == 5 else "abc"), ("7", "d")]
    model = judge(examples, scores=scores)
    assert audit(model, examples).status.tolist() == [*["ok"] * size, "can't be checked"]
    changes = {4: "b"} if size == 5 else {4: "c", 50: "a", 51: "b"}
    assert suspects(audit(model, flipped(examples, changes))) == {place: examples[place][1] for place in changes}


def test_a_leaning_to_one_label_neither_hides_an_error_nor_makes_one():
    examples = labelled(12, "aaaab" + "aab")
    model = judge(examples, leanings={"a": 12})  # it prefers `a` for every text
    assert set(audit(model, examples).status) == {"ok"}
    assert suspects(audit(model, flipped(examples, {4: "a"}))) == {4: "b"}
    assert suspects(audit(model, flipped(examples, {0: "b"}))) == {0: "a"}


@pytest.mark.parametrize("scores", [True, False])
def test_a_model_that_always_gives_one_label_cannot_tell(scores):
    examples = labelled(12, "aaaaab")
    assert set(audit(judge(examples, lead=0, noise=0, leanings={"a": 3}, scores=scores), examples).status) == UNDECIDED


@pytest.mark.parametrize(("lead", "scores"), [(0, True), (2, True), (0, False)])
def test_few_clean_sets_are_flagged_whatever_the_models_skill(lead, scores):
    sets = [labelled(12, "ab", seed) for seed in range(20)]
    tables = [audit(judge(examples, lead, noise=1, scores=scores), examples) for examples in sets]
    assert sum(bool(suspects(table)) for table in tables) <= 3
    if lead == 0:
        assert np.mean([table.status == "ok" for table in tables]) < 0.05


def test_shared_words_expose_an_error_but_clear_nothing_without_the_model():
    topics = {"fruit": "ripe apples", "tools": "steel hammer", "birds": "small wren"}
    examples = [(f"{topics[label]} {text}", label) for text, label in labelled(12, list(topics))]
    table = audit(judge(examples, lead=0, noise=0), flipped(examples, {0: "tools"}))
    assert suspects(table) == {0: "fruit"}
    assert "ok" not in set(table.status)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from("abcd"), min_size=3, max_size=30), st.floats(-30, 30))
def test_a_constant_leaning_changes_nothing(labels, leaning):
    examples = labelled(len(labels), labels)
    models = [judge(examples, 2, 1, {"a": value}) for value in (0, leaning)]
    plain, leant = (audit(model, examples, labelled=True).sort_index() for model in models)
    np.testing.assert_allclose(plain.suspicion, leant.suspicion, atol=1e-3)
    assert not np.isinf(plain.suspicion).any()


def test_no_example_is_shown_before_itself():
    examples = labelled(30)
    model = judge(examples, lead=0)
    audit(model, examples, trusted=examples[:5])
    requests = [request for request in model.backend.requests if request.prompt.text.endswith("Label:")]
    assert requests and all(request.prompt.text.count(asked(request)) == 1 for request in requests)


def test_trusted_rows_let_lone_labels_be_checked_and_bring_classes_of_their_own():
    rows = labelled(40, "abcd")
    examples, trusted = flipped([rows[0], rows[1], rows[3]], {2: "c"}), rows[4:]
    assert set(audit(judge(rows), examples, labelled=True).status) == {"can't be checked"}
    table = audit(judge(rows), examples, trusted=trusted)
    assert suspects(table) == {2: "d"}
    assert table.status.tolist() == ["suspect", "ok", "ok"]


def test_a_trusted_row_with_the_same_input_overrules_even_a_model_that_cannot_judge():
    examples = labelled(6)
    assert suspects(audit(judge(examples, lead=0, noise=0), flipped(examples, {1: "a"}), trusted=examples)) == {1: "b"}


def test_among_many_classes_the_true_one_is_offered():
    examples = [(f"kind{label} {text}", label) for text, label in labelled(90, [f"c{n}" for n in range(30)])]
    assert suspects(audit(judge(examples), flipped(examples, {0: "c7"}))) == {0: "c0"}


TRANSLATIONS = [("yes", "ja"), ("thanks", "danke"), ("good night", "gute Nacht"), ("see you soon", "bis bald")]
TRANSLATIONS.append(("a long one", "der alte Zug fährt jeden Morgen langsam über die Brücke in die kleine Stadt"))


def test_length_alone_makes_no_suspect():
    model = Model(Translator(TRANSLATIONS))
    assert audit(model, TRANSLATIONS).status.sort_index().tolist() == [*["ok"] * 4, "can't tell"]
    for place, wrong in ((2, "viel Glück"), (4, "meine Schwester kauft am Abend frisches Brot und Käse")):
        assert list(suspects(audit(model, flipped(TRANSLATIONS, {place: wrong})))) == [place]


def test_a_slip_is_found_inside_text_that_all_answers_share():
    class Filler(Translator):
        def reply(self, request):
            if not isinstance(request, Score):
                return Generation("?", False)
            if request.prompt.text.count("Input:") == 1:
                return [-60.0]
            return [-9.0 if "Lima" in request.continuations[0] else -1.0]

    sentence = "After careful thought, the city that you are looking for is {}"
    pairs = [(city.lower(), sentence.format(city)) for city in ("Oslo", "Rome", "Bern", "Riga")]
    assert list(suspects(audit(Model(Filler(pairs)), flipped(pairs, {0: sentence.format("Lima")})))) == [0]


def test_open_answers_on_a_model_that_only_replies():
    pairs = [(f"say w{number}", f"w{number}") for number in range(9)]
    table = audit(Model(Translator(pairs)), flipped(pairs, {3: "other"}), mode="generate")
    assert suspects(table) == {3: "w3"}


def test_a_model_with_random_weights_cannot_tell(llama):
    model = load_model(llama)
    for examples in (labelled(8, ["yes", "no"]), TRANSLATIONS[:4]):
        assert set(audit(model, examples).status) == UNDECIDED
    with pytest.raises(IclError, match="takes 3 to 2,000 examples"):
        audit(model, [("a", "b")])


def test_the_command_line(using, capsys):
    examples = [("=1+1", "a"), *labelled(8, "ba"), ("e", "lone")]
    using(judge(examples))
    write_csv("shots.csv", flipped(examples, {0: "b", 1: "B."}))
    assert main(["audit", "shots.csv", "--format=csv"]) == 1
    header, first, *_, last = capsys.readouterr().out.splitlines()
    assert header == "example,row,input,answer,expected,suspicion,status"
    assert re.fullmatch(r"1,2,'=1\+1,b,a,[\d.]+,suspect", first)
    assert last == "10,11,e,lone,lone,,can't be checked"
    assert main(["audit", "shots.csv", "--threshold=99"]) == 0
    write_csv("more.csv", [("e", "a"), ("=1+1", "b")])
    assert main(["audit", "shots.csv", "--calibrate", "more.csv", "--threshold=19"]) == 1


def test_the_command_says_when_the_model_is_a_poor_judge(using, capsys):
    examples = labelled(9)
    write_csv("shots.csv", examples)
    for lead in (5, 0):
        using(judge(examples, lead))
        assert main(["audit", "shots.csv"]) == 0
        assert ("poor judge" in capsys.readouterr().err) == (lead == 0)


@pytest.mark.parametrize("turn", ["{}", '{{"queue": "{}"}}', "Reason: it is number {{n}}.\nLabel: {}"])
def test_a_prompt_file_on_a_server_that_only_chats(here, capsys, turn):
    examples = labelled(9, ["billing", "delivery", "account"])

    def prompt(pairs):
        messages = [{"role": "system", "content": "Route the ticket."}]
        messages += [{"role": "user", "content": "Ready?"}, {"role": "assistant", "content": "Understood."}]
        for text, label in pairs:
            reply = turn.format(label).replace("{n}", text)
            messages += [{"role": "user", "content": f"Ticket: {text}"}, {"role": "assistant", "content": reply}]
        return json.dumps({"messages": [*messages, {"role": "user", "content": "Ticket: {{text}}"}]}, indent=1)

    def answer(body, _):
        if "messages" not in body:
            return 404, {"error": {"message": "This is a chat model."}}
        assert body["messages"][0]["content"].startswith("Route the ticket.")
        return answering(turn.format(dict(examples)[body["messages"][-1]["content"]]))

    Path("prompt.json").write_text(prompt(flipped(examples, {4: "billing"})))
    with stub_server(answer) as server:
        model = f"--model=openai:stub,base_url={server.url}"
        assert main(["audit", "prompt.json", model, "--fix=fixed.json", "--format=csv"]) == 1
    assert capsys.readouterr().out.splitlines()[1].startswith(f"5,13,{examples[4][0]},billing,delivery,")
    assert Path("fixed.json").read_text() == prompt(examples)


def test_many_rows_are_audited_as_a_pool_and_no_model_is_named(here, capsys):
    rows = [(f"{label}word{int(text) % 9} {text}", label) for text, label in labelled(2001)]
    write_csv("clean.csv", rows)
    write_csv("pool.csv", flipped(rows, dict.fromkeys(range(1, 300, 3), "a")))
    assert main(["audit", "pool.csv", "--model=no/such-model", "--fix=fixed.csv"]) == 1
    assert len(capsys.readouterr().out.splitlines()) < 60
    assert Path("fixed.csv").read_text() == Path("clean.csv").read_text()


def test_every_option_that_a_refusal_names_is_one_of_the_audits(using, capsys):
    examples = labelled(6)
    write_csv("shots.csv", examples)
    Path("wide.csv").write_text(
        "text,weight,mood\n" + "".join(f"{text},0.{text},{label}\n" for text, label in examples)
    )
    Path("objects.jsonl").write_text("".join(f'{{"input": "{n}", "output": {{"n": {n}}}}}\n' for n in range(4)))
    Path("file").write_text("")
    cached = Model(judge(examples).backend, Cache(Path("file")), run_id="1")
    for model, words in (
        (judge(examples, scores=False), ["shots.csv", "--mode=choice"]),
        (cached, ["shots.csv"]),
        (None, ["wide.csv"]),
        (None, ["objects.jsonl", "--output=output"]),
    ):
        using(model)
        assert main(["audit", *words]) == 2
        options = re.findall(r"--icl-[\w-]+(?:=\w+| generate)?", capsys.readouterr().err)
        assert options
        parser().parse_args(["audit", "FILE", *" ".join(options).split()])
    using(judge(examples))
    assert main(["audit", "wide.csv", "--icl-input=text", "--icl-output=mood"]) == 0
