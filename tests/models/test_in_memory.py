"""A model that the caller holds, and hooks of the caller's own."""

import pytest
import tiny as tiny_models
import torch
from peft import LoraConfig, get_peft_model

from iclbench import IclError, load_model, mech

PAIRS = [("A shared opening. One", " a"), ("A shared opening. Two more", " b")]


@pytest.fixture
def plain(llama):
    return tiny_models.Plain(llama)


def by_hand(plain):
    return pytest.approx([plain.score(*pair) for pair in PAIRS], abs=1e-4)


def test_the_module_is_left_as_it_was(plain):
    module = plain.module.bfloat16().train().requires_grad_(True)

    def state():
        attributes = [(part.training, sorted(vars(part)), len(part._forward_hooks)) for part in module.modules()]
        weights = [(weight.requires_grad, weight.dtype, weight.data_ptr()) for weight in module.parameters()]
        return attributes, weights, module.config._attn_implementation

    before = state()
    model = load_model(module, tokenizer=plain.tokenizer)
    model.score(PAIRS, mask=["L1H1"])
    model.generate(["Hello"], 3)
    mech.patch_sweep(model, "A cat", "A dog", (" a", " b"))
    assert state() == before
    assert model.backend.engine.shares_prefixes
    assert model.backend.engine.module.lm_head.weight.data_ptr() == module.lm_head.weight.data_ptr()


def test_changed_weights_never_meet_old_scores(plain):
    model = load_model(plain.module, tokenizer=plain.tokenizer)
    weight = plain.projection(1).weight
    seen = [model.score(PAIRS)]
    assert model.score(PAIRS) == by_hand(plain)
    assert model.counts["computed"] == len(PAIRS)
    for change in (lambda: weight.mul_(2), lambda: weight.data.neg_(), lambda: weight.data.copy_(weight.flip(0))):
        change()
        seen.append(model.score(PAIRS))
        assert seen[-1] == by_hand(plain)
        assert seen[-1] != pytest.approx(seen[-2], abs=1e-3)


def test_switching_an_adapter_off_is_a_change(plain):
    base = by_hand(plain)
    adapted = get_peft_model(plain.module, LoraConfig(target_modules=["o_proj"], init_lora_weights=False)).eval()
    model = load_model(adapted, tokenizer=plain.tokenizer)
    assert by_hand(plain) == model.score(PAIRS) != base
    with adapted.disable_adapter():
        assert model.score(PAIRS) == base


@pytest.mark.parametrize("held", [True, False])
def test_a_hook_has_its_effect_and_leaves_nothing_stale(llama, plain, tmp_path, held):
    model = load_model(plain.module, tokenizer=plain.tokenizer) if held else load_model(llama, tmp_path)
    module = plain.module if held else model.backend.engine.module
    unhooked, strength = model.score(PAIRS), [0.0]

    def steer(_module, _inputs, output):
        output[:, 2] += strength[0] * torch.arange(32)  # by position, which a forest's rows don't follow

    reference = tiny_models.Plain(llama)
    with module.model.layers[0].register_forward_hook(steer), reference.blocks[0].register_forward_hook(steer):
        for strength[0] in (1.0, -1.0):
            assert by_hand(reference) == model.score(PAIRS) != pytest.approx(unhooked, abs=1e-3)
    assert model.score(PAIRS) == pytest.approx(unhooked, abs=1e-5)


def test_what_is_not_a_model_and_its_tokenizer_is_refused(plain):
    with pytest.raises(IclError, match="needs its tokenizer"):
        load_model(plain.module)
    with pytest.raises(IclError, match="not a LlamaModel"):
        load_model(plain.module.model, tokenizer=plain.tokenizer)
