"""Activations and steering, against plain hooks on the stock model."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from iclbench import IclError, NotApplicable, load_model, load_study, mech
from iclbench.models.backends import hf
from iclbench.models.requests import Prompt, Score

TEXTS = ["1 ? 2 = 3\n4 ? 5 = 9\n2 ? 6 = 8\n3 ? 4 =", "1 ? 2 = 3\n4 ? 6 ="]
PARTS = ("residual", "heads", "attention")
VECTOR = torch.linspace(-2, 2, 32).roll(5)


def test_every_part_equals_what_hooks_see(tiny):
    with_heads = list(tiny.model.backend.shape().attention_layers)
    for text, seen in zip(TEXTS, mech.activations(tiny.model, TEXTS, PARTS), strict=True):
        assert "".join(seen.tokens) == "<s>" + text
        residual = [tiny.plain.activation(text, "final", layer) for layer in range(3)]
        heads = [tiny.plain.activation(text, "head", layer).unflatten(1, (4, -1)) for layer in with_heads]
        attention = tiny.plain.output(text, output_attentions=True).attentions
        np.testing.assert_allclose(seen.residual, torch.stack(residual), atol=3e-4)
        np.testing.assert_allclose(seen.heads[with_heads], torch.stack(heads), atol=3e-4)
        np.testing.assert_allclose(seen.attention[with_heads], torch.cat(attention), atol=1e-4)
        assert np.isnan(np.delete(seen.attention, with_heads, 0)).all()


def test_the_last_token_alone_and_small_batches_give_the_same(llama):
    model = load_model(llama)
    whole = mech.activations(model, TEXTS, PARTS)
    engine = model.backend.engine
    engine.budget = replace(engine.budget, batch_tokens=5, block_tokens=7)
    for full, again in zip(whole, mech.activations(model, TEXTS, PARTS), strict=True):
        np.testing.assert_allclose(again.attention, full.attention, atol=1e-5)
    for full, last in zip(whole, mech.activations(model, TEXTS, PARTS, last_only=True), strict=True):
        np.testing.assert_allclose(last.residual, full.residual[:, -1:], atol=1e-4)
        np.testing.assert_allclose(last.heads, full.heads[:, -1:], atol=1e-4)
        np.testing.assert_allclose(last.attention, full.attention[:, :, -1:], atol=1e-5)


def test_changing_a_result_changes_no_later_one(llama, tmp_path):
    model = load_model(llama, cache=tmp_path)
    [first] = mech.activations(model, ["Hi"], chat=True)
    assert "".join(first.tokens) == "<s>[user] Hi\n[assistant] "
    assert first.heads is None
    first.residual[:] = 0
    assert mech.activations(model, ["Hi"], chat=True)[0].residual.any()
    assert model.cache.size() == (0, 0)


def test_steering_equals_a_hook_that_adds_the_vector(tiny):
    steerings = [mech.Steering.of(layer, VECTOR) for layer in range(3)]
    requests = [Score(Prompt.of(TEXTS[1]), (" 10",), mask) for mask in (None, *steerings)]
    [unsteered], *steered = tiny.model.run(requests)
    assert unsteered == pytest.approx(tiny.plain.score(TEXTS[1], " 10"), abs=2e-4)
    for layer, [score] in enumerate(steered):
        with tiny.plain.changing("final", layer, lambda hidden: hidden + VECTOR):
            assert score == pytest.approx(tiny.plain.score(TEXTS[1], " 10"), abs=2e-4)
        assert abs(score - unsteered) > 2e-3

    with tiny.plain.changing("final", 1, lambda hidden: hidden + VECTOR):
        text, entropy = tiny.plain.generate(TEXTS[1], 3)
    [reply] = tiny.model.generate([TEXTS[1]], 3, mask=steerings[1])
    assert (reply.text, reply.entropy) == (text, pytest.approx(entropy, abs=1e-3))


def test_a_steered_layers_residual_holds_the_vector(llama):
    model = load_model(llama)
    [plain], [steered] = (mech.activations(model, TEXTS[:1], mask=mask) for mask in (None, mech.Steering.of(1, VECTOR)))
    change = steered.residual - plain.residual
    np.testing.assert_allclose(change[0], 0, atol=1e-4)
    np.testing.assert_allclose(change[1], VECTOR.expand(len(plain.tokens), -1), atol=1e-4)


def test_trials_are_ablated_under_a_steering_vector(llama):
    study = load_study(load_model(llama), "operator", head_queries=4, held_out_queries=4)
    steering = mech.Steering.of(1, VECTOR)
    [treated] = mech.ablate(study, [steering])
    trial = treated.trials.iloc[0]
    assert trial.intervention == str(steering) != str(mech.Steering.of(1, -VECTOR))
    expected = study.model.score([(trial.prompt, text) for text in trial.logprobs], mask=steering)
    assert list(trial.logprobs.values()) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: mech.activations(model, "Text"), r"write \[prompt\]"),
        (lambda model: mech.activations(model, ["Text"], ["mlp"]), "residual, heads, attention"),
        (lambda model: mech.activations(model, ["a" * 2000], PARTS), "GiB are free"),
        (lambda model: model.score([("a", "b")], mech.Steering.of(3, VECTOR)), "from 0 to 2"),
        (lambda model: model.score([("a", "b")], mech.Steering.of(-1, VECTOR)), "from 0 to 2"),
        (lambda model: model.score([("a", "b")], mech.Steering.of(0, VECTOR[:8])), "has 8 numbers.*needs 32"),
        (lambda _: mech.Steering.of(0, VECTOR[None]), "one row of finite numbers"),
        (lambda _: mech.Steering.of(0, VECTOR / 0), "one row of finite numbers"),
        (lambda _: mech.Steering.of(1.5, VECTOR), "layer's number"),
    ],
)
def test_bad_input_is_refused_before_weights_load(llama, monkeypatch, call, message):
    monkeypatch.setattr(hf, "free_bytes", lambda devices: [100 << 20])
    model = load_model(llama)
    with pytest.raises(IclError, match=message):
        call(model)
    assert "engine" not in vars(model.backend)


def test_a_backend_without_internals_refuses():
    with pytest.raises(NotApplicable, match="internals"):
        mech.activations(load_model("scripted:majority"), ["Text"])
