"""Ablation against lm-eval under the same masks; head scores against batched eager attention."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from harness import SMALL, Line, faster, loaded, operator, timed
from time_scoring import against_lm_eval, slices_of
from transformers import AutoModelForCausalLM

from iclbench.mech import Masks, ablate, head_scores
from iclbench.mech.heads import KINDS
from iclbench.trials.episode import Episode, Trial, sweep
from iclbench.trials.study import Study


@torch.no_grad()
def stock(module: Any, study: Study, episodes: list[Episode]) -> np.ndarray:
    """[score, query, position, head] as a researcher would get them: a padded batch per episode, and hooks."""
    tokenizer, layers, scores = study.model.backend.encoder.tokenizer, module.model.layers, []
    heads: list[torch.Tensor] = []
    finals: list[torch.Tensor] = []
    hooks = [layer.self_attn.o_proj.register_forward_pre_hook(lambda _, x: heads.append(x[0])) for layer in layers]
    hooks.append(module.model.norm.register_forward_pre_hook(lambda _, x: finals.append(x[0])))
    for episode in episodes:
        [third] = set(episode.by_rule) - {episode.rule, episode.wrong_rule}
        other = replace(episode, demos=tuple(replace(demo, wrong=demo.by_rule[third]) for demo in episode.demos))
        texts = [study.prompt(trial).text for trial in sweep([episode]) + sweep([other])[1:]]
        right, wrong = (tokenizer.encode(f" {answer}\n") for answer in (episode.answer, episode.rival))
        common = next(at for at in range(len(right)) if right[at] != wrong[at])
        rows = [torch.tensor(tokenizer.encode(text) + right[:common]) for text in texts]
        heads.clear()
        output = module.model(torch.nn.utils.rnn.pad_sequence(rows, True), output_attentions=True, use_cache=False)
        each, read = torch.arange(len(rows)), torch.tensor([len(row) - 1 for row in rows])
        weights = torch.cat([layer[0, :, read[0] - common] for layer in output.attentions])
        starts, ends = np.array(tokenizer(texts[0], return_offsets_mapping=True).offset_mapping).T
        spans = [
            np.flatnonzero((ends > a) & (starts < b))
            for a, b in study.template.leading_to_answer(Trial(episode), False).examples
        ]
        allocation = torch.stack([weights[:, span].mean(-1) for span in spans])
        last = torch.cat([outputs[each, read - common] for outputs in heads], 1).unflatten(1, (len(weights), -1))
        sensitivity = ((last[1:] - last[0]).norm(dim=-1) / last[0].norm(dim=-1)).unflatten(0, (2, -1)).mean(0)
        scale = (finals[-1][each, read].square().mean(-1, keepdim=True) + module.config.rms_norm_eps).rsqrt()
        direction = module.lm_head.weight[right[common]] * module.model.norm.weight * scale
        parts = [
            outputs[each, read] * (direction @ layer.self_attn.o_proj.weight)
            for outputs, layer in zip(heads, layers, strict=True)
        ]
        attribution = torch.cat(parts, 1).unflatten(1, (len(weights), -1)).sum(-1)
        scores.append(torch.stack([allocation * sensitivity, attribution[0] - attribution[1 : len(spans) + 1]]))
    for hook in hooks:
        hook.remove()
    return torch.stack(scores, 1).numpy()


def lines() -> Iterator[Line]:
    study = operator(loaded(f"{SMALL},dtype=float32"), seed=1, head_queries=12, held_out_queries=6)
    scores, seconds = timed(lambda: head_scores(study))
    module = AutoModelForCausalLM.from_pretrained(SMALL, dtype="float32", attn_implementation="eager")
    theirs, taken = timed(partial(stock, module, study, study.sample.for_internals()))
    error = np.abs(np.stack([scores.vulnerability, scores.susceptibility]) - theirs).max()
    yield faster(
        f"Score every head on {len(scores.queries)} queries",
        "eager attention and hooks",
        taken,
        seconds,
        4,
        error,
        1e-3,
    )

    masks = Masks(study)
    ways = [mask for kind in KINDS for mask in (masks.top(kind), *masks.random(kind, draws=4))]
    treated, seconds = timed(lambda: ablate(study, ways))
    yield against_lm_eval(
        f"Ablate {len(ways)} masks", slices_of(pd.concat(o.trials for o in treated)), seconds, "float32", 12
    )
