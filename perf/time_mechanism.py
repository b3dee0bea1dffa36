"""Head scores against batched eager attention with hooks; ablation against lm-eval under the same masks."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from harness import SMALL, Comparison, Line, loaded, operator, timed
from time_scoring import LmEval, requests_of
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM

from iclbench.mech import Masks, ablate, head_scores
from iclbench.mech.heads import KINDS
from iclbench.models.common_prefix import shared_length
from iclbench.trials.episode import Episode, Trial, corruptions, sweep
from iclbench.trials.study import Study

HEAD_QUERIES, HELD_OUT_QUERIES = 12, 6


class Hooked(NamedTuple):
    """What hooks saw in one padded batch."""

    heads: list[Tensor]  # for each layer: [prompt, token, heads × width]
    attention: tuple[Tensor, ...]  # for each layer: [prompt, head, token, token]
    final: Tensor  # [prompt, token, width], before the final norm


def run_hooked(module: Any, rows: list[Tensor]) -> Hooked:
    projections = [layer.self_attn.o_proj for layer in module.model.layers]
    inputs: list[Tensor] = []
    with ExitStack() as stack:
        for part in (*projections, module.model.norm):
            stack.enter_context(part.register_forward_pre_hook(lambda _, args: inputs.append(args[0])))
        output = module.model(pad_sequence(rows, batch_first=True), output_attentions=True, use_cache=False)
    return Hooked(inputs[:-1], output.attentions, inputs[-1])


@torch.no_grad()
def stock(module: Any, study: Study, episode: Episode) -> np.ndarray:
    """Vulnerability and susceptibility, each [position, head], as a researcher would get them."""
    tokenizer = study.model.backend.encoder.tokenizer
    [third_rule] = set(episode.by_rule) - {episode.rule, episode.wrong_rule}
    other = replace(episode, demos=tuple(replace(demo, wrong=demo.by_rule[third_rule]) for demo in episode.demos))
    texts = [study.prompt(trial).text for trial in sweep([episode]) + corruptions([other])]
    right, wrong = (tokenizer.encode(f" {answer}\n") for answer in (episode.answer, episode.rival))
    common = shared_length([right, wrong])
    rows = [torch.tensor(tokenizer.encode(text) + right[:common]) for text in texts]
    seen = run_hooked(module, rows)
    prompts = torch.arange(len(rows))
    readout = torch.tensor([len(row) - 1 for row in rows])  # where the two answers part
    last = readout - common  # each prompt's own last token

    weights = torch.cat([layer[0, :, last[0]] for layer in seen.attention])  # [head, token]
    starts, ends = np.array(tokenizer(texts[0], return_offsets_mapping=True).offset_mapping).T
    allocation = []
    for start, end in study.template.leading_to_answer(Trial(episode), chat=False).examples:
        allocation.append(weights[:, np.flatnonzero((ends > start) & (starts < end))].mean(-1))

    outputs = torch.cat([layer[prompts, last] for layer in seen.heads], 1).unflatten(1, (len(weights), -1))
    change = (outputs[1:] - outputs[0]).norm(dim=-1) / outputs[0].norm(dim=-1)
    sensitivity = change.unflatten(0, (2, -1)).mean(0)  # over the two wrong rules

    scale = (seen.final[prompts, readout].square().mean(-1, keepdim=True) + module.config.rms_norm_eps).rsqrt()
    direction = module.lm_head.weight[right[common]] * module.model.norm.weight * scale
    by_layer = []
    for heads, layer in zip(seen.heads, module.model.layers, strict=True):
        by_layer.append(heads[prompts, readout] * (direction @ layer.self_attn.o_proj.weight))
    attribution = torch.cat(by_layer, 1).unflatten(1, (len(weights), -1)).sum(-1)
    susceptibility = attribution[0] - attribution[1 : len(allocation) + 1]
    return torch.stack([torch.stack(allocation) * sensitivity, susceptibility]).numpy()


def lines() -> Iterator[Line]:
    model = loaded(f"{SMALL},dtype=float32")
    study = operator(model, seed=1, head_queries=HEAD_QUERIES, held_out_queries=HELD_OUT_QUERIES)
    scores, seconds = timed(lambda: head_scores(study))
    module = AutoModelForCausalLM.from_pretrained(SMALL, dtype="float32", attn_implementation="eager")
    episodes = study.sample.for_internals(HEAD_QUERIES)
    theirs, peer_seconds = timed(lambda: [stock(module, study, episode) for episode in episodes])
    error = np.abs(np.stack([scores.vulnerability, scores.susceptibility], 1) - np.stack(theirs)).max()
    comparison = Comparison("eager attention and hooks", peer_seconds, seconds, error, 1e-3)
    yield comparison.line(f"Score every head on {len(episodes)} queries", 3)

    masks, ways = Masks(study), []
    for kind in KINDS:
        ways += [masks.top(kind), *masks.random(kind, draws=4)]
    treated, seconds = timed(lambda: ablate(study, ways))
    trials = pd.concat(group.trials for group in treated)
    yield LmEval().compare(requests_of(trials), seconds).line(f"Ablate {len(ways)} masks", 12)
