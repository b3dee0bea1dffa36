"""How work is cut up: results come often, nothing is computed twice, and no cut changes a number."""

from dataclasses import replace

import numpy as np
import pytest
import tiny as tiny_models
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM, LlamaConfig

from iclbench import IclError, load_model
from iclbench.models.engine import walk
from iclbench.models.engine.anatomy import Anatomy
from iclbench.models.engine.budget import GIB, Budget
from iclbench.models.requests import Generate, Head, HeadMask, Inspect, Message, Prompt, Readout, Score

OPENING = "An opening that every prompt shares, and that is much longer than what follows it. "
HEADS = [[], [(0, 1)], [(1, 2), (2, 0)], [(2, 3)], [(1, 0)]]


def mask_of(heads):
    return HeadMask(tuple(Head(*head) for head in heads)) if heads else None


def limited(folder, **limits):
    model = load_model(folder)
    model.backend.engine.budget = replace(model.backend.engine.budget, **limits)
    return model


def work_between_results(model, requests):
    """The tokens that pass through an average block, from each handing out of results to the next."""
    blocks, rows, amounts = model.backend.engine.anatomy.blocks, [], []
    with pytest.MonkeyPatch.context() as patches:
        for block in blocks:

            def counting(hidden, *args, forward=block.forward, **kwargs):
                rows.append(hidden.shape[:2].numel())
                return forward(hidden, *args, **kwargs)

            patches.setattr(block, "forward", counting)
        for results in model.backend.execute(requests):
            if results:
                amounts.append(sum(rows) / len(blocks))
                rows.clear()
    return amounts


@pytest.mark.parametrize(("width", "layers"), [(576, 30), (960, 32), (2048, 24)])
def test_a_batch_is_a_few_seconds_of_arithmetic_whatever_the_model(width, layers):
    config = LlamaConfig(hidden_size=width, intermediate_size=3 * width, num_hidden_layers=layers, head_dim=16)
    with torch.device("meta"):
        module = AutoModelForCausalLM.from_config(config)
    budget = Budget.for_device(Anatomy(module), "cpu", 16 * GIB, 4)
    operations = 2 * budget.batch_tokens * sum(weight.numel() for weight in module.model.layers.parameters())
    assert 3 < operations / 200e9 < 8


def test_the_budget_follows_free_memory_and_the_real_width_of_heads():
    config = LlamaConfig(hidden_size=2560, num_hidden_layers=36, num_key_value_heads=8, head_dim=128)
    with torch.device("meta"):
        anatomy = Anatomy(AutoModelForCausalLM.from_config(config))
    for free in (3 * GIB, 15 * GIB, 70 * GIB):
        budget = Budget.for_device(anatomy, "cuda", free, 2)
        assert free / 4 < budget.cache_tokens * (36 * 2 * 8 * 128 * 2) <= free / 3
        assert Budget.for_device(anatomy, "cuda", free + 1_000_000, 2) == budget


@pytest.mark.parametrize("masks", [[None], [mask_of(heads) for heads in HEADS]])
def test_small_batches_compute_no_more_than_one_large_one(llama, masks):
    prompts = [Prompt.of(f"{OPENING}{number:03} is the query") for number in range(40)]
    requests = [Score(prompt, (" yes", " no"), mask) for prompt in prompts for mask in masks]
    [whole] = work_between_results(load_model(llama), requests)
    amounts = work_between_results(limited(llama, batch_tokens=200), requests)
    assert len(amounts) >= 4
    assert max(amounts) <= 2 * 200
    assert sum(amounts) <= 1.02 * whole


def test_each_variant_of_a_chat_prompt_is_read_once(llama):
    requests = []
    for wrong in range(4):
        turns = []
        for number in range(4):
            turns += [Message("user", f"Example number {number}"), Message("assistant", "AB"[number == wrong])]
        for row in range(20):
            requests.append(Score(Prompt((*turns, Message("user", f"{row:02}"))), ("A", "B"), ends_turn=True))
    model = limited(llama, batch_tokens=60)
    prefixes = set()
    for request in requests:
        for tokens in model.backend.encoder.scored(request).sequences:
            prefixes.update(tokens[:length] for length in range(1, len(tokens)))
    amounts = work_between_results(model, requests)
    assert len(amounts) >= 8
    assert sum(amounts) == len(prefixes)


