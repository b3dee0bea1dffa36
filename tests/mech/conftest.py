import planted as planted_model
import pytest

from iclbench import load_model, load_study


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    return planted_model.build(tmp_path_factory.mktemp("planted"))


@pytest.fixture
def study(planted):
    sizes = {"held_out_queries": 30, "head_counts": [1], "verdict_heads": 1, "repair_queries": 30}
    return load_study(load_model(planted), planted_model.Letters(), **sizes)
