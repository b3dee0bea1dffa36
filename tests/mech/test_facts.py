from collections import Counter

from iclbench import load_model
from iclbench.data.facts import Fact
from iclbench.mech import load_facts, patch_facts
from iclbench.mech.facts import sample


def test_the_built_in_facts():
    facts = load_facts()[0]
    assert len(facts) >= 100
    assert len(Counter(fact.kind for fact in sample(facts, 6, 0))) == 6


def test_tokens_get_their_roles(llama):
    cells = patch_facts(load_model(llama), [Fact("It is", "12", "13")])
    row = cells.query("order == 'false first' and component == 'mlp' and layer == 0")
    text = row.groupby("role").token.sum()
    assert (text["first answer"], text["second answer"], text["swapped word"]) == (" 13", " 12", " incorrect")
    assert text["last token"] == "1"  # the answers part after it
    assert (row.recovered[row.position < row.position[row.role == "swapped word"].min()] == 0).all()
