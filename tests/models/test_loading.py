import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import psutil
import pytest
from huggingface_hub import errors
from safetensors.torch import load_file, save_file

from iclbench import IclError, load_model

PAIR = [("a", "b")]


@pytest.fixture
def copy(llama, tmp_path):
    return Path(shutil.copytree(llama, tmp_path / "model"))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("./no/such/folder", "There is no model folder"),
        ("llamacpp:x", "Unknown backend 'llamacpp'"),
        ("gpt2,dtype=int3", "Bad value for dtype"),
    ],
)
def test_bad_specs(spec, message):
    with pytest.raises(IclError, match=message):
        load_model(spec).score(PAIR)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (errors.GatedRepoError, "is gated. Accept its terms"),
        (errors.RepositoryNotFoundError, "No folder or hub model is called"),
        (errors.LocalEntryNotFoundError, "the hub can't be reached"),
    ],
)
def test_the_hubs_refusals(monkeypatch, kind, message):
    def refuse(*_, **__):
        raise kind.__new__(kind)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(IclError, match=message):
        load_model("some/model").score(PAIR)


def test_too_little_memory(llama, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=1000, available=1000))
    with pytest.raises(IclError, match="Too little memory"):
        load_model(f"{llama},device_map=cpu").score(PAIR)


def test_remote_code_runs_only_when_asked_for(copy):
    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | {"model_type": "own", "auto_map": {"AutoConfig": "own.Own"}}))
    (copy / "own.py").write_text("raise SystemExit")
    with pytest.raises(IclError, match="trust_remote_code=true"):
        load_model(str(copy)).score(PAIR)


def test_missing_weights_are_not_filled_at_random(copy):
    weights = load_file(copy / "model.safetensors")
    weights.pop("model.norm.weight")
    save_file(weights, copy / "model.safetensors")
    with pytest.raises(IclError, match="lacks 1 weights"):
        load_model(str(copy)).score(PAIR)
