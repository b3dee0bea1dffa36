"""Random weights at Qwen3-4B's shapes on one CUDA GPU: checked against plain transformers, then timed against peers.

Float32 weights take 18 GB of the GPU's memory, and the checkpoint 9 GB of temporary disk. Without a GPU, the same steps
run on the CPU at tiny shapes. That tries out this script, and its times mean nothing.
"""

import gc
import json
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from harness import SMALL, Line, loaded, operator
from time_generation import against_generate, stock, sweep_prompts
from time_patching import ANSWERS, Sweep
from time_scoring import LmEval, requests_of, sweep_against
from tokenizers import Tokenizer
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast, Qwen3Config

TOLERANCE = 1e-3  # in float32, for log-probabilities and logit differences
CHECKED_QUERIES, CHECKED_TOKENS = 4, 16


@dataclass(frozen=True)
class Setup:
    label: str
    device: str
    shapes: dict[str, int]
    queries: int  # in a timed sweep
    tokens: int  # in a timed reply
    batches: tuple[int, ...]  # the sizes that lm-eval tries
    reply_batches: tuple[int, ...]  # and `generate`, whose steps cost the same for a few rows as for hundreds


GPU = Setup(
    label="Qwen3-4B's shapes",
    device="cuda:0",
    shapes={
        "num_hidden_layers": 36,
        "hidden_size": 2560,
        "intermediate_size": 9728,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "vocab_size": 151_936,
    },
    queries=200,
    tokens=64,
    batches=(32, 64, 128),
    reply_batches=(250, 500, 1000),
)
TINY = Setup(
    label="tiny shapes on the CPU",
    device="cpu",
    shapes={
        "num_hidden_layers": 3,
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "vocab_size": 50_000,
    },
    queries=2,
    tokens=4,
    batches=(2, 4),
    reply_batches=(2, 4),
)


def save_random_model(setup: Setup, folder: str) -> None:
    """The small model's tokenizer is filled up with invented words, so that a reply's text shows every token."""
    original = AutoTokenizer.from_pretrained(SMALL)
    definition = json.loads(original.backend_tokenizer.to_str())
    vocabulary = definition["model"]["vocab"]
    for number in range(len(vocabulary), setup.shapes["vocab_size"]):
        vocabulary[f"word{number};"] = number
    words = Tokenizer.from_str(json.dumps(definition))
    end = original.eos_token
    PreTrainedTokenizerFast(tokenizer_object=words, eos_token=end, pad_token=end).save_pretrained(folder)

    # With tied embeddings, random weights would only repeat the last token.
    config = Qwen3Config(
        **setup.shapes,
        tie_word_embeddings=False,
        initializer_range=setup.shapes["hidden_size"] ** -0.5,
        eos_token_id=original.eos_token_id,
        pad_token_id=original.eos_token_id,
    )
    torch.manual_seed(0)
    with torch.device(setup.device):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)


class Plain:
    """The stock model in float32, on one sequence at a time."""

    def __init__(self, folder: str, device: str) -> None:
        self.module = AutoModelForCausalLM.from_pretrained(folder, dtype="float32", device_map=device)
        self.tokenizer = AutoTokenizer.from_pretrained(folder)

    @torch.no_grad()
    def logits(self, text: str) -> Tensor:
        return self.module(torch.tensor([self.tokenizer.encode(text)], device=self.module.device)).logits[0]

    def score(self, context: str, continuation: str) -> float:
        tokens, start = self.tokenizer.encode(context + continuation), len(self.tokenizer.encode(context))
        logs = self.logits(context + continuation).log_softmax(-1)
        return sum(logs[position - 1, tokens[position]].item() for position in range(start, len(tokens)))

    def patched(self, sweep: Sweep, component: int, layer: int, position: int) -> float:
        """One cell of the sweep's grid."""
        block, copied = self.module.model.layers[layer], []

        def keep_then_copy(activation: Tensor) -> None:
            if copied:
                activation[0, position] = copied[0]
            else:
                copied.append(activation[0, position].clone())

        def at_input(_module: Any, args: tuple[Tensor, ...]) -> None:
            keep_then_copy(args[0])

        def at_output(_module: Any, _args: Any, output: Tensor) -> None:
            keep_then_copy(output)

        attach = [
            partial(block.register_forward_pre_hook, at_input),
            partial(block.self_attn.o_proj.register_forward_hook, at_output),
            partial(block.mlp.register_forward_hook, at_output),
        ]
        with attach[component]():
            self.logits(sweep.clean)
            logits = self.logits(sweep.corrupted)[-1]
        true, false = (self.tokenizer.encode(answer)[0] for answer in ANSWERS)
        return (logits[true] - logits[false]).item()


