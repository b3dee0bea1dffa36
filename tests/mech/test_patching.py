import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from iclbench import IclError, load_model
from iclbench.mech import patch_sweep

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


def test_unequal_lengths_show_where_the_prompts_part(llama):
    model = load_model(llama)
    with pytest.raises(IclError, match=r"part at token 5: \['c', 'a', 't'.*\['h', 'o'"):
        patch_sweep(model, "The cat is", "The horse is", ANSWERS)
    assert "engine" not in vars(model.backend)
