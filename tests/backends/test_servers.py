"""What is sent to servers and how their answers are read, against stubs that behave as hosted APIs do."""

import json

import pytest
from stub_server import answering, listing, stub_server

from iclbench import IclError, load_model
from iclbench.models.backends.openai.connection import Connection
from iclbench.models.requests import Generate, Message, Prompt

pytest.importorskip("openai")
TURNS = [("system", "Be brief."), ("user", "a"), ("assistant", "b"), ("user", "c")]
CHAT = Prompt(tuple(Message(*turn) for turn in TURNS))
STANDARD = {"model": "stub", "messages": [{"role": role, "content": text} for role, text in TURNS]}


def served(server, more=""):
    return load_model(f"openai:stub,base_url={server.url}{more}")


def sent(request, more="", **behaviour):
    with stub_server(**behaviour) as server:
        served(server, more).run([request])
    return server.requests[-1]


@pytest.mark.parametrize(
    "models",
    [listing("google"), (200, [{"id": "stub", "organization": "Meta"}]), (404, {}), (403, {}), (200, b"<html>")],
    ids=["list", "bare list", "no list", "restricted key", "a page"],
)
def test_an_unknown_server_gets_every_message_and_only_standard_fields(models):
    assert sent(Generate(CHAT, 7), models=models) == {**STANDARD, "temperature": 0, "max_tokens": 7}


def test_the_users_fields_stand_in_place_of_ours_except_model_and_stream():
    fields = {"response_format": {"type": "json_object"}, "temperature": 1, "max_completion_tokens": 50}
    request = Generate(CHAT, 7, fields=json.dumps({**fields, "model": "other", "stream": True}))
    assert sent(request) == STANDARD | fields


def test_openai_gets_its_own_name_for_the_token_limit(monkeypatch):
    connect = Connection.__init__

    def as_if_to_openai(self, *arguments):
        connect(self, *arguments)
        self.host = "api.openai.com"  # requests still go to the stub

    monkeypatch.setattr(Connection, "__init__", as_if_to_openai)
    assert sent(Generate(CHAT, 7)) == {**STANDARD, "temperature": 0, "max_completion_tokens": 7}


def test_a_refused_field_is_named_by_the_server_and_dropped_in_the_spec():
    def reasoning_model(body, headers):
        if "temperature" in body:
            return 400, {"error": {"message": "Unsupported value: 'temperature' does not support 0", "code": "x"}}
        return answering("ok")

    with pytest.raises(IclError, match=r"'temperature' does not support 0\..*extra_body="):
        sent(Generate(CHAT, 7), answer=reasoning_model)
    extra_body = ',extra_body={"temperature": null, "reasoning_effort": "low", "max_completion_tokens": 99}'
    body = sent(Generate(CHAT, 7), extra_body, answer=reasoning_model)
    assert body == {**STANDARD, "reasoning_effort": "low", "max_completion_tokens": 99}


@pytest.mark.parametrize("value", ["[1]", "{oops", '{"stream": true}', '{"messages": []}'])
def test_a_bad_extra_body_is_refused_at_once(value):
    with pytest.raises(IclError, match="Bad value for extra_body"):
        load_model(f"openai:stub,base_url=http://127.0.0.1:9/v1,extra_body={value}")


@pytest.mark.parametrize(
    ("owner", "thinking", "switch"),
    [
        ("library", False, {"reasoning_effort": "none"}),
        ("library", True, {}),
        ("llamacpp", False, {"chat_template_kwargs": {"enable_thinking": False}}),
        ("vllm", True, {"chat_template_kwargs": {"enable_thinking": True}, "repetition_penalty": 1}),
    ],
)
def test_a_known_server_gets_its_own_switch_for_thinking(owner, thinking, switch):
    body = sent(Generate(CHAT, 7, thinking=thinking), models=listing(owner))
    assert body == {**STANDARD, "temperature": 0, "max_tokens": 7, **switch}


def test_vllm_with_a_mistral_tokenizer_is_asked_again_without_template_variables():
    def mistral(body, headers):
        if "chat_template_kwargs" in body:
            return 400, {"error": {"message": "chat_template is not supported for Mistral tokenizers."}}
        return answering("ok")

    with stub_server(mistral, models=listing("vllm")) as server:
        model = served(server, ",concurrency=1")
        assert [reply.text for reply in model.generate(["a", "b", "c"], chat=True)] == ["ok"] * 3
        assert len(server.requests) == 4
        with pytest.raises(IclError, match="Mistral"):  # the user's own are never dropped
            model.run([Generate(CHAT, 7, fields='{"chat_template_kwargs": {"tone": "dry"}}')])


@pytest.mark.parametrize(
    ("text", "tokens", "is_cut"),
    [
        ("We walked through the shop and looked at everything. " * 200, 512, True),
        ("We walked through the shop and looked at everything. " * 200, 2000, False),
        ("我们走过商店看了所有东西。" * 500, 512, True),
        ("我们走过商店看了所有东西。" * 500, 3000, False),
        ("a" + " " * 5000 + "-" * 5000, 150, False),  # long runs are few tokens
        ("We walked. " * 200, 0, False),  # a server that doesn't count
    ],
    ids=range(6),
)
def test_a_prompt_that_the_server_cut_is_an_error(text, tokens, is_cut):
    reply = answering("ok")[1] | {"usage": {"prompt_tokens": tokens}}
    with stub_server(lambda *_: (200, reply)) as server:
        assert served(server, ",check_length=false").generate([text], chat=True)[0].text == "ok"
        if is_cut:
            with pytest.raises(IclError, match="read only 512 tokens"):
                served(server).generate([text], chat=True)
        else:
            assert served(server).generate([text], chat=True)[0].text == "ok"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"error": {"message": "Provider is overloaded", "code": 502}}, "failed: Provider is overloaded"),
        ({"error": "model is loading"}, "failed: model is loading"),
        ({"choices": []}, "other than an answer"),
        ({"choices": [{"message": {"content": "pos"}, "finish_reason": "error"}]}, "other than an answer"),
        (b"<html>Sign in</html>", "other than an answer: <html>Sign in"),
    ],
)
def test_a_200_that_is_no_answer_gives_its_cause(reply, cause):
    with pytest.raises(IclError, match=cause):
        sent(Generate(CHAT, 7), answer=lambda *_: (200, reply))


def test_content_in_parts_is_read_without_its_thinking():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
    parts = [thinking, {"type": "text", "text": "posi"}, {"type": "text", "text": "tive"}]
    with stub_server(lambda *_: (200, {"choices": [{"message": {"content": parts}}]})) as server:
        assert served(server).generate(["a"], chat=True)[0].text == "positive"


@pytest.mark.parametrize("slash", ["", "/"])
def test_a_query_in_the_address_goes_after_the_path(slash):
    with stub_server() as server:
        served(server, f"{slash}?api-version=2024-10-21").generate(["a"], chat=True)
    assert server.paths == ["/v1/models?api-version=2024-10-21", "/v1/chat/completions?api-version=2024-10-21"]


def test_a_prefill_is_refused_and_not_dropped():
    with pytest.raises(IclError, match="start of its reply"):
        sent(Generate(Prompt.of("a", "The answer is", chat=True), 7))
