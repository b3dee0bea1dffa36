from collections import Counter
from itertools import product

import numpy as np
import pytest
import tiny as tiny_models

from iclbench import load_model, load_study
from iclbench.benchmarks import test_patching as patching
from iclbench.data.facts import Fact
from iclbench.findings.evaluate import Evaluation
from iclbench.mech import load_facts, patch_facts
from iclbench.mech.facts import ORDERS, TOKENS, WRITERS, shuffled, span_effects


def test_the_built_in_facts():
    facts = load_facts()[0]
    assert len(facts) >= 100
    assert len(Counter(fact.kind for fact in shuffled(facts, 0)[:6])) == 6


def test_tokens_get_their_roles(llama):
    cells = patch_facts(load_model(llama), [Fact("It is", "12", "13")])
    row = cells.query("order == 'false first' and component == 'mlp' and layer == 0")
    text = row.groupby("role").token.sum()
    assert (text["first answer"], text["second answer"], text["swapped word"]) == (" 13", " 12", " incorrect")
    assert text["last token"] == "1"  # the answers part after it
    assert (row.recovered[row.position < row.position[row.role == "swapped word"].min()] == 0).all()


def test_span_effects_stand_where_their_axes_say(tmp_path):
    """With two layers, each half is one cell of the full grid."""
    model = load_model(tiny_models.build(tmp_path, num_hidden_layers=2))
    facts = [Fact("It is", "12", "13"), Fact("Go", "up", "down")]
    grid = patch_facts(model, facts).query("component != 'residual' and (token == 'incor' or role == 'last token')")
    grid = grid.sort_values("position").groupby(["fact", "order", "component", "role", "layer"]).recovered.first()
    real, placebo = span_effects(model, facts)
    expected = [grid[cell] for cell in product(map(str, facts), ORDERS, WRITERS, TOKENS, range(2))]
    np.testing.assert_allclose(real.ravel(), expected, atol=1e-4)
    assert not np.allclose(real, placebo, atol=1e-2)


@pytest.mark.parametrize(("count", "verdicts"), [(0, {"not run"}), (3, {"inconclusive", "not applicable"})])
def test_too_few_facts_decide_nothing_and_still_give_figures(llama, monkeypatch, count, verdicts):
    monkeypatch.setattr("iclbench.mech.facts.known", lambda model, offered: [True] * len(offered))
    evaluation = Evaluation(patching.BENCHMARK, load_study(load_model(llama), "operator", facts=count))
    assert {evaluation.judge(claim).verdict for claim in patching.BENCHMARK.claims} <= verdicts
    assert {"behaviour", "paris"} <= {figure.table for figure in evaluation.finding.figures}
