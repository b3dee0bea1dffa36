"""How scoring is found out, done and billed, against stubs."""

import json
import math
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stub_server import answering, listing, stub_server

from iclbench import IclError, load_model, load_study
from iclbench.models.dry_run import DryRun
from iclbench.models.encoding import Scored
from iclbench.models.requests import Generate, Message, Prompt, Score
from iclbench.models.token_tree import branches, in_groups, totals

pytest.importorskip("openai")
REPLIES = json.loads((Path(__file__).parents[1] / "oracles/server-replies.json").read_text())
PAIR = [("The capital of France is", " Paris")]
END = 1  # the stubs' other tokens are characters


def served(server, more=""):
    return load_model(f"openai:stub,base_url={server.url},max_retries=0{more}")


def logprob(prefix, token):
    return -((sum(prefix) * 31 + token * 17) % 101) / 10 - 0.1


def tokens_of(text):
    return [ord(char) for char in text.replace("<end>", chr(END))]


def template(messages):
    return "".join(f"{message['role']}:{message['content']}<end>\n" for message in messages) + "assistant:"


def by_hand(context, continuation):
    tokens = tokens_of(context + continuation)
    return sum(logprob(tokens[:at], tokens[at]) for at in range(len(tokens_of(context)), len(tokens)))


def llama_cpp(body, headers):
    """Only lower-case letters are ever among its likeliest tokens."""
    if "messages" in body:
        return 200, {"prompt": template(body["messages"])}
    if "content" in body:
        return 200, {"tokens": [{"id": token, "piece": chr(token)} for token in tokens_of(body["content"])]}
    [[forced, _]] = body["logit_bias"]
    likeliest = [{"id": token, "logprob": logprob(body["prompt"], token)} for token in range(ord("a"), ord("z") + 1)]
    entry = {"id": forced, "logprob": logprob(body["prompt"], forced), "top_logprobs": likeliest[: body["logprobs"]]}
    return 200, {"choices": [{"text": "", "logprobs": {"content": [entry]}}]}


def vllm(body, headers):
    if "messages" in body:
        return 200, {"tokens": tokens_of(template(body["messages"]))}
    if "tokens" in body:
        return 200, {"prompt": "".join(map(chr, body["tokens"])).replace(chr(END), "<end>")}
    if "add_special_tokens" in body:
        return 200, {"tokens": tokens_of(body["prompt"])}
    listed = {f"token_id:{token}": logprob(body["prompt"], token) for token in body["logprob_token_ids"]}
    return 200, {"choices": [{"text": "", "logprobs": {"top_logprobs": [listed]}}]}


def model_calls(server):
    return server.paths.count("/v1/completions")


@pytest.mark.parametrize(("answer", "owner", "calls"), [(llama_cpp, "llamacpp", 6), (vllm, "vllm", 5)])
def test_whole_replies_are_scored_with_their_end_and_share_their_tokens(answer, owner, calls):
    prompt = Prompt((Message("user", "a"), Message("assistant", "b"), Message("user", "c")))
    replies = ("no", "n", "y", "Q")
    with stub_server(answer, models=listing(owner)) as server:
        [scores] = served(server).run([Score(prompt, replies, ends_turn=True)])
    context = "user:a<end>\nassistant:b<end>\nuser:c<end>\nassistant:"
    assert scores == pytest.approx([by_hand(context, f"{reply}<end>") for reply in replies])
    assert model_calls(server) <= calls  # of nine tokens


@pytest.mark.parametrize(("answer", "owner"), [(llama_cpp, "llamacpp"), (vllm, "vllm")])
def test_a_server_that_scores_is_probed_once_and_gets_choice(answer, owner):
    with stub_server(answer, models=listing(owner)) as server:
        model = served(server)
        assert load_study(model, "operator").mode == "choice" and model.backend.can_score(chat=True)
        asked = len(server.paths)
        assert model.backend.can_score(chat=False) and model.backend.can_score(chat=True)
        assert len(server.paths) == asked
        assert model.score([("1 + 1 =", " 2")]) == pytest.approx([by_hand("1 + 1 =", " 2")])


def test_an_older_vllm_scores_by_echo():
    def older(body, headers):
        if "logprob_token_ids" in body:
            return vllm(body | {"logprob_token_ids": [ord("a")]}, headers)
        return (200, REPLIES["vllm"]) if "echo" in body else vllm(body, headers)

    with stub_server(older, models=listing("vllm")) as server:
        model = served(server)
        assert model.score(PAIR) == pytest.approx([-0.75646], abs=1e-5)
        assert not model.backend.can_score(chat=True)


def test_an_echo_is_read_at_the_right_token():
    with stub_server(lambda *_: (200, REPLIES["vllm"])) as server:
        assert served(server).backend.can_score(chat=False)
        assert served(server).score(PAIR) == pytest.approx([-0.75646], abs=1e-5)


