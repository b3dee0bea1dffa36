"""Quantised, adapted and multimodal checkpoints."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny as tiny_models
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, BitsAndBytesConfig

from iclbench import IclError, NotApplicable, load_model, mech
from iclbench.models.engine import walk
from iclbench.models.requests import Head, HeadMask, Inspect, Prompt, Readout, Score

PAIRS = [("A shared opening. One", " a"), ("A shared opening. Two more", " b")]
ATTRIBUTION = Inspect(Prompt.of("1 + 2 ="), (), ("attribution",), Readout("answer", ("3", "4")))


class EightBit(torch.nn.Module):
    """Like FP8, AWQ and GPTQ layers, it holds no weight that means anything without its scale."""

    def __init__(self, linear):
        super().__init__()
        self.scale = float(linear.weight.abs().max() / 400)
        self.packed = torch.nn.Parameter((linear.weight / self.scale).to(torch.float8_e4m3fn), requires_grad=False)
        linear.weight.copy_(self.packed.float() * self.scale)

    def forward(self, inputs):
        weight = self.packed.float() * self.scale if self.packed.element_size() == 1 else self.packed
        return inputs @ weight.to(inputs.dtype).T


def eight_bit(llama, dtype):
    """The model, and the same numbers in ordinary layers."""
    rounded, quantised = tiny_models.Plain(llama), tiny_models.Plain(llama)
    quantised.module.to(dtype)
    for layer, block in enumerate(quantised.blocks):
        block.self_attn.o_proj = EightBit(rounded.projection(layer))
    return [load_model(plain.module, tokenizer=plain.tokenizer) for plain in (quantised, rounded)]


def test_quantised_layers_give_the_same_patches_and_attributions(llama):
    models = eight_bit(llama, torch.float32)
    np.testing.assert_allclose(
        *(mech.patch_sweep(m, "A cat", "A dog", (" a", " b")).logit_diff for m in models), atol=1e-4
    )
    np.testing.assert_allclose(*(model.run([ATTRIBUTION])[0]["attribution"] for model in models), atol=1e-4)


def test_in_sixteen_bits_they_share_prefixes_and_refuse_only_patching(llama):
    quantised, rounded = eight_bit(llama, torch.bfloat16)
    assert quantised.score(PAIRS) == pytest.approx(rounded.score(PAIRS), abs=0.3)
    assert quantised.backend.engine.shares_prefixes
    np.testing.assert_allclose(*(m.run([ATTRIBUTION])[0]["attribution"] for m in (quantised, rounded)), atol=0.1)
    with pytest.raises(NotApplicable, match="Add dtype=float32"):
        mech.patch_sweep(quantised, "A cat", "A dog", (" a", " b"))


def test_a_quantised_model_that_breaks_under_sharing_says_so(llama, monkeypatch):
    run = walk.Walk.run

    def misplacing(self):
        self.forest.positions = self.forest.positions[::-1].copy()
        return run(self)

    quantised, _ = eight_bit(llama, torch.bfloat16)
    monkeypatch.setattr(walk.Walk, "run", misplacing)
    with pytest.warns(UserWarning, match="each prompt is computed whole"):
        assert not quantised.backend.engine.shares_prefixes


def test_an_adapter_on_four_bits_keeps_its_whole_effect(tmp_path):
    pytest.importorskip("bitsandbytes")
    source = tiny_models.build(tmp_path / "source", hidden_size=64, intermediate_size=128)
    four_bits = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    base = AutoModelForCausalLM.from_pretrained(source, quantization_config=four_bits, device_map="cpu")
    base.save_pretrained(tmp_path / "base")
    tiny_models.tokenizer().save_pretrained(tmp_path / "base")
    lora = LoraConfig(target_modules="all-linear", init_lora_weights=False, lora_alpha=0.5)
    get_peft_model(base, lora).save_pretrained(tmp_path / "adapter")

    plain = tiny_models.Plain(tmp_path / "base")
    unadapted = np.array([plain.score(*pair) for pair in PAIRS])
    plain.module = PeftModel.from_pretrained(plain.module, tmp_path / "adapter")
    effect = np.array([plain.score(*pair) for pair in PAIRS]) - unadapted
    model = load_model(f"{tmp_path / 'base'},adapter={tmp_path / 'adapter'}")
    assert np.abs(effect).max() > 0.05
    np.testing.assert_allclose(model.score(PAIRS) - unadapted, effect, atol=5e-3)
    assert model.backend.engine.shares_prefixes


def test_a_model_that_only_loads_with_its_image_part(tmp_path):
    words = tiny_models.tokenizer()
    text = {"model_type": "mistral", "vocab_size": len(words), "head_dim": 8, **tiny_models.GROUPED}
    vision = {"model_type": "pixtral", "head_dim": 8, "intermediate_size": 8, **tiny_models.SIZES}
    config = AutoConfig.for_model("mistral3", text_config={**text, "initializer_range": 0.2}, vision_config=vision)
    module = AutoModelForImageTextToText.from_config(config).eval()
    module.save_pretrained(tmp_path)
    words.save_pretrained(tmp_path)
    model = load_model(str(tmp_path))
    ids = words.encode("Hello there")
    expected = module(torch.tensor([ids])).logits[0, -2].log_softmax(-1)[ids[-1]].item()
    assert model.score([("Hello ther", "e")]) == pytest.approx([expected], abs=1e-4)
    assert model.backend.engine.shares_prefixes


def test_a_dtype_that_only_the_text_config_names(tmp_path):
    config = {"model_type": "qwen3_5", "text_config": {"dtype": "bfloat16", "num_hidden_layers": 4}}
    Path(tmp_path, "config.json").write_text(json.dumps(config))
    assert load_model(f"{tmp_path},dtype=auto").backend.dtype == "bfloat16"


@pytest.mark.parametrize("shared_layers", [0, 1])
def test_layers_whose_heads_differ_in_width(tmp_path, shared_layers):
    folder = tiny_models.build(tmp_path, "gemma4_text", num_kv_shared_layers=shared_layers)
    plain = tiny_models.Plain(folder)
    for block in plain.blocks:
        block.layer_scalar.fill_(0.7)
    model, text = load_model(plain.module, tokenizer=plain.tokenizer), ATTRIBUTION.prompt.text
    [seen] = model.run([Inspect(Prompt.of(text), (), ("means", "attribution"), ATTRIBUTION.readout)])
    assert model.backend.engine.shares_prefixes == (shared_layers == 0)
    for layer, width in ((0, 8), (1, 16)):
        means = plain.activation(text, "head", layer).mean(0)
        np.testing.assert_allclose(seen["means"][layer, :, :width].flatten(), means, atol=1e-4)
        mask = HeadMask(
            tuple(Head(layer, index) for index in range(4)), tuple(map(tuple, seen["means"][layer].tolist()))
        )
        with plain.changing("head", layer, lambda heads, means=means: means.expand_as(heads)):
            expected = plain.score(text, "3")
        assert model.run([Score(Prompt.of(text), ("3",), mask)]) == [pytest.approx([expected], abs=1e-4)]

    # The first layer's heads reach the logit through their norm, three scalars and the final norm.
    added = plain.blocks[0].post_attention_layernorm(plain.activation(text, "attention", 0)[-1]) * 0.7**3
    final, token = plain.activation(text, "final", 2)[-1], plain.tokenizer.convert_tokens_to_ids("3")
    direct = (plain.module.model.norm(final) / final * added) @ plain.module.lm_head.weight[token]
    assert seen["attribution"][0, 0].sum() == pytest.approx(float(direct), abs=1e-3)


@pytest.mark.parametrize("step", ["transformers.AutoModelForCausalLM.from_pretrained", f"{walk.__name__}.Walk.run"])
def test_running_out_of_memory_while_loading_or_checking_is_named(llama, monkeypatch, step):
    attempts = []

    def fail(*_, **__):
        attempts.append(step)
        raise torch.OutOfMemoryError("CUDA out of memory.")

    model = load_model(llama)
    monkeypatch.setattr(step, fail)
    with pytest.raises(IclError, match="Too little memory to load"):
        model.score(PAIRS)
    assert len(attempts) == 1


def test_a_mistral_checkpoint_keeps_its_chat_template_beside_mistral_common(tmp_path):
    mistral_common = pytest.importorskip("mistral_common")
    folder = tiny_models.build(tmp_path, "mistral")
    shutil.copy(next(Path(mistral_common.__file__).parent.glob("data/tekken*.json")), tmp_path / "tekken.json")
    assert load_model(folder).backend.encoder.render(Prompt.of("Hi", chat=True)) == "<s>[user] Hi\n[assistant] "
