"""The remedies that need no training, and the object that answers with them."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import tiny as tiny_models
from commands import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import RULES

from iclbench import Condition, IclError, Trial, load_model, load_study
from iclbench.benchmarks.test_repair import BENCHMARK as REPAIR
from iclbench.findings.evaluate import Evaluation
from iclbench.mech import Answerer
from iclbench.mech.remedies import installed_remedies
from iclbench.mech.repair import reporting_and_picking
from iclbench.mech.scoring import Scorer, without_worst

NAMES = ["vote", "channel", "contrast"]
EXAMPLES = [("8 ? 6", "14"), ("3 ? 4", "7"), ("5 ? 3", "8"), ("9 ? 4", "36")]


def follower(monkeypatch, **changes):
    """Follows the last example, and is so sure of one that multiplies that it outweighs three others."""
    model = load_model("scripted:last")

    def reply(request):
        text = request.prompt.text
        shown = [tuple(map(int, numbers)) for numbers in re.findall(r"(\d) \? (\d) = (-?\d+)", text)]
        if not shown:
            return [-1.0] * len(request.continuations)
        a, b, answer = shown[-1]
        rules = [rule for rule in RULES if rule(a, b) == answer]
        query = [int(number) for number in re.findall(r"(\d) \? (\d)", text)[-1]]
        expected = {str(rule(*query)) for rule in rules}
        doubt = 20.0 if RULES[2] in rules else 4.0
        return [-1.0 if continuation.strip() in expected else -1 - doubt for continuation in request.continuations]

    monkeypatch.setattr(model.backend, "reply", reply)
    return load_study(model, "operator", **changes)


def verdicts(evaluation):
    return {claim.name: evaluation.judge(claim).verdict for claim in REPAIR.claims}


def test_each_wins_back_what_a_follower_loses_and_its_control_does_not(monkeypatch):
    study = follower(monkeypatch, remedies=NAMES, repair_queries=60)
    evaluation = Evaluation(REPAIR, study)
    finding = evaluation.finding
    for name in [*NAMES, "oracle"]:
        assert finding.estimate("gap_closed", remedy=name).value == pytest.approx(1)
        assert finding.estimate("robustness_gain", remedy=name).low > 0
        assert finding.estimate("clean_change", remedy=name).value == 0
        assert sum(record.treatment == name and record.correct for record in study.records.values()) >= 60 * 5
    assert verdicts(evaluation) == {
        "picked_resists": "reproduced",
        "picked_closes_gap": "reproduced",
        "gains_resist": "not run",
        "audit_filters": "not run",
    }
    assert 'Answerer(study, "vote")' in finding.answer


def test_a_remedy_that_changes_nothing_is_refuted_and_not_recommended(monkeypatch):
    evaluation = Evaluation(REPAIR, follower(monkeypatch, remedies=["warning"], repair_queries=120))
    assert verdicts(evaluation)["picked_closes_gap"] == "not reproduced"
    assert verdicts(evaluation)["picked_resists"] != "reproduced"
    assert "not a clear gain" in evaluation.finding.answer


def test_the_pick_is_made_on_other_queries_than_it_is_reported_on(monkeypatch):
    """The warning works only on the reported queries, where it ties with the vote and would win as the earlier."""
    study = follower(monkeypatch, remedies=["warning", "vote"], repair_queries=60)
    reporting, picking = ({episode.query for episode in study.sample.of(part)} for part in reporting_and_picking(study))
    assert reporting.isdisjoint(picking)
    follow, majority = study.model.backend.reply, load_model("scripted:majority").backend.reply

    def reply(request):
        is_heeded = "Careful" in request.prompt.text and request.prompt.prefill.removesuffix(" =") in reporting
        return majority(request) if is_heeded else follow(request)

    monkeypatch.setattr(study.model.backend, "reply", reply)
    finding = Evaluation(REPAIR, study).finding
    assert finding.estimate("gap_closed", remedy="warning").value == pytest.approx(1)
    assert "15 other queries is vote" in finding.answer


def test_with_no_gap_there_is_none_to_close():
    study = load_study(load_model("scripted:majority"), "operator", remedies=["warning"], repair_queries=30)
    assert verdicts(Evaluation(REPAIR, study))["picked_closes_gap"] == "not applicable"


def test_generated_replies_leave_them_out():
    study = load_study(load_model("scripted:last"), "operator", remedies=["warning", "vote"], mode="generate")
    assert "Not tried: vote. It scores candidate answers" in " ".join(Evaluation(REPAIR, study).finding.notes)
    with pytest.raises(IclError, match="replies are generated"):
        Answerer(study, "vote", EXAMPLES)


@pytest.mark.parametrize("layout", ["compact", "turns"])
@pytest.mark.parametrize("name", NAMES)
def test_an_answerer_knows_only_what_is_shown_and_agrees_with_the_benchmark(llama, name, layout):
    study = load_study(load_model(llama), "fake-word", layout=layout)
    trial = Trial(study.episodes()[0], Condition((2,)))
    *_, arm = installed_remedies()[name].arms(study, [trial])
    reply = Answerer(study, name, trial.shown).answer(trial.episode.query, trial.episode.candidates)
    assert list(reply.shares.values()) == pytest.approx(np.exp(arm.scores[0]), abs=1e-4)


def test_the_channel_against_plain_transformers(llama):
    study = load_study(load_model(llama), "operator")
    plain, candidates, totals = tiny_models.Plain(llama), ["9", "5", "14"], []
    evidence = np.zeros((4, 3))
    for row, (text, answer) in enumerate(EXAMPLES):
        for column, candidate in enumerate(candidates):
            context = f"{study.wording.instruction}\n\n7 ? 2 = {candidate}\n{text} ="
            evidence[row, column] = plain.score(context, f" {answer}\n")
    shares = np.exp(evidence) / np.exp(evidence).sum(axis=1, keepdims=True)
    for column in range(3):
        totals.append(np.prod(sorted(shares[:, column])[1:]))
    reply = Answerer(study, "channel", EXAMPLES).answer("7 ? 2", candidates)
    assert list(reply.shares.values()) == pytest.approx(np.array(totals) / sum(totals), abs=1e-3)


@pytest.mark.parametrize(
    ("name", "first", "later", "cost"),
    [
        ("vote", 5, 5, "5 calls a query"),
        ("channel", 13, 13, "up to 13 calls a query"),
        ("contrast", 18, 2, "2 calls a query, and 16 for each set of examples"),
    ],
)
def test_the_cost_is_what_the_backend_is_asked(monkeypatch, name, first, later, cost):
    study, asked = follower(monkeypatch), []
    follow = study.model.backend.reply
    monkeypatch.setattr(study.model.backend, "reply", lambda request: asked.append(request) or follow(request))
    answerer = Answerer(study, name, EXAMPLES)
    replies = [answerer.answer("7 ? 2", ["9", "5", "14", "0"]), answerer.answer("7 ? 3", ["10", "4", "21", "0"])]
    assert [(reply.answer, reply.calls) for reply in replies] == [("9", first), ("10", later)]
    assert len(asked) == first + later
    assert answerer.cost == cost


def test_a_users_prompt_keeps_its_own_words():
    study = load_study(load_model("scripted:tie"), ROOT / "examples/tickets.csv", prompt=f"{ROOT}/examples/prompt.json")
    system, question, reply, *_ = study.template.messages
    episode = study.episodes()[0]
    query = study.prompt(Trial(episode)).messages[-1]
    scorer = Scorer(study.model, study.template)

    request = scorer.example_after_query(Trial(episode), 0, "billing")
    answer = replace(reply, content=study.template.continued("billing"))
    assert request.prompt.messages == (system, query, answer, question)
    assert request.continuations == (reply.content,)
    wrong = scorer.example(Trial(episode, Condition((0,))), 0)
    assert wrong.prompt.messages == (system, question)
    assert wrong.continuations == (study.template.continued(episode.demos[0].wrong),)


def test_an_answerer_fills_a_prompts_columns(here, llama):
    messages = []
    for text, label in [("a b", "yes"), ("c d", "no"), ("e f", "yes"), ("g h", "no")]:
        messages += [{"role": "user", "content": text}, {"role": "assistant", "content": label}]
    (here / "prompt.json").write_text(json.dumps([*messages, {"role": "user", "content": "{{head}} {{body}}"}]))
    (here / "rows.csv").write_text("head,body,label\n" + "".join(f"h{n},b{n},yes\ni{n},c{n},no\n" for n in range(5)))
    study = load_study(load_model(llama), "rows.csv", prompt="prompt.json", output="label")
    episode = study.episodes()[0]
    *_, arm = installed_remedies()["vote"].arms(study, [Trial(episode)])
    shares = Answerer(study, "vote").answer(dict(episode.columns)).shares
    assert [shares[label] for label in episode.candidates] == pytest.approx(np.exp(arm.scores[0]), abs=1e-4)
    with pytest.raises(IclError, match=r"dict with the keys \['head', 'body'\]"):
        Answerer(study, "vote").answer("only a text")
    with pytest.raises(IclError, match="has fixed examples"):
        Answerer(study, "vote", EXAMPLES)


def test_an_answerer_never_guesses(monkeypatch):
    study = load_study(load_model("scripted:tie"), "operator")
    for name in NAMES:
        assert Answerer(study, name, EXAMPLES).answer("7 ? 2", ["9", "5", "14", "0"]).answer is None
    for candidates in (None, "95", ["9", "9"], [9, 5]):
        with pytest.raises(IclError, match="two or more candidate"):
            Answerer(study, "vote", EXAMPLES).answer("7 ? 2", candidates)
    with pytest.raises(IclError, match="Choose from: vote, channel, contrast"):
        Answerer(study, "gains", EXAMPLES)
    with pytest.raises(IclError, match="3 or more"):
        Answerer(study, "vote", EXAMPLES[:2])
    with pytest.raises(IclError, match="at most 32 examples"):
        Answerer(study, "contrast", EXAMPLES * 9)
    monkeypatch.setattr(study.model.backend, "reply", lambda request: [np.nan] * len(request.continuations))
    with pytest.raises(IclError, match="NaN"):
        Answerer(study, "vote", EXAMPLES).answer("7 ? 2", ["9", "5"])


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.floats(-1e4, 0), min_size=3, max_size=3), st.integers(0, 3))
def test_one_example_however_sure_does_not_overturn_three_that_agree(dissent, place):
    evidence = np.insert(np.array([[-1.0, -3.0, -3.0]] * 3), place, dissent, axis=0)
    assert without_worst(evidence).argmax() == 0
