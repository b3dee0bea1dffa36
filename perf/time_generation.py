"""Short greedy answers, against transformers' own `generate` at its best batch size."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from harness import SMALL, Comparison, Line, loaded, operator, timed
from transformers import AutoModelForCausalLM, AutoTokenizer

from iclbench import Model
from iclbench.trials.episode import sweep


def stock(module: Any, tokenizer: Any, prompts: list[str], tokens: int, batch: int) -> list[str]:
    texts = []
    for start in range(0, len(prompts), batch):
        inputs = tokenizer(prompts[start : start + batch], return_tensors="pt", padding=True, padding_side="left")
        with torch.inference_mode():
            output = module.generate(**inputs.to(module.device), max_new_tokens=tokens, do_sample=False)
        texts += tokenizer.batch_decode(output[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)
    return texts


def sweep_prompts(model: Model, queries: int, chat: bool = False) -> list[str]:
    """As the model reads them. Under the chat template they ask for reasoning."""
    study = operator(model, queries=queries, seed=1, mode="generate")
    texts = []
    for trial in sweep(study.episodes()):
        prompt = study.answering.request(trial).request.prompt if chat else study.prompt(trial)
        texts.append(model.backend.encoder.render(prompt))
    return texts


def against_generate(model: Model, prompts: list[str], tokens: int, batches: Sequence[int]) -> Comparison:
    backend = model.backend
    ours, seconds = timed(partial(model.generate, prompts, tokens))
    model.release()
    module = AutoModelForCausalLM.from_pretrained(backend.spec.name, dtype=backend.dtype, device_map=backend.device)
    tokenizer = AutoTokenizer.from_pretrained(backend.spec.name)
    stock(module, tokenizer, ["Warm up"], 2, 1)
    replies, times = {}, {}
    for batch in batches:
        replies[batch], times[batch] = timed(partial(stock, module, tokenizer, prompts, tokens, batch))
    best = min(times, key=times.get)
    # A near-tie can send one reply another way, so the error is the share of replies that differ.
    differing = sum(reply.text != text for reply, text in zip(ours, replies[best], strict=True))
    return Comparison(f"transformers (batch {best})", times[best], seconds, differing / len(ours), 0.05)


def lines() -> Iterator[Line]:
    model = loaded(f"{SMALL},dtype=float32")
    prompts = sweep_prompts(model, queries=12)
    yield against_generate(model, prompts, 4, (6, 20, 60)).line(f"Generate {len(prompts)} answers of 4 tokens", 2)
