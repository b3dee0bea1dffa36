import pytest
import tiny as tiny_models
from transformers import GenerationConfig

from iclbench import load_model

PROMPTS = ["A shared opening. One", "A shared opening. Two more", "A shared opening. Six", "Z"]


@pytest.mark.parametrize("heads", [[], [(2, 0)]])
def test_equals_an_argmax_loop(tiny, heads):
    with tiny.plain.without(heads):
        texts, entropies = zip(*(tiny.plain.generate(prompt, 12) for prompt in PROMPTS), strict=True)
    replies = tiny.model.generate(PROMPTS, 12, mask=[f"L{layer}H{head}" for layer, head in heads])
    assert [reply.text for reply in replies] == list(texts)
    assert [reply.entropy for reply in replies] == pytest.approx(entropies, abs=1e-3)


@pytest.mark.parametrize("architecture", ["llama", "bloom"])
def test_the_checkpoints_sampling_settings_are_ignored(tmp_path, architecture):
    folder = tiny_models.build(tmp_path, architecture)
    GenerationConfig(do_sample=True, temperature=5.0, repetition_penalty=3.0, eos_token_id=1).save_pretrained(folder)
    assert load_model(folder).generate(["Hello"], 40)[0].text == tiny_models.Plain(folder).generate("Hello", 40)[0]


def test_rows_that_stop_early_do_not_disturb_the_others(llama):
    prompts = [f"Prompt {number}" for number in range(12)]
    plain = tiny_models.Plain(llama)
    whole = [plain.generate(prompt, 30)[0] for prompt in prompts]
    stop = max("abcdefghijklmnopqrstuvwxyz", key=lambda letter: sum(letter in text[:20] for text in whole))
    replies = load_model(llama).generate(prompts, 30, stop=[stop])
    assert [reply.text for reply in replies] == [text.partition(stop)[0] for text in whole]
    assert {reply.cut_off for reply in replies} == {True, False}
