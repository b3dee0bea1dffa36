"""Real llama.cpp, vLLM and `transformers serve`, on loopback.

llama.cpp needs `llama-server` on the PATH. $ICLBENCH_VLLM_PYTHON names a Python that has vLLM and iclbench.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path

import psutil
import pytest

from iclbench import IclError, load_model, load_study
from iclbench.models.backends.openai.echo import EchoScorer
from iclbench.models.requests import Generate, Message, Prompt, Score

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PYTHON = os.environ.get("ICLBENCH_VLLM_PYTHON") or (sys.executable if find_spec("vllm") else None)
PLAIN = '{"custom_ops":["none"]}'
needs_vllm = pytest.mark.skipif(not PYTHON, reason="vLLM isn't installed, and ICLBENCH_VLLM_PYTHON isn't set")

THINGS = ("soup", "room", "film", "bike", "coat", "talk")
MESSAGES = [Message("system", "Say whether the review is positive or negative.")]
for thing in THINGS:
    MESSAGES += [Message("user", f"The {thing} was a delight."), Message("assistant", "positive")]
    MESSAGES += [Message("user", f"I regret paying for this {thing}."), Message("assistant", "negative")]
TWELVE_EXAMPLES = Prompt((*MESSAGES, Message("user", "What a dreary little town.")))
SCORES = [
    Score(Prompt.of("The capital of France is"), (" Paris", " Paris, France", " a spoonful", " not known")),
    Score(Prompt.of("Café ☕ is"), (" naïve", " ☕", "咖啡")),  # tokens that hold part of a character
    Score(Prompt.of("It was unbeliev"), ("able", "ably good")),  # the prompt ends inside a token
    Score(Prompt.of("Add 2 and 3.", "The answer is", chat=True), (" 5", " six")),
    Score(TWELVE_EXAMPLES, ("positive", "negative", "negative, mostly"), ends_turn=True),
]


@pytest.fixture(scope="module")
def module():
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32").requires_grad_(False)


def plain_scores(module, encode, text, continuations):
    import torch

    sequences = [encode(text + continuation) for continuation in continuations]
    start = len(list(takewhile(lambda tokens: len(set(tokens)) == 1, zip(encode(text), *sequences, strict=False))))
    scores = []
    for tokens in sequences:
        logprobs = module(torch.tensor([tokens])).logits[0].log_softmax(-1)
        scores.append(sum(logprobs[at - 1, tokens[at]].item() for at in range(start, len(tokens))))
    return scores


@pytest.fixture(scope="module")
def expected(module):
    """The scores of `SCORES` and the reply to `TWELVE_EXAMPLES`, from transformers and none of our code."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)

    def text_of(prompt):
        if not prompt.chat:
            return prompt.text
        messages = [{"role": message.role, "content": message.content} for message in prompt.messages]
        return tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True) + prompt.prefill

    scores = []
    for request in SCORES:
        end = "<|im_end|>" if request.ends_turn else ""
        continuations = [continuation + end for continuation in request.continuations]
        scores += plain_scores(module, tokenizer.encode, text_of(request.prompt), continuations)
    prompt = tokenizer(text_of(TWELVE_EXAMPLES), return_tensors="pt")
    reply = module.generate(**prompt, max_new_tokens=8, do_sample=False)[0, prompt.input_ids.shape[1] :]
    return scores, tokenizer.decode(reply, skip_special_tokens=True)


def observed(model):
    scores = [score for result in model.run(SCORES) for score in result]
    return scores, model.run([Generate(TWELVE_EXAMPLES, 8)])[0].text


def assert_close(theirs, ours, tolerance):
    print("Largest difference:", max(abs(a - b) for a, b in zip(theirs[0], ours[0], strict=True)))
    assert theirs[0] == pytest.approx(ours[0], abs=tolerance)
    assert theirs[1] == ours[1]


def answers(model, mode):
    """The log-probabilities or replies, and the answers, of the same few trials."""
    trials = load_study(model, "operator", mode=mode, queries=2, max_tokens=12).sweep()
    scores = [score for logprobs in trials.logprobs if logprobs for score in logprobs.values()]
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
        for _ in range(1200):
            assert process.poll() is None, log.read_text()[-3000:]
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.5)
        yield f"openai:{MODEL},base_url=http://127.0.0.1:{port}/v1"
    finally:
        with suppress(psutil.NoSuchProcess):
            for started in (*process.children(recursive=True), process):
                started.kill()
        process.wait()


