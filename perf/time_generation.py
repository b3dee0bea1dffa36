"""Greedy decoding against transformers' own `generate`, and a server's throughput against its concurrency limit."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from harness import HERE, SMALL, Line, faster, loaded, operator, timed
from transformers import AutoModelForCausalLM, AutoTokenizer

from iclbench import load_model
from iclbench.trials.episode import sweep


def stock(module: Any, tokenizer: Any, prompts: list[str], tokens: int, batch: int) -> list[str]:
    texts = []
    for start in range(0, len(prompts), batch):
        inputs = tokenizer(prompts[start : start + batch], return_tensors="pt", padding=True, padding_side="left")
        with torch.inference_mode():
            output = module.generate(**inputs.to(module.device), max_new_tokens=tokens, do_sample=False)
        texts += tokenizer.batch_decode(output[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)
    return texts


def lines() -> Iterator[Line]:
    module, tokenizer = (
        AutoModelForCausalLM.from_pretrained(SMALL, dtype="float32"),
        AutoTokenizer.from_pretrained(SMALL),
    )
    model = loaded(f"{SMALL},dtype=float32")
    for label, queries, tokens, chat, batches in (
        ("short", 12, 4, False, (6, 20, 60)),
        ("reasoned", 4, 256, True, (10, 20)),
    ):
        study = operator(model, queries=queries, seed=1, mode="generate")
        trials = sweep(study.episodes())
        prompts = [(study.answering.request(t).request.prompt if chat else study.prompt(t)) for t in trials]
        ours, seconds = timed(partial(model.generate, [prompt.text for prompt in prompts], tokens, chat=chat))
        texts = [model.backend.encoder.render(prompt) for prompt in prompts]
        runs = {batch: timed(partial(stock, module, tokenizer, texts, tokens, batch)) for batch in batches}
        batch, (theirs, best) = min(runs.items(), key=lambda run: run[1][1])
        # A near-tie can send one reply another way, so the error is the share of replies that differ.
        error = sum(a.text != b for a, b in zip(ours, theirs, strict=True)) / len(ours)
        work = f"Generate {len(ours)} {label} answers of up to {tokens} tokens"
        yield faster(work, f"transformers (batch {batch})", best, seconds, 2, error, 0.05)
    yield throughput()


def throughput(requests: int = 800, limit: int = 16, latency: float = 0.2) -> Line:
    sys.path.append(str(HERE.parent / "tests"))
    from stub_server import stub_server

    with stub_server(latency=latency) as server:
        model = load_model(f"openai:stub,base_url={server.url},concurrency={limit}")
        model.generate(["Warm up"], 1)
        _, seconds = timed(lambda: model.generate([f"Prompt {n}" for n in range(requests)], 1))
    detail = f"{requests / seconds:.1f} requests a second, of {limit / latency:.0f} allowed"
    return Line("Share of the concurrency limit, 200 ms latency", detail, requests / seconds * latency / limit, 0.9)
