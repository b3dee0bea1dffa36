import numpy as np
import pytest
import torch

from iclbench import load_model
from iclbench.models.engine.attribution import head_contributions, logit_direction, through_norm
from iclbench.models.requests import Inspect, Prompt, Readout

CLEAN, CHANGED = "1 ? 2 = 3\n4 ? 5 = 9\n2 ? 6 = 8\n3 ? 4 =", "1 ? 2 = 3\n4 ? 5 = 20\n2 ? 6 = 8\n3 ? 4 ="
PARTS = ("residual", "lens", "attribution", "allocation", "sensitivity", "means")
OPTIONS = (" 7\n", " 12\n")


@pytest.fixture
def seen(tiny):
    spans = ((0, 9), (20, 29))
    request = Inspect(Prompt.of(CLEAN), (Prompt.of(CHANGED),), PARTS, Readout("answer", OPTIONS), spans, None, OPTIONS)
    return tiny.model.run([request])[0]


def layers(tiny):
    return tiny.model.backend.shape().attention_layers


def test_residuals_and_scores(tiny, seen):
    for row, text in enumerate((CLEAN, CHANGED)):
        expected = [tiny.plain.activation(text, "final", layer)[-1] for layer in range(3)]
        np.testing.assert_allclose(seen["residual"][row], torch.stack(expected), atol=2e-4)
        assert seen["scores"][row] == pytest.approx([tiny.plain.score(text, answer) for answer in OPTIONS], abs=1e-4)


def test_the_last_layers_lens_is_the_models_output(tiny, seen):
    shares = tiny.plain.output(CLEAN + " ").logits[0, -1].softmax(-1)  # both answers begin with the space
    expected = shares[tiny.plain.tokenizer.convert_tokens_to_ids(["7", "1"])]
    np.testing.assert_allclose(seen["lens"][0, -1], expected, rtol=1e-3)
    assert not np.allclose(seen["lens"][0, 0], expected, rtol=1e-2)


def test_allocation_is_the_real_attention_without_renormalising(tiny, seen):
    weights = torch.stack([a[0, :, -1] for a in tiny.plain.output(CLEAN, output_attentions=True).attentions])
    expected = torch.stack([weights[..., 1:10].mean(-1), weights[..., 21:30].mean(-1)])
    np.testing.assert_allclose(seen["allocation"][:, layers(tiny)], expected, atol=1e-5)


def test_sensitivity_and_means(tiny, seen):
    for layer in layers(tiny):
        clean, changed = (tiny.plain.activation(t, "head", layer).unflatten(1, (4, -1)) for t in (CLEAN, CHANGED))
        expected = (changed[-1] - clean[-1]).norm(dim=-1) / clean[-1].norm(dim=-1)
        np.testing.assert_allclose(seen["sensitivity"][0, layer], expected, atol=1e-4)
        np.testing.assert_allclose(seen["means"][layer], clean.mean(0), atol=1e-4)


def test_embedding_and_attributed_parts_sum_to_the_logit(tiny, seen):
    """Whatever a block adds besides its heads is measured in the stock model, so only the heads' share is ours."""
    plain, text, config = tiny.plain, CLEAN + " ", tiny.plain.module.config
    anatomy, token = tiny.model.backend.engine.anatomy, plain.tokenizer.convert_tokens_to_ids("7")
    scale = getattr(config, "residual_multiplier", 1.0)
    rest = plain.activation(text, "residual", 0)[-1]
    for layer in range(3):
        if layer not in layers(tiny):
            rest = rest + (plain.activation(text, "final", layer) - plain.activation(text, "residual", layer))[-1]
            continue
        mlp, norm = plain.activation(text, "mlp", layer)[-1], plain.part(layer, "post_feedforward_layernorm")
        bias = plain.projection(layer).bias
        rest = rest + scale * (norm(mlp) if norm else mlp) + (0 if bias is None else bias)
    final = plain.activation(text, "final", 2)[-1:]
    direction = logit_direction(anatomy, final, token)[0]
    logit = plain.output(text).logits[0, -1, token]
    if cap := getattr(config, "final_logit_softcapping", None):
        logit = cap * torch.atanh(logit / cap)
    offset = plain.module.get_output_embeddings()(anatomy.final_norm(0 * final))[0, token]  # the norm's bias
    assert np.nansum(seen["attribution"][0]) + float(rest @ direction + offset) == pytest.approx(float(logit), abs=1e-3)


def test_each_head_is_attributed_its_own_columns(llama):
    anatomy = load_model(llama).backend.engine.anatomy
    heads, direction = torch.randn(1, 32), torch.randn(1, 32)
    alone = heads * torch.eye(4).repeat_interleave(8, 1)
    expected = anatomy.layers[1].projection(alone) @ direction[0]
    torch.testing.assert_close(head_contributions(anatomy, 1, heads, heads, direction)[0], expected)


def test_a_norm_is_held_at_its_real_scale():
    norm, inputs, direction = torch.nn.LayerNorm(8), torch.randn(1, 8) * 5 + 2, torch.randn(1, 8)
    norm.weight.data, norm.bias.data = torch.randn(8), torch.randn(8)
    expected = ((norm(inputs) - norm.bias) * direction).sum()
    torch.testing.assert_close((through_norm(norm, inputs, direction) * inputs).sum(), expected, atol=1e-3, rtol=0)