def test_a_prefix_too_long_to_keep_gets_longer_batches(llama):
    requests = [Score(Prompt.of(f"{OPENING}{number:03} is the query"), (" yes",)) for number in range(100)]
    [whole] = work_between_results(load_model(llama), requests)
    assert sum(work_between_results(limited(llama, batch_tokens=50, cache_tokens=10), requests)) < 1.25 * whole


def test_replies_are_handed_out_as_they_finish(llama):
    requests = [Generate(Prompt.of(f"{OPENING}{number:03} is the query"), 3) for number in range(60)]
    [whole] = work_between_results(load_model(llama), requests)
    amounts = work_between_results(limited(llama, batch_tokens=200), requests)
    assert len(amounts) >= 4
    assert max(amounts) <= 3 * 200
    assert sum(amounts) == whole


def test_models_without_shared_prefixes_get_batches_by_their_real_work(folder_of):
    requests = [Score(Prompt.of(f"{OPENING}{number:03}"), (" a", " b")) for number in range(10)]
    assert max(work_between_results(limited(folder_of("bloom"), batch_tokens=400), requests)) <= 420


def test_several_masks_in_one_batch_equal_plain_code(tiny):
    texts = [f"{OPENING[:20]}{end}" for end in ("1 + 2 =", "1 + 3 =")]
    cases = [
        heads for heads in HEADS if all(layer in tiny.model.backend.shape().attention_layers for layer, _ in heads)
    ]
    requests, scores, replies = [], [], []
    for heads in cases:
        with tiny.plain.without(heads):
            for text in texts:
                scores.append([tiny.plain.score(text, " 34")])
                requests.append(Score(Prompt.of(text), (" 34",), mask_of(heads)))
            replies.append(tiny.plain.generate(texts[0], 4))
    np.testing.assert_allclose(tiny.model.run(requests), scores, atol=1e-4)
    generated = tiny.model.run(Generate(Prompt.of(texts[0]), 4, mask=mask_of(heads)) for heads in cases)
    assert [(reply.text, pytest.approx(reply.entropy, abs=1e-3)) for reply in generated] == replies


def test_zeros_means_and_gains_in_one_batch_equal_plain_code(llama):
    plain, fill = tiny_models.Plain(llama), tuple(np.linspace(-1, 1, 8).tolist())
    head = (Head(1, 2),)
    changes = {
        HeadMask(head): torch.zeros_like,
        HeadMask(head, fill=(fill,)): lambda _: torch.tensor(fill),
        HeadMask(head, gains=(1.5,)): lambda output: 1.5 * output,
    }
    scores = load_model(llama).run(Score(Prompt.of("1 + 2 ="), (" 3",), mask) for mask in changes)
    for change, [score] in zip(changes.values(), scores, strict=True):

        def changed(heads, change=change):
            heads[..., 16:24] = change(heads[..., 16:24])
            return heads

        with plain.changing("head", 1, changed):
            assert score == pytest.approx(plain.score("1 + 2 =", " 3"), abs=1e-4)


@pytest.fixture(scope="module")
def windowed(folder_of):
    model = load_model(folder_of("gemma2"))
    return model.backend, model.backend.engine.budget


PROMPTS = st.builds(lambda stem, end: Prompt.of("ab" * stem + end), st.integers(0, 6), st.text("ab", max_size=4))
MASKS = st.sampled_from(HEADS).map(mask_of)
REQUESTS = st.one_of(
    st.builds(Score, PROMPTS, st.just(("a", "bb")), MASKS),
    st.builds(Generate, PROMPTS, st.integers(1, 7), mask=MASKS),
    st.builds(
        Inspect,
        PROMPTS,
        st.tuples(PROMPTS),
        st.sampled_from([("residual",), ("means", "sensitivity"), ("attribution",)]),
        st.just(Readout("answer", ("x", "y"))),
        mask=MASKS,
    ),
)


