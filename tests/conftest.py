import functools
import gc
import os
from types import SimpleNamespace

import pytest
import tiny as tiny_models
from hypothesis import settings

import iclbench

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BEHAVIOUR = "reliance,degradation,adoption,position_bias"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    """From an architecture's name to the folder of a tiny random model."""
    return functools.cache(lambda name: tiny_models.build(tmp_path_factory.mktemp(name), name))


@pytest.fixture(scope="session")
def llama(folder_of):
    return folder_of("llama")


@pytest.fixture(scope="session", params=tiny_models.ARCHITECTURES)
def tiny(request, folder_of):
    folder = folder_of(request.param)
    model, plain = iclbench.load_model(folder), tiny_models.Plain(folder)
    return SimpleNamespace(name=request.param, folder=folder, model=model, plain=plain)


@pytest.fixture(scope="session")
def smol():
    return iclbench.load_model(f"{SMALL},dtype=float32")


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Each released model and each inner pytest run collects garbage, which needn't walk all of torch every time."""
    gc.collect()
    gc.freeze()


def pytest_unconfigure():
    gc.unfreeze()  # or Triton reports the frozen objects as leaks on exit


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """Results never come from the user's cache, or from another test. Downloaded models stay where they are."""
    from huggingface_hub.constants import HF_HOME

    monkeypatch.setenv("HF_HOME", HF_HOME)
    monkeypatch.setenv("MPLCONFIGDIR", os.environ.get("MPLCONFIGDIR", str(tmp_path_factory.getbasetemp() / "fonts")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """The folder of a finished behavioural run of a scripted model on `operator`."""

    @functools.cache
    def make(model, **settings):
        folder = tmp_path_factory.mktemp("run")
        options = {"findings": BEHAVIOUR, "queries": 60, "figures": False, **settings}
        return iclbench.run(f"scripted:{model}", "operator", out=folder, **options).folder

    return make
