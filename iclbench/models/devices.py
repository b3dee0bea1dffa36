"""The machine's cores, GPUs and memory."""

import os
import sys
from collections.abc import Iterable
from typing import Any

import psutil

from ..errors import IclError

_TOO_FEW_GPUS = "ICLBENCH_TOO_FEW_GPUS"  # set, to their number, in workers that outnumber them


def prepare_for_torch() -> None:
    """Defaults that torch reads from the environment once, as it loads. The user's own settings stay."""
    if "torch" in sys.modules:
        return
    # A thread that waits for another spins for milliseconds. On a busy machine it takes the core that the other needs.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    # Large tensors come and go all the time, and huge pages spare most of their page faults.
    if os.path.exists("/sys/kernel/mm/transparent_hugepage"):
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def reuse_freed_memory() -> None:
    """glibc maps new pages for any block larger than those freed so far, up to 32 MiB. Freeing one such block now
    spares a first sweep, whose tensors grow from layer to layer, most of its page faults."""
    bytes(31 << 20)


def take_share(place: int, workers: int) -> None:
    """Limit this process, one of several workers, to its own cores and GPUs."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, cores // workers)))
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    gpus = _visible_gpus()
    if gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[place::workers] or [gpus[place % len(gpus)]])
        os.environ[_TOO_FEW_GPUS] = str(len(gpus)) if len(gpus) < workers else ""


def refuse_shared_gpu() -> None:
    """Called before a model loads on a GPU. Workers that share one would each plan with all its memory."""
    if count := os.environ.get(_TOO_FEW_GPUS):
        raise IclError(f"There are more workers than GPUs, so models would take each other's memory. Use -n {count}.")


def _visible_gpus() -> list[str]:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:
        return [gpu for gpu in visible.split(",") if gpu not in ("", "-1")]
    if not os.path.exists("/dev/nvidiactl"):
        return []
    import torch

    # Counting doesn't start CUDA, so the variable still takes effect.
    return [str(index) for index in range(torch.cuda.device_count())]


def free_bytes(devices: Iterable[Any]) -> list[int]:
    """What torch could still allocate on each device."""
    import torch

    amounts = []
    for device in map(torch.device, devices):
        if device.type == "cuda":
            # The driver counts the blocks that torch holds for reuse as taken.
            cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
            amounts.append(torch.cuda.mem_get_info(device)[0] + cached)
        else:  # Apple's GPU shares the machine's memory
            amounts.append(psutil.virtual_memory().available)
    return amounts


def is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, MemoryError):
        return True
    if not isinstance(error, RuntimeError) or "torch" not in sys.modules:
        return False
    from accelerate.utils.memory import should_reduce_batch_size

    return isinstance(error, sys.modules["torch"].OutOfMemoryError) or should_reduce_batch_size(error)
