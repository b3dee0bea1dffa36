import json
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tiny as tiny_models

from iclbench import IclError, load_model, load_study
from iclbench.mech import patch_episode, patch_sweep
from iclbench.models.engine.walk import Walk
from iclbench.models.requests import Inspect, LayerSpan, PatchSpans, PatchSweep, Prompt

ORACLE = json.loads((Path(__file__).parents[1] / "oracles/patching.json").read_text())
CLEAN, CORRUPTED, ANSWERS = "Say the correct one:", "Say the incorrect one:", (" ab", " ac")


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("bfloat16", 1e-3)])
def test_matches_transformer_lens(smol, dtype, tolerance):
    model = smol if dtype == "float32" else load_model(f"{ORACLE['model']},dtype={dtype}")
    table = patch_sweep(model, ORACLE["clean_prompt"], ORACLE["corrupted_prompt"], ORACLE["answers"])
    for component, grid in ORACLE["logit_diff_by_layer_and_position"].items():
        np.testing.assert_allclose(table.logit_diff[table.component == component], np.ravel(grid), atol=tolerance)
    assert table.attrs["clean"] == pytest.approx(ORACLE["clean"], abs=tolerance)


def reference(plain, source, target, cell):
    """One hook and one forward pass for one cell. The answers part after their common ' a'."""
    value = plain.activation(source + " a", cell.component, cell.layer)[cell.position]
    part = slice(None)
    if cell.component == "head":
        part = slice(cell.head * len(value) // 4, (cell.head + 1) * len(value) // 4)

    def change(activation):
        activation = activation.clone()
        activation[0, cell.position, part] = value[part]
        return activation

    with plain.changing(cell.component, cell.layer, change):
        logits = plain.output(target + " a").logits[0, -1]
    right, wrong = plain.tokenizer.convert_tokens_to_ids(["b", "c"])
    return float(logits[right] - logits[wrong])


@pytest.mark.parametrize("direction", ["denoise", "noise"])
def test_matches_a_hook_per_cell(tiny, direction):
    table = patch_sweep(tiny.model, CLEAN, CORRUPTED, ANSWERS, ("residual", "attention", "mlp", "head"), direction)
    source, target = (CLEAN, CORRUPTED) if direction == "denoise" else (CORRUPTED, CLEAN)
    cells = table[table.position.isin([8, 9, 15, table.position.max()])].groupby("component").sample(8, random_state=0)
    expected = [reference(tiny.plain, source, target, cell) for cell in cells.itertuples()]
    np.testing.assert_allclose(cells.logit_diff, expected, atol=1e-4)
    assert table.attrs["lacking"] == ({"attention": [1], "head": [1]} if tiny.name == "qwen3_next" else {})


def test_the_last_tokens_final_residual_restores_everything(tiny):
    table = patch_sweep(tiny.model, CLEAN, CORRUPTED, ANSWERS, ["final"])
    assert table.effect.tolist() == pytest.approx([0] * (len(table) - 1) + [1], abs=1e-2)


def test_patching_a_run_into_itself_changes_nothing(tiny):
    table = patch_sweep(tiny.model, CLEAN, CLEAN, ANSWERS)
    assert table.attrs["undefined"]
    assert (table.effect == 0).all()
    np.testing.assert_allclose(table.logit_diff, table.attrs["clean"], atol=1e-5)


def test_a_small_memory_budget_gives_the_same_grid(llama):
    small = load_model(llama)
    small.backend.engine.budget = replace(small.backend.budget, forest_tokens=20)
    grids = [patch_sweep(model, CLEAN, CORRUPTED, ANSWERS).logit_diff for model in (small, load_model(llama))]
    np.testing.assert_allclose(*grids, atol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_sweeps_share_prefixes_with_each_other_and_with_no_other_request(llama, dtype, monkeypatch):
    model, rows, run = load_model(f"{llama},dtype={dtype}"), [], Walk.run
    sweeps = [
        PatchSweep(Prompt.of(f"Say it: {n} or 1"), Prompt.of(f"Say it: {n} or 2"), ("b", "c"), ("head",), True)
        for n in "34"
    ]
    alone = [model.run([sweep])[0]["head"] for sweep in sweeps]
    model.forget()

    def counting(walk, nodes):
        rows.append(len(walk.forest.active(0)))
        return run(walk, nodes)

    monkeypatch.setattr(Walk, "run", counting)
    _, *together = model.run([Inspect(sweeps[0].prompt, (), ("residual",)), *sweeps])
    np.testing.assert_allclose([result["head"] for result in together], alone, atol=1e-5)
    patched = 1 + 4  # the last token, and a copy of it for each of the layer's heads
    assert rows == [15, 16, patched, 7, patched]


def test_unequal_lengths_show_where_the_prompts_part(llama):
    model = load_model(llama)
    with pytest.raises(IclError, match=r"part at token 5: \['c', 'a', 't'.*\['h', 'o'"):
        patch_sweep(model, "The cat is", "The horse is", ANSWERS)
    assert "engine" not in vars(model.backend)


def with_hooks(plain, source, target, component, layers, back, answers="bc"):
    """The logit difference after copying the token that stands `back` from the end, in all these layers at once."""
    values = {layer: plain.activation(source, component, layer)[-back] for layer in layers}
    with ExitStack() as stack:
        for layer, value in values.items():

            def change(activation, value=value):
                activation = activation.clone()
                activation[0, -back] = value
                return activation

            stack.enter_context(plain.changing(component, layer, change))
        logits = plain.output(target).logits[0, -1]
    right, wrong = plain.tokenizer.convert_tokens_to_ids(list(answers))
    return float(logits[right] - logits[wrong])


@pytest.mark.parametrize(("direction", "unpaired"), [("denoise", [5, 6]), ("noise", [])])
def test_unequal_lengths_pair_off_from_the_end(llama, direction, unpaired):
    short, long = "The cat: ", "The horse: "
    table = patch_sweep(load_model(llama), short, long, ("b", "c"), direction=direction, align_ends=True)
    source, target = (short, long) if direction == "denoise" else (long, short)
    length, plain = 1 + len(target), tiny_models.Plain(llama)
    assert sorted(set(range(length)) - set(table.position)) == unpaired
    unpatched = with_hooks(plain, source, target, "mlp", [], 1)
    np.testing.assert_allclose(table.logit_diff[table.position < 5], unpatched, atol=1e-4)
    for cell in table[table.position >= 5].itertuples():
        expected = with_hooks(plain, source, target, cell.component, [cell.layer], length - cell.position)
        assert cell.logit_diff == pytest.approx(expected, abs=1e-4)


def test_an_episode_is_patched_from_its_wrong_example_on(llama):
    study = load_study(load_model(llama), "operator")
    episode = next(e for e in study.episodes() if len(e.demos[3].answer) < len(e.demos[3].wrong))
    table = patch_episode(study, episode, 3, ["final"])
    assert table.effect.iloc[-1] == pytest.approx(1, abs=1e-2)
    assert len(table) < table.position.max() + 1
    with pytest.raises(IclError, match=r"no example to corrupt at 4. Choose from: \[0, 1, 2, 3\]"):
        patch_episode(study, episode, 4)


SPANS = tuple(
    LayerSpan(component, token, layers)
    for component in ("attention", "mlp")
    for token in ("swapped word", "last token")
    for layers in (range(2), range(1, 3))
)
# Source, target, answers, and how far from the end the swapped token stands. The first two share their source.
SWAPS = [
    ("Say 1 now:", "Say 2 now:", "bc", 6),
    ("Say 1 now:", "Say 345 now:", "bc", 6),
    ("Go 67 on", "Go 8 on", "xb", 4),
]
SPAN_REQUESTS = [
    PatchSpans(Prompt.of(source), Prompt.of(target), tuple(pair), SPANS) for source, target, pair, _ in SWAPS
]


def test_spans_match_hooks(tiny):
    for (source, target, answers, swapped), result in zip(SWAPS, tiny.model.run(SPAN_REQUESTS), strict=True):
        assert result["source"] == pytest.approx(
            with_hooks(tiny.plain, source, source, "mlp", [], 1, answers), abs=1e-4
        )
        assert result["target"] == pytest.approx(
            with_hooks(tiny.plain, source, target, "mlp", [], 1, answers), abs=1e-4
        )
        for (component, token, layers), patched in zip(SPANS, result["patched"], strict=True):
            present = [layer for layer in layers if component == "mlp" or tiny.plain.projection(layer)]
            back = 1 if token == "last token" else swapped
            expected = with_hooks(tiny.plain, source, target, component, present, back, answers)
            assert patched == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("limit", [{"block_tokens": 5}, {"batch_tokens": 1}])
def test_spans_are_the_same_when_a_source_is_in_another_call_or_batch(llama, limit):
    small = load_model(llama)
    small.backend.engine.budget = replace(small.backend.budget, **limit)
    for result, expected in zip(small.run(SPAN_REQUESTS), load_model(llama).run(SPAN_REQUESTS), strict=True):
        np.testing.assert_allclose(result["patched"], expected["patched"], atol=1e-4)


def test_spans_compute_nothing_twice(llama, monkeypatch):
    model, rows, run = load_model(llama), [], Walk.run
    assert model.backend.engine.walks

    def counting(walk, nodes):
        rows.append([len(walk.forest.active(layer)) for layer in range(3)])
        return run(walk, nodes)

    monkeypatch.setattr(Walk, "run", counting)
    late = (LayerSpan("mlp", "swapped word", range(1, 3)),)
    requests = [PatchSpans(Prompt.of("Say 1 now:"), Prompt.of(f"Say {word} now:"), ("b", "c"), late) for word in "23"]
    model.run(requests)
    model.run(replace(request, spans=()) for request in requests)
    unpatched = 5 + 3 * 6  # the opening, and three endings
    assert rows == [[unpatched, unpatched + 2, unpatched + 2 * 6]]
