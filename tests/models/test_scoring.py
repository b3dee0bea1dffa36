import json
from pathlib import Path
from unittest.mock import patch

import pytest
import tiny as tiny_models
import torch
from hypothesis import given
from hypothesis import strategies as st

from iclbench import IclError, NotApplicable, load_model
from iclbench.models.requests import Prompt, Score

ORACLES = Path(__file__).parents[1] / "oracles"
STEM = "A long shared opening, past the window. "
PAIRS = [(STEM + end, answer) for end in ("1 + 2 =", "1 + 3 =", "x") for answer in (" 3\n", " 34\n", " y")]
PAIRS += [("Q", " a")]


def test_matches_lm_eval(smol):
    pairs = json.loads((ORACLES / "scoring-pairs.json").read_text())
    expected = json.loads((ORACLES / "scoring.json").read_text())["logprobs"]
    assert smol.score(pairs) == pytest.approx(expected, abs=1e-4)


def test_matches_one_at_a_time(tiny):
    assert tiny.model.score(PAIRS) == pytest.approx([tiny.plain.score(*pair) for pair in PAIRS], abs=1e-4)


def test_long_prompts_match_too(llama):
    pairs, plain = [(10 * STEM + end, " 3") for end in ("1 + 2 =", "x")], tiny_models.Plain(llama)
    assert load_model(llama).score(pairs) == pytest.approx([plain.score(*pair) for pair in pairs], abs=1e-4)


def test_prefixes_are_shared_wherever_attention_allows(tiny):
    assert tiny.model.backend.engine.shares_prefixes == (tiny.name not in ("bloom", "qwen3_next"))


def test_a_mask_equals_zeroing_the_heads_columns(tiny):
    heads = [(0, 0), (2, 1), (2, 2)]
    with tiny.plain.without(heads):
        expected = [tiny.plain.score(*pair) for pair in PAIRS]
    masked = tiny.model.score(PAIRS, mask=[f"L{layer}H{head}" for layer, head in heads])
    assert masked == pytest.approx(expected, abs=1e-4)
    assert masked != pytest.approx(tiny.model.score(PAIRS), abs=1e-3)


@pytest.fixture(scope="module")
def windowed(folder_of):
    return load_model(folder_of("gemma2"))


@given(st.lists(st.tuples(st.text("ab ", max_size=30), st.text("ab", min_size=1, max_size=3)), min_size=1, max_size=8))
def test_scores_do_not_depend_on_the_batch(windowed, pairs):
    together = windowed.score(pairs)
    for pair, score in zip(pairs, together, strict=True):
        windowed.forget()
        assert windowed.score([pair]) == pytest.approx([score], abs=1e-4)


def test_longrope_switches_for_each_sequence_alone(tmp_path):
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
    folder = tiny_models.build(tmp_path, "phi3", rope_parameters=rope, original_max_position_embeddings=20)
    plain = tiny_models.Plain(folder)
    pairs = [(STEM, " a"), ("A long", " a")]
    assert load_model(folder).score(pairs) == pytest.approx([plain.score(*pair) for pair in pairs], abs=1e-4)


@pytest.mark.parametrize("opening", ["<s> $A", "<s> $A </s>", "$A"])
@pytest.mark.parametrize("chat", [False, True])
def test_exactly_the_start_token_of_training(tmp_path, opening, chat):
    encoder = load_model(tiny_models.build(tmp_path, words=tiny_models.tokenizer(opening))).backend.encoder
    tokens = encoder.prompt(Prompt.of("Hello", chat=chat))
    assert tokens.count(0) == (chat or opening != "$A")
    assert 1 not in tokens


def test_a_token_that_spans_prompt_and_answer(llama):
    model, plain = load_model(llama), tiny_models.Plain(llama)
    [scores] = model.run([Score(Prompt.of("It is Par"), ("is", "ma"))])
    assert scores == pytest.approx([plain.score("It is ", "Paris"), plain.score("It is ", "Parma")], abs=1e-4)


def test_a_long_prompt_is_refused_and_an_exact_fit_runs(tmp_path):
    model = load_model(tiny_models.build(tmp_path, "gpt2", max_position_embeddings=16))
    with pytest.raises(IclError, match=r"17 tokens.*context of 16"):
        model.score([("x" * 15, "y")])
    assert "engine" not in vars(model.backend)
    assert model.score([("x" * 14, "y")])[0] < 0


def test_thinking_is_closed_before_scoring(tmp_path):
    words = tiny_models.tokenizer(template=tiny_models.TEMPLATE + "<think>\n")
    encoder = load_model(tiny_models.build(tmp_path, words=words)).backend.encoder
    assert encoder.render(Prompt.of("Q", "A:", chat=True)).endswith("</think>\n\nA:")


def test_heads_that_do_not_exist(llama, folder_of):
    with pytest.raises(IclError, match="L0H0 to L2H3"):
        load_model(llama).score(PAIRS, mask=["L3H0"])
    with pytest.raises(NotApplicable, match="layer 1 has no attention heads"):
        load_model(folder_of("qwen3_next")).score(PAIRS, mask=["L1H0"])


def test_the_model_is_as_it_was_after_an_exception(tiny):
    module = tiny.model.backend.engine.module
    ids = torch.tensor([[0, 5, 6, 7]])

    def state():
        hooks = [(len(part._forward_hooks), len(part._forward_pre_hooks)) for part in module.modules()]
        return hooks, module.config._attn_implementation, module(ids, use_cache=False).logits.tolist()

    before = state()
    block = tiny.model.backend.engine.anatomy.blocks[2]
    with patch.object(block, "forward", side_effect=KeyError("midway")), pytest.raises(KeyError, match="midway"):
        tiny.model.score([("Not yet", " seen")], mask=["L0H1"])
    assert state() == before
