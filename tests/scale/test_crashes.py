"""Runs that are cut short keep their work, and never pass on work that isn't theirs."""

import gzip
import io
import re
import signal
import time
from pathlib import Path

import pytest
from commands import OPERATOR, command, run, start
from stub_server import answering, stub_server

import iclbench
from iclbench import IclError, load_run
from iclbench.reports import progress, render

pytestmark = pytest.mark.usefixtures("here")
ROWS = "input,output\n" + "".join(f"say {n},{n}\n" for n in range(40))


def test_a_server_that_got_another_model_is_asked_again_unless_the_run_resumes():
    Path("rows.csv").write_text(ROWS)
    state = {"answers left": 10**6, "knows": True}

    def answer(body, _headers):
        state["answers left"] -= 1
        if state["answers left"] < 0:
            return 500, {"error": "gone"}
        asked = re.findall(r"say (\d+)", body["messages"][-1]["content"])[-1]
        return answering(asked if state["knows"] else "99")

    with stub_server(answer) as server:
        model = f"openai:stub,base_url={server.url},max_retries=0,concurrency=1"
        iclbench.run(model, "rows.csv", out="baseline", findings=["degradation"], side_queries=0, figures=False)
        words = ("--icl-compare=baseline", f"--icl-model={model}", "-k", "nothing", "--icl-cache=cache")

        state["answers left"] = 190
        assert "--icl-resume" in run(*words, "--icl-out=swapped", code=1)
        state.update({"answers left": 10**6, "knows": False})
        assert "Gate FAIL" in run(*words, "--icl-out=swapped", code=1)
        assert not load_run("swapped").trials.correct.any()

        state.update({"answers left": 190, "knows": True})
        run(*words, "--icl-out=resumed", code=1)
        state["answers left"] = 10
        assert "Reused 190 earlier answers of openai:stub" in run(*words, "--icl-out=resumed", "--icl-resume", code=1)
        assert load_run("resumed").trials.correct.all()


def test_a_signal_while_the_report_is_drawn_leaves_a_run_that_the_command_finishes(monkeypatch):
    def interrupted(_run):
        raise KeyboardInterrupt

    words = ("--icl-model=scripted:last", *OPERATOR, "-k", "adoption", "--icl-out=out")
    with monkeypatch.context() as patch:
        patch.setattr(render, "_draw_figures", interrupted)
        assert "Run the same command again" in run(*words, code=1)
    assert not load_run("out").results.complete
    assert len(load_run("out").records) == 300
    run(*words)
    assert load_run("out").results.complete
    assert "figures/adoption-flips-operator.png" in Path("out/report.md").read_text()


def test_ctrl_c_does_not_wait_for_a_hung_server():
    with stub_server(latency=3600) as server:
        process = start("iclbench", "run", f"--icl-model=openai:stub,base_url={server.url}", "--icl-mode=generate")
        while not server.requests and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        output = process.communicate(timeout=60)[0]
    assert process.returncode == 2
    assert "This run is incomplete" in output


def test_redirected_progress_is_plain_lines(monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_A_LINE", 0.01)
    stream = io.StringIO()
    shown = progress.Progress(stream, steps=3)
    shown.begin("gate on \x1b[2Jtickets")
    shown.update(190, 2000)
    for _ in range(3000):
        if "requests\n" in stream.getvalue():
            break
        time.sleep(0.01)
    shown.close()
    assert re.fullmatch(
        r"\[0:\d\d\] 1/3 gate on \\x1b\[2Jtickets, 190 of 2,000 requests", stream.getvalue().splitlines()[-1]
    )


def test_altered_trials_are_refused(stored):
    folder = iclbench.run("scripted:last", "operator", out="out", findings=["adoption"], figures=False).folder
    lines = gzip.decompress((folder / "trials.jsonl.gz").read_bytes())
    (folder / "trials.jsonl.gz").write_bytes(gzip.compress(lines.replace(b'"correct":true', b'"correct":false', 1)))
    with pytest.raises(IclError, match="was altered after the run"):
        load_run(folder)


@pytest.mark.filterwarnings("ignore:Not saving anything")
def test_no_credential_reaches_a_file_a_test_id_or_a_message(here):
    secrets = ("hunter2pass", "pathSECRET123456", "querySECRET789", "sk-keySECRET0123456789")

    def quoting(_body, headers):
        return 401, {"error": f"\x1b[2Jno entry for {headers.get('Authorization')} at {url}"}

    for answer, code in ((quoting, 1), (lambda *_: answering("7"), 0)):
        with stub_server(answer) as server:
            url = server.url.replace("//", f"//me:{secrets[0]}@").replace("/v1", f"/{secrets[1]}/v1?key={secrets[2]}")
            words = (f"--icl-model=openai:stub,base_url={url}", "--icl-mode=generate", "--icl-task=operator", "-vv")
            words += ("--icl-queries=3", "-k", "adoption", "--junitxml=junit.xml", "--benchmark-json=times.json")
            output = run(*words, "--icl-cache=cache", code=code, OPENAI_API_KEY=secrets[3])
        assert "\x1b" not in output
        files = [gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in here.rglob("?*.*")]
        assert not [secret for secret in secrets for text in (output.encode(), *files) if secret.encode() in text]


def test_redirected_tables_are_utf_8_whatever_the_code_page(stored):
    assert "雪" in command("iclbench", "report", stored("雪"), "--table=scorecard", PYTHONIOENCODING="cp1252")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rollouts": 10**9}, "Bad value 1000000000 for rollouts"),
        ({"rollouts": 1000, "queries": 300, "shots": "999"}, "300,000,000 trials on operator, over the limit"),
        ({"preset": "gate", "task_queries": "operator:1000000000"}, "over the limit"),
        ({"probe_prompts": 10**9}, "Bad value"),
        ({"random_masks": 10**9}, "Bad value"),
    ],
)
def test_sizes_past_the_limits_are_refused_before_anything_is_drawn(settings, message, monkeypatch):
    monkeypatch.delattr(iclbench.Task, "draw")
    with pytest.raises(IclError, match=message):
        iclbench.run("scripted:last", "operator", **settings)