@settings(max_examples=12)
@given(st.lists(REQUESTS, min_size=4, max_size=10, unique=True), st.integers(1, 30), st.sampled_from([20, 60, 999]))
def test_no_cut_changes_a_result(windowed, requests, batch_tokens, cache_tokens):
    backend, roomy = windowed
    backend.engine.budget = replace(roomy, batch_tokens=batch_tokens, cache_tokens=cache_tokens, block_tokens=16)
    with pytest.MonkeyPatch.context() as patches:  # so that a key that was neither computed nor kept shows
        patches.setattr(torch.Tensor, "new_empty", lambda tensor, *size: tensor.new_full(size, torch.nan))
        results = backend.compute(requests)
    backend.engine.budget = roomy
    for request, result in zip(requests, results, strict=True):
        [alone] = backend.compute([request])
        if isinstance(request, Generate):
            assert (result.text, result.entropy) == (alone.text, pytest.approx(alone.entropy, abs=1e-4))
        elif isinstance(request, Score):
            assert result == pytest.approx(alone, abs=1e-4)
        else:
            for part in request.parts:
                np.testing.assert_allclose(result[part], alone[part], atol=1e-3)


def test_running_out_of_memory_shrinks_this_batch_and_later_ones(llama, monkeypatch):
    pairs = [(f"{OPENING}{number:03} is the query", " yes") for number in range(30)]
    expected, model = load_model(llama).score(pairs), limited(llama, batch_tokens=1000)
    run, room, failures = walk.Walk.run, [300], []

    def cramped(self, nodes):
        if self.forest.size > room[0]:
            failures.append(self.forest.size)
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return run(self, nodes)

    monkeypatch.setattr(walk.Walk, "run", cramped)
    assert model.score(pairs) == pytest.approx(expected, abs=1e-4)
    assert failures
    failures.clear()
    model.forget()
    model.score(pairs)
    assert not failures

    room[0], budget = 0, model.backend.budget
    with pytest.raises(IclError, match="Too little memory for one prompt"):
        model.score([("New", " one")])
    assert model.backend.budget == budget


def test_only_tokens_that_are_read_go_through_the_whole_last_block(llama):
    model, rows = load_model(llama), []
    last_mlp = model.backend.engine.anatomy.layers[-1].mlp
    forward = last_mlp.forward
    last_mlp.forward = lambda hidden: rows.append(hidden.shape[1]) or forward(hidden)
    model.score([(OPENING, "ab")])
    assert rows == [2]


def test_a_later_mask_on_the_same_prompts_skips_the_layers_below_it(llama):
    pairs = [(f"{OPENING}{number:03} is the query", " yes") for number in range(6)]
    model, plain, calls = limited(llama, batch_tokens=40), tiny_models.Plain(llama), []
    first_mlp = model.backend.engine.anatomy.layers[0].mlp
    forward = first_mlp.forward
    first_mlp.forward = lambda hidden: calls.append(1) or forward(hidden)

    def runs_first_layer(layer, head, pairs=pairs):
        calls.clear()
        with plain.without([(layer, head)]):
            expected = [plain.score(*pair) for pair in pairs]
        assert model.score(pairs, mask=[Head(layer, head)]) == pytest.approx(expected, abs=1e-4)
        return bool(calls)

    assert runs_first_layer(2, 0)
    assert not runs_first_layer(2, 1)
    assert not runs_first_layer(2, 2, pairs[2:])
    assert runs_first_layer(2, 3, [*pairs[2:4], (f"{OPENING}003 is another query", " yes"), *pairs[4:]])
    assert runs_first_layer(1, 0)
    assert not runs_first_layer(1, 1)
    model.forget()
    assert runs_first_layer(1, 2)


@given(st.lists(st.lists(st.tuples(st.text("ab", min_size=1, max_size=5), st.integers(0, 11)), max_size=5), max_size=4))
def test_earlier_masked_requests_change_no_score(llama_and_plain, lists):
    model, plain = llama_and_plain
    model.forget()
    for asked in lists:
        heads = [divmod(number, 4) for _, number in asked]
        masks = [HeadMask((Head(*head),)) for head in heads]
        requests = [Score(Prompt.of(text), ("b",), mask) for (text, _), mask in zip(asked, masks, strict=True)]
        for request, head, [score] in zip(requests, heads, model.backend.compute(requests), strict=True):
            with plain.without([head]):
                assert score == pytest.approx(plain.score(request.prompt.text, "b"), abs=1e-4)


@pytest.fixture(scope="module")
def llama_and_plain(llama):
    return limited(llama, batch_tokens=4), tiny_models.Plain(llama)
