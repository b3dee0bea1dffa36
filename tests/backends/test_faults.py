"""The OpenAI backend against a stub, for what real servers can't be made to do on demand."""

import gzip
import json
import math
import time
from pathlib import Path

import pytest
from commands import run
from stub_server import answering, stub_server

from iclbench import IclError, load_model, load_run, load_study

pytest.importorskip("openai")
REPLIES = json.loads((Path(__file__).parents[1] / "oracles/server-replies.json").read_text())
PAIR = [("The capital of France is", " Paris")]


def served(server, more=""):
    return load_model(f"openai:stub,base_url={server.url}{more}")


def test_an_echo_is_read_at_the_right_token():
    with stub_server(lambda *_: (200, REPLIES["vllm"])) as server:
        assert served(server).score(PAIR) == pytest.approx([-0.75646], abs=1e-5)


@pytest.mark.parametrize("name", ["llama.cpp", "transformers serve"])
def test_a_server_that_ignores_echo_is_refused(name):
    with stub_server(lambda *_: (200, REPLIES[name])) as server, pytest.raises(IclError, match="--icl-mode generate"):
        served(server).score(PAIR)


def test_minus_9999_is_no_log_probability():
    reply = json.loads(json.dumps(REPLIES["vllm"]))
    reply["choices"][0]["logprobs"]["token_logprobs"][5] = -9999.0
    with stub_server(lambda *_: (200, reply)) as server:
        assert served(server).score(PAIR) == [-math.inf]


def test_retry_after_is_honoured_and_errors_are_retried():
    answers, times = iter([(429, {}, {"Retry-After": "1"}), (500, {}), answering("ok")]), []
    with stub_server(lambda *_: times.append(time.monotonic()) or next(answers)) as server:
        assert served(server).generate(["a"], 7)[0].text == "ok"
    assert times[1] - times[0] >= 1
    assert (server.requests[0]["max_tokens"], server.requests[0]["temperature"]) == (7, 0)


def test_a_time_out_is_an_error():
    with stub_server(latency=1) as server, pytest.raises(IclError, match="timed out"):
        served(server, ",timeout=0.1,max_retries=0").generate(["a"])


def test_concurrency_is_bounded():
    with stub_server(latency=0.05) as server:
        served(server, ",concurrency=3").generate(map(str, range(30)))
    assert 1 < server.most_busy <= 3


@pytest.mark.parametrize(
    ("reply", "status"),
    [(answering(None), "no_content"), (answering("So, 3 and", "length"), "cut_off"), (answering("Hm."), "unanswered")],
)
def test_missing_answers_are_counted_as_what_they_are(reply, status):
    with stub_server(lambda *_: reply) as server:
        assert set(load_study(served(server), "operator", mode="generate", queries=2).sweep().status) == {status}


def test_a_failed_run_keeps_its_answers_and_no_secret(here):
    healthy = [20]

    def answer(body, headers):
        healthy[0] -= 1
        return answering("7") if healthy[0] >= 0 else (500, {"error": f"no luck with key sk-secret at {url}"})

    with stub_server(answer) as server:
        url = server.url.replace("//", "//user:hunter2@")
        words = (f"--icl-model=openai:stub,base_url={url},max_retries=0", "--icl-mode=generate", "--icl-task=operator")
        words += (
            "--icl-queries=10",
            "-k",
            "adoption",
            "-v",
            "--junitxml=junit.xml",
            "--icl-cache=cache",
            "--icl-out=out",
        )
        output = run(*words, code=1, OPENAI_API_KEY="sk-secret")
        assert "run the same command again" in output
        healthy[0] = 1000
        output += run(*words, "--benchmark-json=times.json", OPENAI_API_KEY="sk-secret")
    assert 1000 - healthy[0] == len(load_run("out").records) - 20
    files = [gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in here.rglob("?*.*")]
    for text in (output.encode(), *files):
        assert b"hunter2" not in text and b"sk-secret" not in text
