"""What can be checked of the vLLM backend and of Ray's placement without either of them."""

import sys
from types import SimpleNamespace

import pytest

from iclbench import IclError, load_model
from iclbench.models.cluster import OnRay


@pytest.fixture
def engine_arguments(monkeypatch):
    """What a pretend vLLM, which fails to start, was given."""
    given = {}

    def start(name, **arguments):
        given.update(arguments)
        raise OSError(f"401 for {arguments.get('hf_token')}")

    known = SimpleNamespace(__dataclass_fields__={"hf_token": None})
    monkeypatch.setitem(sys.modules, "vllm", SimpleNamespace(LLM=start, EngineArgs=known))
    return given


@pytest.mark.parametrize(("keys", "length"), [("", -1), (",max_model_len=-1", -1), (",max_model_len=64", 64)])
def test_vllm_takes_the_longest_context_that_fits_unless_told(llama, engine_arguments, keys, length):
    with pytest.raises(IclError, match="can't start"):
        load_model(f"vllm:{llama}{keys}").score([("1", "2")])
    assert engine_arguments["max_model_len"] == length


def test_vllm_gets_the_token_and_its_error_does_not(llama, engine_arguments):
    with pytest.raises(IclError, match="401 for …") as raised:
        load_model(f"vllm:{llama},hf_token=hunter2").score([("1", "2")])
    assert engine_arguments["hf_token"] == "hunter2"
    assert "hunter2" not in str(raised.value) and raised.value.__context__ is None


def test_a_judge_is_refused_the_gpus_that_its_model_holds(monkeypatch):
    replica = SimpleNamespace(run=SimpleNamespace(remote=lambda job: {}))
    ray = SimpleNamespace(
        is_initialized=lambda: True,
        cluster_resources=lambda: {"GPU": 4},
        nodes=lambda: [{"Alive": True, "Resources": {"GPU": 4}}],
        remote=lambda **resources: lambda actor: SimpleNamespace(remote=lambda *arguments: replica),
        get=lambda result: result,
        kill=lambda replica: None,
        exceptions=SimpleNamespace(RayActorError=RuntimeError),
    )
    monkeypatch.setitem(sys.modules, "ray", ray)
    model, judge = (OnRay(load_model(f"scripted:{name}").backend, "auto", 3) for name in ("last", "judge"))
    model.describe()
    with pytest.raises(IclError, match="needs 3 GPUs, and the run's other model leaves 1 free"):
        judge.describe()
    model.release()
    assert judge.describe() == {"replicas": 3}
    judge.release()
