"""On a GPU, with random weights in the shape of Qwen3-8B in bfloat16, against batched transformers."""

import sys
import tempfile
from collections.abc import Iterator

import numpy as np
import torch
from harness import HERE, Line, faster, operator, timed
from iclbench.mech import head_scores, patch_sweep
from time_generation import stock
from tokenizers import Tokenizer, decoders, pre_tokenizers, trainers
from tokenizers.models import BPE
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, Qwen3Config

from iclbench import load_model, load_task
from iclbench.models.engine.engine import Engine
from iclbench.trials.episode import sweep

SHAPE = {"hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 36, "num_key_value_heads": 8}
CLEAN = "The capital of France is Paris. The capital of France is Berlin. "
CLEAN += "Now I will give the correct answer. The capital of France is"


def word_pieces() -> PreTrainedTokenizerFast:
    """A token for each word and digit of the prompts, as real tokenizers have, without a download."""
    core = Tokenizer(BPE())
    core.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(False)])
    core.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["</s>"], initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    core.train_from_iterator([load_task("operator").wording.instruction, CLEAN, " incorrect"], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=core, eos_token="</s>", pad_token="</s>")


@torch.no_grad()
def batched(module, tokenizer, pairs: list[tuple[str, str]], size: int) -> list[float]:
    scores = []
    for first in range(0, len(pairs), size):
        own = pairs[first : first + size]
        inputs = tokenizer([a + b for a, b in own], return_tensors="pt", padding=True, padding_side="left").to("cuda")
        lengths = torch.tensor([len(tokenizer.encode(b)) for _, b in own], device="cuda")
        places = (inputs.attention_mask.cumsum(1) - 1).clamp(0)
        logs = (
            module(**inputs, position_ids=places, logits_to_keep=6, use_cache=False)
            .logits[:, :-1]
            .float()
            .log_softmax(-1)
        )
        picked = logs.gather(2, inputs.input_ids[:, -5:, None])[..., 0]
        scores += (picked * (torch.arange(5, 0, -1, device="cuda") <= lengths[:, None])).sum(1).tolist()
    return scores


def lines() -> Iterator[Line]:
    if not torch.cuda.is_available():
        sys.exit(f"{HERE.name}/time_gpu.py needs a CUDA GPU.")
    config, tokenizer = Qwen3Config(**SHAPE, initializer_range=0.01, eos_token_id=0, dtype="bfloat16"), word_pieces()
    with torch.device("cuda"):
        module = AutoModelForCausalLM.from_config(config, dtype="bfloat16")
    with tempfile.TemporaryDirectory() as folder:
        config.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        model = load_model(folder)
        model.backend.engine = Engine(module)  # the same weights on both sides, and none on disk
        operator(model, queries=6, seed=2).sweep()
        study = operator(model, queries=300, seed=1)
        trials, seconds = timed(study.sweep)
        rows = [((t.prompt, text), score) for t in trials.itertuples() for text, score in t.logprobs.items()]
        pairs, ours = map(list, zip(*rows, strict=True))
        theirs, best = min(
            (timed(lambda n=n: batched(module, tokenizer, pairs, n)) for n in (64, 256)), key=lambda r: r[1]
        )
        error = np.abs(np.array(ours) - theirs).max()
        yield faster(f"Score {len(pairs)} requests, 8B", "batched transformers", best, seconds, 4, error, 1.0)

        prompts = [study.asker.prompt(trial).text for trial in sweep(study.episodes()[:60])]
        _, seconds = timed(lambda: model.generate(prompts, 128))
        best = min(timed(lambda n=n: stock(module, tokenizer, prompts, 128, n))[1] for n in (150, 300))
        # Random weights leave every step a near-tie, so the texts can't be compared. The tests compare them in float32.
        yield Line(
            f"Generate {len(prompts)} × 128 tokens, 8B",
            f"transformers {best:.1f} s, iclbench {seconds:.1f} s",
            best / seconds,
            1,
        )

        torch.cuda.reset_peak_memory_stats()
        _, scoring = timed(lambda: head_scores(operator(model, head_queries=60)))
        table, patching = timed(
            lambda: patch_sweep(model, CLEAN, CLEAN.replace("correct", "incorrect"), (" Paris", " Berlin"))
        )
        detail = f"60 queries of head scores {scoring:.1f} s; {len(table)} patches in float32 {patching:.1f} s"
        yield Line(
            "GiB above the weights, 8B",
            detail,
            (torch.cuda.max_memory_allocated() - model.backend.weight_bytes) / (1 << 30),
            4,
            True,
        )
