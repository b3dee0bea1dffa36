"""A model as replicas on a Ray cluster. Ray places them, restarts them and retries their batches."""

import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from ..errors import IclError, first_line, require
from .backend import Backend, open_backend
from .batching import split
from .requests import Request
from .spec import Spec

RETRIES = 3
BATCHES_EACH = 4  # so that no replica waits long for the last one

Job = Callable[[Backend], Any]

_gpus_held: WeakKeyDictionary[OnRay, int] = WeakKeyDictionary()


class _Replica:
    def __init__(self, spec: Spec, folder: str) -> None:
        with suppress(OSError):  # on a shared file system, relative paths then mean what the user meant
            os.chdir(folder)
        self.spec = spec

    @cached_property
    def backend(self) -> Backend:
        return open_backend(self.spec)

    def run(self, job: Job) -> Any:
        try:
            return job(self.backend)
        except IclError as error:  # as a value, so that it arrives without Ray's traceback
            return error


class OnRay:
    """Stands in for a backend. Tokenizing stays here; whatever depends on weights or devices goes to a replica."""

    def __init__(self, backend: Backend, address: str, replicas: int) -> None:
        self._backend, self._address, self._count = backend, address, replicas

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def describe(self) -> dict[str, Any]:
        return {**self._ask(lambda backend: backend.describe()), "replicas": self._count}

    @cached_property
    def _fingerprint(self) -> str | None:
        return self._ask(lambda backend: backend.fingerprint())

    def fingerprint(self) -> str | None:
        return self._fingerprint

    def batch_tokens(self, request: Request) -> int:
        return self._ask(lambda backend: backend.batch_tokens(request))

    def execute(self, requests: Sequence[Request]) -> Iterator[dict[Request, Any]]:
        batches = list(split(requests, self.batch_tokens, self._count * BATCHES_EACH))
        with self._explained():
            pool = self._ray.util.ActorPool(self._replicas)
            for results in pool.map_unordered(_submit, batches):
                yield _unless_error(results)

    def release(self) -> None:
        _gpus_held.pop(self, None)
        for replica in vars(self).pop("_replicas", ()):
            self._ray.kill(replica)

    @property
    def _ray(self) -> Any:
        return require("ray", "ray")

    def _ask(self, job: Job) -> Any:
        with self._explained():
            return _unless_error(self._ray.get(self._replicas[0].run.remote(job)))

    @cached_property
    def _replicas(self) -> list[Any]:
        self._connect()
        actor = self._ray.remote(
            **self._resources(), max_restarts=RETRIES, max_task_retries=RETRIES, scheduling_strategy="SPREAD"
        )(_Replica)
        return [actor.remote(self._backend.spec, os.getcwd()) for _ in range(self._count)]

    def _connect(self) -> None:
        if "@" in self._address or "?" in self._address:  # Ray would quote a credential in its errors
            raise IclError("Give Ray's address as auto, HOST:PORT or ray://HOST:PORT, with no credentials.")
        host, _, port = self._address.rpartition(":")
        if port.isdigit():  # Ray itself would go on trying for many minutes
            socket.create_connection((host.removeprefix("ray://").strip("[]"), int(port)), timeout=10).close()
        if not self._ray.is_initialized():
            os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
            self._ray.init(self._address, log_to_driver=False, logging_level="ERROR")

    def _resources(self) -> dict[str, Any]:
        """What each replica reserves."""
        options = self._backend.spec.options
        on_gpus = "GPU" in self._ray.cluster_resources() and options.get("device_map") != "cpu"
        kind = "GPU" if on_gpus else "CPU"
        node_sizes = [int(node["Resources"].get(kind, 0)) for node in self._ray.nodes() if node["Alive"]]
        share = _largest_share(node_sizes, self._count)
        gpus = share if options.get("device_map") == "auto" else int(options.get("tensor_parallel_size", 1))
        if not share or (on_gpus and gpus > share):
            raise IclError(
                f"The Ray cluster has {sum(node_sizes)} {kind}s, too few for {self._count} replicas. Ask for fewer."
            )
        if not on_gpus:
            # Reserving half the share leaves Ray room to restart the replicas of a lost node.
            cpus = share // 2 or 0.5
            return {"num_cpus": cpus, "runtime_env": {"env_vars": {"OMP_NUM_THREADS": str(share)}}}
        # Ray would wait for ever for GPUs that this same run holds, as when a judge joins the model that it judges.
        free = sum(node_sizes) - sum(_gpus_held.values())
        if free < gpus * self._count:
            raise IclError(
                f"{self._backend.spec} needs {gpus * self._count} GPUs, and the run's other model leaves {free} free. "
                "Ask for fewer replicas, or give the judge as an openai: spec."
            )
        _gpus_held[self] = gpus * self._count
        return {"num_gpus": gpus}

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, self._ray.exceptions.RayActorError) as error:
            raise IclError(
                f"Ray at {self._address} failed: {first_line(error)} Check `ray status`, and that every node has "
                "iclbench and enough memory. Then repeat the command with --icl-resume."
            ) from None


def _largest_share(node_sizes: Sequence[int], replicas: int) -> int:
    """The most devices that each replica can have, all of them on one node. 0 if there are too few."""
    for share in range(max(node_sizes), 0, -1):
        if sum(size // share for size in node_sizes) >= replicas:
            return share
    return 0


def _submit(replica: Any, batch: Sequence[Request]) -> Any:
    def compute(backend: Backend) -> dict[Request, Any]:
        results = {}
        for part in backend.within_memory(batch):
            results.update(part)
        return results

    return replica.run.remote(compute)


def _unless_error(result: Any) -> Any:
    if isinstance(result, IclError):
        raise result
    return result