@pytest.fixture(scope="module")
def llama_cpp(tmp_path_factory):
    """The spec of a running llama-server."""
    if not shutil.which("llama-server"):
        pytest.skip("llama-server isn't on the PATH")
    pytest.importorskip("gguf")
    from gguf_file import write_gguf

    folder = tmp_path_factory.mktemp("llama.cpp")
    weights = write_gguf(MODEL, folder / "f32.gguf")
    with serving(folder / "log", "llama-server", "-m", weights, "--threads", "1", "--ctx-size", "2048") as spec:
        yield spec
    weights.unlink()


def test_llama_cpp_scores_and_replies_as_transformers_does(llama_cpp, expected):
    # Its rounding depends on which requests share a batch, so one at a time keeps the test repeatable.
    assert_close(observed(load_model(f"{llama_cpp},concurrency=1")), expected, 0.05)


def test_llama_cpp_is_found_to_score_and_scores_a_task(llama_cpp, module):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    model = load_model(llama_cpp)
    assert model.backend.can_score(chat=True)
    study = load_study(model, "operator", queries=2)
    assert study.mode == "choice"
    # llama.cpp splits at digits first, as the checkpoint's tokenizer.json says. AutoTokenizer drops that step.
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    for trial in study.sweep().itertuples():
        scores = plain_scores(module, lambda text: tokenizer.encode(text).ids, trial.prompt, trial.logprobs)
        assert_close((list(trial.logprobs.values()), None), (scores, None), 0.05)


def test_llama_cpp_names_a_prompt_that_is_too_long(llama_cpp):
    with pytest.raises(IclError, match="context size"):
        load_model(llama_cpp).score([("word " * 3000, "word")])


@needs_vllm
def test_vllm_in_process_and_again_after_another_model(smol, expected, tmp_path):
    from commands import ROOT
    from tiny import build

    environment = {**os.environ, "VLLM_ENABLE_V1_MULTIPROCESSING": "0", "PYTHONPATH": str(ROOT)}
    second = build(tmp_path / "second", head_dim=64)
    done = subprocess.run([PYTHON, __file__, tmp_path / "out", second], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    results = json.loads((tmp_path / "out").read_text())
    assert_close(results["observed"], expected, 1e-3)
    assert_same(results["choice"], answers(smol, "choice"))
    assert_same(results["generate"], answers(smol, "generate"))
    assert results["again"] == pytest.approx(smol.score([("One", " two")]), abs=1e-3)
    assert results["other"] == pytest.approx(load_model(second).score([("One", " two")]), abs=1e-3)
    assert 512 < results["longest that fits"] < 100_000


@needs_vllm
def test_vllm_serve(smol, expected, tmp_path):
    options = ("--dtype", "float32", "--enforce-eager", "--max-model-len", "512", "--compilation-config", PLAIN)
    words = (Path(PYTHON).with_name("vllm"), "serve", MODEL, *options, "--distributed-executor-backend", "uni")
    with serving(tmp_path / "log", *words) as spec:
        model = load_model(f"{spec},concurrency=4")
        assert model.backend.can_score(chat=True)
        assert_close(observed(model), expected, 1e-3)
        for mode in ("choice", "generate"):
            assert_same(answers(model, mode), answers(smol, mode))
        by_echo = EchoScorer(model.backend.connection).score(SCORES[0])
        assert by_echo == pytest.approx(expected[0][: len(by_echo)], abs=1e-3)


@needs_vllm
def test_transformers_serve(smol, tmp_path):
    words = (Path(PYTHON).with_name("transformers"), "serve", MODEL, "--dtype", "float32")
    with serving(tmp_path / "log", *words) as spec:
        model = load_model(f"{spec},concurrency=4")
        assert load_study(model, "operator").mode == "generate"
        assert_same(answers(model, "generate"), answers(smol, "generate"))
        with pytest.raises(IclError, match="--icl-mode generate"):
            answers(model, "choice")


def run_in_process(out, other_model):
    keys = f",dtype=float32,enforce_eager=true,kv_cache_memory_bytes=1000000000,compilation_config={PLAIN}"
    # A context far longer than the cache holds, as Qwen3-4B-Instruct-2507 has on a 24 GB card.
    first = load_model(f'vllm:{MODEL}{keys},hf_overrides={{"max_position_embeddings":262144}}')
    second = load_model(f"vllm:{other_model}{keys},max_model_len=512")
    results = {"observed": observed(first), "choice": answers(first, "choice"), "generate": answers(first, "generate")}
    results["longest that fits"] = first.backend.encoder.context
    first.release()
    results["other"] = second.score([("One", " two")])
    second.release()
    results["again"] = first.score([("One", " two")])
    Path(out).write_text(json.dumps(results))


if __name__ == "__main__":
    run_in_process(*sys.argv[1:])