@pytest.mark.parametrize(
    "reply", [(200, REPLIES["llama.cpp"]), (200, REPLIES["transformers serve"]), (400, {}), (404, {})], ids=range(4)
)
def test_a_server_without_echo_gets_generate_and_refuses_choice(reply):
    with stub_server(lambda *_: reply) as server:
        assert load_study(served(server), "operator").mode == "generate"
        assert len(server.requests) == 1
        with pytest.raises(IclError, match="--icl-mode generate"):
            served(server).score(PAIR)


@pytest.mark.parametrize("status", [401, 403, 429, 500, 503, 200])
@pytest.mark.parametrize("listed", [True, False])
def test_trouble_is_never_taken_for_being_unable_to_score(status, listed):
    trouble = status, {"error": {"message": "not now"}}
    with stub_server(lambda *_: trouble, models=listing("llamacpp") if listed else trouble) as server:
        backend = served(server).backend
        for chat in (False, True):
            with pytest.raises(IclError, match="not now"):
                backend.can_score(chat)
        if listed:
            server.answer = llama_cpp
            assert backend.can_score(chat=True)


def test_a_bad_key_that_gets_400_is_not_taken_for_it_either():
    refusal = 400, [{"error": {"message": "API key not valid"}}]
    with stub_server(lambda *_: refusal, models=refusal) as server, pytest.raises(IclError, match="key not valid"):
        served(server).backend.can_score(chat=False)


def echoing(value):
    reply = json.loads(json.dumps(REPLIES["vllm"]))
    reply["choices"][0]["logprobs"]["token_logprobs"][5] = value
    return stub_server(lambda *_: (200, reply))


def test_minus_9999_is_minus_infinity():
    with echoing(-9999.0) as server:
        assert served(server).score(PAIR) == [-math.inf]


@pytest.mark.parametrize("value", [math.nan, math.inf, 3.5, "NaN", None])
def test_nan_and_the_like_are_refused(value):
    with echoing(value) as server, pytest.raises(IclError, match="NaN"):
        served(server).score(PAIR)


@given(st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=4), min_size=1, max_size=6))
def test_the_tree_asks_once_about_each_prefix_and_gives_each_sum(endings):
    scored = Scored(tuple((7, 8, *ending) for ending in endings), start=2)
    table = {}
    for branch in branches(scored):
        assert branch.prefix not in table
        tokens = [token for group in in_groups(branch, 3) for token in group.next_tokens]
        table[branch.prefix] = {token: logprob(branch.prefix, token) for token in tokens}
    expected = [by_hand("\x07\x08", "".join(map(chr, ending))) for ending in endings]
    assert totals(scored, table) == pytest.approx(expected)


def planned(model, tally):
    model.executor = DryRun(model.backend, tally)
    return model


def test_a_plan_bills_each_reply_and_each_verdict_and_sends_nothing():
    with stub_server(lambda body, _: answering(f"Reply {len(server.requests)}: <answer>3</answer>")) as server:
        bills = Counter(), Counter()
        study = load_study(planned(served(server), bills[0]), "operator", queries=3, max_tokens=40)
        assert study.mode == "generate"
        options = {"queries": 3, "max_tokens": 40, "judge": f"openai:judge,base_url={server.url}"}
        study = load_study(study.model, "operator", **options)
        planned(study.judge, bills[1])
        study.sweep()
        assert server.requests == []
        load_study(served(server), "operator", **options).sweep()
    for name, bill in zip(("stub", "judge"), bills, strict=True):
        bodies = [body for body in server.requests if body["model"] == name]
        characters = sum(len(message["content"]) for body in bodies for message in body["messages"])
        assert bill["billed requests"] == len(bodies)
        assert bill["billed generated tokens, at most"] == sum(body["max_tokens"] for body in bodies)
        assert characters / 4 < bill["billed prompt tokens"] < characters / 1.5


def test_a_plan_bills_each_echo_in_full_and_the_users_token_limit():
    tally = Counter()
    with stub_server() as server:
        model = planned(served(server), tally)
        model.run([Score(Prompt.of("x" * 95), ("aaaaa", "bbbbb", "ccccc"))])
        assert (tally["billed requests"], tally["billed prompt tokens"]) == (3, 120)
        model.run([Generate(Prompt.of("x", chat=True), 7, fields='{"max_tokens": 500}')])
        assert tally["billed generated tokens, at most"] == 503
    assert server.requests == []


def test_a_plan_knows_llama_cpp_scores_without_asking_the_model():
    tally = Counter()
    with stub_server(models=listing("llamacpp")) as server:
        model = planned(served(server), tally)
        assert model.backend.can_score(chat=True)
        model.run([Score(Prompt.of("x", chat=True), ("ab", "cd"), ends_turn=True)])
    assert (server.requests, tally["billed requests"]) == ([], 4)


def test_a_local_model_has_no_bill():
    tally = Counter()
    planned(load_model("scripted:last"), tally).score(PAIR)
    assert tally["requests"] == 1 and "billed requests" not in tally
