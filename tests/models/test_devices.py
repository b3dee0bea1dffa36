"""Where tensors lie: on pretend devices, and on a real GPU where there is one."""

import os
from dataclasses import replace

import numpy as np
import pytest
import tiny as tiny_models
import torch
from accelerate.hooks import AlignDevicesHook, add_hook_to_module
from pretend_devices import PretendDevices

from iclbench import IclError, load_model
from iclbench.models import devices
from iclbench.models.requests import (
    Capture,
    Generate,
    Head,
    HeadMask,
    Inspect,
    LayerSpan,
    PatchSpans,
    PatchSweep,
    Prompt,
    Readout,
    Score,
    Steering,
    Train,
)

GIB = 1 << 30
PROMPT, OTHER = Prompt.of("A shared opening. 1 + 2 ="), Prompt.of("A shared opening. 1 + 3 =")
MEAN = HeadMask((Head(2, 1),), fill=((0.5,) * 8,))
STEERING = Steering(2, (0.5, -0.5) * 16)
PARTS = ("residual", "lens", "attribution", "allocation", "sensitivity", "means")
REQUESTS = [
    *(Score(prompt, (" 3", " 45"), mask) for prompt in (PROMPT, OTHER) for mask in (None, MEAN, STEERING)),
    Generate(PROMPT, 2),
    Generate(OTHER, 4, mask=MEAN),
    Generate(OTHER, 3, mask=STEERING),
    Capture(PROMPT, ("residual", "heads", "attention")),
    Inspect(PROMPT, (OTHER,), PARTS, Readout("answer", (" 3", " 4")), ((2, 8),), None, (" 3", " 4")),
    PatchSweep(PROMPT, OTHER, (" 3", " 4"), ("residual", "head", "mlp")),
    PatchSpans(PROMPT, OTHER, (" 3", " 4"), (LayerSpan("mlp", "swapped word", range(3)),)),
    Train(((Score(PROMPT, (" 3", " 4")),),), ("Some text",), 0.05, 1.0),
]


@pytest.fixture
def pretend(monkeypatch):
    mode = PretendDevices()
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (8 * GIB, 16 * GIB))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 3 * GIB)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 1 * GIB)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: mode.capability)
    return mode


def placed(folder, mode, first, rest=None, dtype=torch.float32):
    """With `rest`, the last block, the final norm and the output layer lie on those, as accelerate would put them."""
    plain = tiny_models.Plain(folder)
    module = plain.module.to(dtype)
    mode.place(module, first)
    if rest:
        parts = [(block, first) for block in plain.blocks[:-1]]
        for part, device in [*parts, *zip([plain.blocks[-1], module.model.norm, module.lm_head], rest, strict=True)]:
            hook = AlignDevicesHook()
            add_hook_to_module(part, hook)
            hook.execution_device = torch.device(device)
            mode.place(part, device)
    return load_model(module, tokenizer=plain.tokenizer)


def results_in_small_batches(model, requests):
    model.backend.version()
    engine = model.backend.engine
    assert engine.shares_prefixes
    engine.budget = replace(engine.budget, batch_tokens=20)
    return model.run(requests)


def assert_close(results, expected, tolerance):
    for result, wanted in zip(results, expected, strict=True):
        if isinstance(wanted, dict):
            for name in wanted:
                np.testing.assert_allclose(result[name], wanted[name], atol=tolerance, err_msg=name)
        elif isinstance(wanted, list):
            assert result == pytest.approx(wanted, abs=tolerance)
        else:
            assert (result.text, result.entropy) == (wanted.text, pytest.approx(wanted.entropy, abs=tolerance))


@pytest.fixture(scope="module")
def on_cpu(llama):
    return load_model(f"{llama},device_map=cpu").run(REQUESTS)


@pytest.mark.parametrize(
    ("first", "rest"), [("cuda:0", None), ("mps", None), ("cuda:0", ["cuda:1", "cuda:2", "cuda:2"])]
)
def test_every_request_equals_the_cpus_result(llama, on_cpu, pretend, first, rest):
    model = placed(llama, pretend, first, rest)
    with pretend:
        results = results_in_small_batches(model, REQUESTS)
    assert pretend.syncs
    assert_close(results, on_cpu, 1e-3)


@pytest.mark.parametrize("capability", [(7, 5), (9, 0)])
def test_bfloat16_on_old_and_new_gpus(llama, pretend, capability):
    expected = load_model(f"{llama},dtype=bfloat16,device_map=cpu").run(REQUESTS)
    pretend.capability = capability
    model = placed(llama, pretend, "cuda:0", dtype=torch.bfloat16)
    with pretend:
        results = results_in_small_batches(model, REQUESTS)
    assert_close(results, expected, 0.5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("float16", 0.1), ("bfloat16", 0.5)])
def test_every_request_on_a_real_gpu(llama, on_cpu, dtype, tolerance):
    model = load_model(f"{llama},dtype={dtype}")
    assert model.backend.engine.device.type == "cuda"
    assert_close(results_in_small_batches(model, REQUESTS), on_cpu, tolerance)


def test_the_pretence_refuses_mixed_devices(pretend):
    with pretend, pytest.raises(AssertionError, match="mixes"):
        torch.ones(2, device="cuda:0") + torch.ones(2)


def test_masks_add_no_sync_to_a_decoding_step(llama, pretend):
    heads = [Head(layer, index) for layer in range(3) for index in range(4)]
    masks = [HeadMask((head,)) for head in heads] + [HeadMask((head,), fill=((0.1,) * 8,)) for head in heads[:7]]
    model = placed(llama, pretend, "cuda:0")

    def syncs_in_four_steps(masks):
        counts = []
        for tokens in (2, 6):
            before = pretend.syncs
            requests = [Generate(Prompt.of(f"Row {row}"), tokens, mask=mask) for row, mask in enumerate(masks)]
            assert all(reply.cut_off for reply in model.backend.compute(requests))
            counts.append(pretend.syncs - before)
        return counts[1] - counts[0]

    with pretend:
        model.score([("Load", " it")])
        assert syncs_in_four_steps(masks) == syncs_in_four_steps([None] * 19) <= 4 * 4


def test_blocks_that_torch_holds_for_reuse_count_as_free(pretend):
    assert devices.free_bytes(["cuda:0"]) == [10 * GIB]


def test_workers_get_their_own_gpus_or_a_refusal(monkeypatch):
    monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": "0,1,2,3"})
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    devices.take_share(1, 2)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "1,3"
    devices.refuse_shared_gpu()
    devices.take_share(2, 3)
    with pytest.raises(IclError, match=r"more workers than GPUs.*-n 2"):
        devices.refuse_shared_gpu()
