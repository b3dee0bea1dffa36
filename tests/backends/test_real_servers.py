"""Real vLLM and `transformers serve`, on loopback. $ICLBENCH_VLLM_PYTHON names a Python that has vLLM and iclbench."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from iclbench import IclError, load_model, load_study

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PYTHON = os.environ.get("ICLBENCH_VLLM_PYTHON") or (sys.executable if find_spec("vllm") else None)
pytestmark = pytest.mark.skipif(not PYTHON, reason="vLLM isn't installed, and ICLBENCH_VLLM_PYTHON isn't set")
PLAIN = '{"custom_ops":["none"]}'


def answers(model, mode):
    """The log-probabilities or replies, and the answers, of the same few trials."""
    trials = load_study(model, "operator", mode=mode, queries=2, max_tokens=12).sweep()
    scores = [score for own in trials.logprobs if own for score in own.values()]
    return [scores, trials.reply.fillna("").tolist(), trials.prediction.fillna("").tolist()]


def assert_same(theirs, ours):
    assert theirs[0] == pytest.approx(ours[0], abs=1e-3)
    assert theirs[1:] == ours[1:]


@contextmanager
def serving(log, *words):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with log.open("w") as file:
        process = psutil.Popen([*words, "--host", "127.0.0.1", "--port", str(port)], stdout=file, stderr=file)
    try:
        for _ in range(600):
            assert process.poll() is None, log.read_text()[-3000:]
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.5)
        yield load_model(f"openai:{MODEL},base_url=http://127.0.0.1:{port}/v1,concurrency=4")
    finally:
        with suppress(psutil.NoSuchProcess):
            for own in (*process.children(recursive=True), process):
                own.kill()
        process.wait()


def test_vllm_in_process_and_again_after_another_model(smol, tmp_path):
    from tiny import build

    environment = {**os.environ, "VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
    second = build(tmp_path / "second", head_dim=64)
    done = subprocess.run([PYTHON, __file__, tmp_path / "out", second], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    choice, generate, other, again = json.loads((tmp_path / "out").read_text())
    assert_same(choice, answers(smol, "choice"))
    assert_same(generate, answers(smol, "generate"))
    assert again == pytest.approx(smol.score([("One", " two")]), abs=1e-3)
    assert other == pytest.approx(load_model(second).score([("One", " two")]), abs=1e-3)


def test_vllm_serve(smol, tmp_path):
    options = ("--dtype", "float32", "--enforce-eager", "--max-model-len", "512", "--compilation-config", PLAIN)
    words = (Path(PYTHON).with_name("vllm"), "serve", MODEL, *options, "--distributed-executor-backend", "uni")
    with serving(tmp_path / "log", *words) as model:
        for mode in ("choice", "generate"):
            assert_same(answers(model, mode), answers(smol, mode))
        assert model.score([("Café ☕ is", " naïve")]) == pytest.approx(
            smol.score([("Café ☕ is", " naïve")]), abs=1e-3
        )


def test_transformers_serve(smol, tmp_path):
    with serving(
        tmp_path / "log", Path(PYTHON).with_name("transformers"), "serve", MODEL, "--dtype", "float32"
    ) as model:
        assert_same(answers(model, "generate"), answers(smol, "generate"))
        with pytest.raises(IclError, match="--icl-mode generate"):
            answers(model, "choice")


if __name__ == "__main__":
    keys = f",dtype=float32,enforce_eager=true,max_model_len=512,compilation_config={PLAIN}"
    first, second = load_model(f"vllm:{MODEL}{keys}"), load_model(f"vllm:{sys.argv[2]}{keys}")
    results = [answers(first, "choice"), answers(first, "generate")]
    first.release()
    results.append(second.score([("One", " two")]))
    second.release()
    Path(sys.argv[1]).write_text(json.dumps([*results, first.score([("One", " two")])]))