def checks(setup: Setup, folder: str) -> list[Line]:
    """In float32, where rounding can't hide a mistake."""
    model = loaded(f"{folder},dtype=float32,device_map={setup.device}")
    [requests] = requests_of(operator(model, queries=CHECKED_QUERIES, seed=1).sweep())
    prompts = sweep_prompts(model, CHECKED_QUERIES)
    replies = model.generate(prompts, CHECKED_TOKENS)
    sweep = Sweep.run(model)
    model.release()

    plain = Plain(folder, setup.device)
    score_errors = [abs(score - plain.score(context, text)) for context, text, score in requests.scored]
    texts = stock(plain.module, plain.tokenizer, prompts, CHECKED_TOKENS, batch=1)
    differing = [reply.text != text for reply, text in zip(replies, texts, strict=True)]
    components, layers, positions = sweep.grid.shape
    cells = product(range(components), (0, layers // 2, layers - 1), range(positions))
    patch_errors = [abs(sweep.grid[cell] - plain.patched(sweep, *cell)) for cell in cells]
    return [
        Line("Largest error of a score", f"{len(score_errors)} scores", np.max(score_errors), TOLERANCE, at_most=True),
        # A near-tie can send one reply another way.
        Line("Share of replies that differ", f"{len(differing)} replies", np.mean(differing), 0.05, at_most=True),
        Line("Largest error of a patch", f"{len(patch_errors)} cells", np.max(patch_errors), TOLERANCE, at_most=True),
    ]


def timings(setup: Setup, folder: str) -> Iterator[Line]:
    """There are no targets, as GPUs differ too much."""
    lm_eval = LmEval(folder, "bfloat16", setup.device, setup.batches)
    yield sweep_against(lm_eval, setup.queries).line("Score a corruption sweep in bfloat16", None)

    sweep = Sweep.run(loaded(f"{folder},dtype=float32,device_map={setup.device}"))
    yield sweep.against().line(f"{sweep} in float32", None)

    model = loaded(f"{folder},dtype=bfloat16,device_map={setup.device}")
    prompts = sweep_prompts(model, setup.queries)
    replies = against_generate(model, prompts, setup.tokens, setup.reply_batches)
    # In bfloat16 the near-ties of random weights send replies different ways, so only float32's were compared.
    detail = f"{replies.peer} {replies.peer_seconds:.1f} s, iclbench {replies.seconds:.1f} s"
    work = f"Generate {len(prompts)} replies of {setup.tokens} tokens in bfloat16"
    yield Line(work, detail, replies.peer_seconds / replies.seconds, None)


def free_gpu() -> None:
    """For the next model, which may be a peer's in another process."""
    gc.collect()
    torch.cuda.empty_cache()


def lines() -> Iterator[Line]:
    setup = GPU if torch.cuda.is_available() else TINY
    print(f"Random weights at {setup.label}.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        save_random_model(setup, folder)
        free_gpu()
        checked = checks(setup, folder)
        yield from checked
        free_gpu()
        if all(line.met for line in checked):
            yield from timings(setup, folder)
