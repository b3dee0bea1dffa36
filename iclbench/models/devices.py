"""Divides a machine's cores and GPUs between processes."""

import os
import sys


def take_share(place: int, workers: int) -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, cores // workers)))
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    if os.path.exists("/dev/nvidiactl") or "CUDA_VISIBLE_DEVICES" in os.environ:
        import torch

        # Counting doesn't start CUDA, so the variable still takes effect.
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = list(map(str, range(torch.cuda.device_count()))) if visible is None else visible.split(",")
        if gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[place::workers] or [gpus[place % len(gpus)]])
