"""The OpenAI backend against a stub, for what real servers can't be made to do on demand."""

import gzip
import signal
import sys
import time
from base64 import b64encode
from pathlib import Path

import pytest
from commands import run, start
from stub_server import answering, listing, stub_server

from iclbench import IclError, Model, load_model, load_study
from iclbench.models.backend import open_backend
from iclbench.models.cache import Cache
from iclbench.models.spec import Spec

pytest.importorskip("openai")


def served(server, more=""):
    return load_model(f"openai:stub,base_url={server.url}{more}")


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


def test_escapes_in_an_error_stay_text():
    said = "\x1b[2J\x1b]0;title\x07\x9b31m\u202ebad\r\nPASS \ud83d"
    with stub_server(lambda *_: (400, {"error": said})) as server, pytest.raises(IclError) as raised:
        served(server).generate(["a"])
    assert str(raised.value).isprintable() and r"\x1b[2J" in str(raised.value)


def test_half_an_emoji_is_replaced_and_whole_ones_are_kept(here):
    with stub_server(lambda *_: answering("😀 and \ud83d")) as server:
        for _ in range(2):
            assert in_run(server.url).generate(["a"])[0].text.encode() == "😀 and \ufffd".encode()
    assert len(server.requests) == 1


def test_ctrl_c_does_not_wait_for_a_hung_server():
    with stub_server(latency=60) as server:
        script = f"import iclbench; iclbench.load_model('openai:m,base_url={server.url}').generate(['a', 'b'])"
        process = start(sys.executable, "-c", script)
        try:
            while len(server.requests) < 2 and process.poll() is None:
                time.sleep(0.02)
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=20)[0]
            assert server.busy == 2
        finally:
            process.kill()


def in_run(url, more="", run_id="first"):
    spec = f"openai:stub,max_retries=0{more}" + (f",base_url={url}" if url else "")
    return Model(open_backend(Spec.parse(spec)), Cache(Path("cache")), run_id)


def test_a_failure_offers_to_resume_and_only_that_run_reuses_the_answers(here):
    prompts = list("abcde")
    with stub_server(lambda *_: answering("old") if len(server.requests) <= 3 else (500, {})) as server:
        with pytest.raises(IclError, match="--icl-resume"):
            in_run(server.url, ",concurrency=1").generate(prompts)
        with pytest.raises(IclError) as raised:
            served(server, ",max_retries=0").generate(prompts)
        assert "--icl-resume" not in str(raised.value)  # outside a run, nothing was kept
        server.answer = lambda *_: answering("new")
        assert {reply.text for reply in in_run(server.url, run_id="second").generate(prompts)} == {"new"}
        resumed = in_run(server.url)
        assert [reply.text for reply in resumed.generate(prompts)] == ["old"] * 3 + ["new"] * 2
        resumed.generate(prompts[:3])
        resumed.forget()
        resumed.generate(prompts[:3])
        assert resumed.reused == 3


def test_answers_are_not_reused_from_another_address_body_or_model(here, monkeypatch):
    def reused(more=""):
        model = in_run(None, more)
        model.generate(["a"])
        return model.reused

    with stub_server(models=listing("llamacpp", meta={"size": 538})) as server, stub_server() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        assert (reused(), reused(), reused(',extra_body={"seed": 1}')) == (0, 1, 0)
        server.models = listing("llamacpp", meta={"size": 91})
        assert reused() == 0
        other.models = server.models
        for url in (other.url, f"{other.url}?key=a", f"{other.url}?key=b"):
            monkeypatch.setenv("OPENAI_BASE_URL", url)
            assert reused() == 0


def test_a_failed_run_writes_no_secret(here):
    def answer(body, headers):
        if len(server.requests) <= 20:
            return answering("7 \ud83d")
        return 500, {"error": f"no luck with {headers['Authorization']} or sk-secret at {url}"}

    with stub_server(answer) as server:
        url = server.url.replace("//", "//user:hunter2@").replace("/v1", "/hunter2path/v1?key=hunter2query")
        words = [f"--icl-model=openai:stub,base_url={url},max_retries=0", "--icl-mode=generate", "--icl-task=operator"]
        words += ["--icl-queries=10", "-k", "adoption", "-v", "--junitxml=junit.xml", "--log-level=DEBUG"]
        words += ["--icl-cache=cache", "--icl-out=out"]
        output = run(*words, code=1, OPENAI_API_KEY="sk-secret")
    assert "no luck" in output and "--icl-resume" in output
    texts = [output.encode()]
    for path in here.rglob("?*.*"):
        texts.append(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
    assert len(texts) > 3
    for text in texts:
        assert b"hunter2" not in text and b"sk-secret" not in text and b64encode(b"user:hunter2") not in text
