from dataclasses import replace

import numpy as np
import pytest

from iclbench import load_model
from iclbench.models.requests import HeadMask, Inspect, Prompt, Readout, Score, Train

CHOICE = Score(Prompt.of("1 ? 2 ="), (" 3\n", " 2\n"))
NEUTRAL = "The river froze early that year."


def learned(model, kl_weight):
    [result] = model.run([Train(((CHOICE,),) * 6, (NEUTRAL,), 0.05, kl_weight)])
    heads = model.backend.shape().heads
    return HeadMask(tuple(heads), gains=tuple(float(result["gains"][head.layer, head.index]) for head in heads))


def test_gains_raise_the_right_answer_and_equal_scaled_columns(tiny):
    mask = learned(tiny.model, 0.0)
    before, after = tiny.model.run([CHOICE, Score(CHOICE.prompt, CHOICE.continuations, mask)])
    assert after[0] - after[1] > before[0] - before[1]
    columns = [tiny.plain.columns(head.layer, head.index) for head in mask.heads]
    saved = [weights.clone() for weights in columns]
    with tiny.plain.without([(head.layer, head.index) for head in mask.heads]):
        for weights, values, gain in zip(columns, saved, mask.gains, strict=True):
            weights.copy_(values * gain)
        assert after == pytest.approx([tiny.plain.score("1 ? 2 =", text) for text in CHOICE.continuations], abs=1e-4)


def test_an_inspection_under_a_mask_sees_the_masked_model(tiny):
    mask, options = HeadMask.of(["L2H1"]), CHOICE.continuations
    requests = [
        Inspect(CHOICE.prompt, (), ("attribution",), Readout("answer", options), (), m, options) for m in (mask, None)
    ]
    masked, plain = tiny.model.run(requests)
    assert masked["attribution"][0, 2, 1] == 0 != plain["attribution"][0, 2, 1]
    assert np.all(masked["attribution"][0, 0] != 0)  # the layers below the mask are shared, and still seen
    computed = tiny.model.counts["computed"]
    [scores] = tiny.model.run([Score(CHOICE.prompt, options, mask)])
    assert tiny.model.counts["computed"] == computed
    with tiny.plain.without([(2, 1)]):
        assert scores == pytest.approx([tiny.plain.score("1 ? 2 =", text) for text in options], abs=1e-4)


def test_a_step_taken_in_parts_learns_the_same(llama):
    step = tuple(Score(Prompt.of(f"{n} ? 2 ="), (f" {n + 2}\n", " 0\n")) for n in range(5))
    gains = []
    for tokens in (1, 10_000):
        model = load_model(llama)
        model.backend.engine.budget = replace(model.backend.budget, gradient_tokens=tokens)
        [result] = model.run([Train((step,) * 3, (NEUTRAL,), 0.05, 0.0)])
        gains.append(result["gains"])
    assert gains[0] == pytest.approx(gains[1], abs=1e-3)
    assert gains[0].std() > 0.01
