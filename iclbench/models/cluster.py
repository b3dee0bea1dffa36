"""A model as replicas on a Ray cluster. Ray places them, restarts them and retries their batches."""

import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from ..errors import IclError, first_line, require
from .backend import Backend
from .batching import split
from .requests import Request
from .spec import Spec

RETRIES = 3
BATCHES_EACH = 4  # so that no replica waits long for the last one


class _Replica:
    def __init__(self, spec: Spec, folder: str) -> None:
        with suppress(OSError):  # on a shared file system, relative paths then mean what the user meant
            os.chdir(folder)
        self.backend = spec.open()

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            result = getattr(self.backend, method)(*arguments)
            return {k: v for part in result for k, v in part.items()} if method == "within_memory" else result
        except IclError as error:  # as a value, so that it arrives without Ray's traceback
            return error


class OnRay:
    """Stands in for a backend. Tokenizing stays here; whatever depends on weights or devices goes to a replica."""

    def __init__(self, backend: Backend, address: str, replicas: int) -> None:
        self._backend, self._address, self._count = backend, address, replicas

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def describe(self) -> dict[str, Any]:
        return {**self._ask("describe"), "replicas": self._count}

    @cached_property
    def _fingerprint(self) -> str | None:
        return self._ask("fingerprint")

    def fingerprint(self) -> str | None:
        return self._fingerprint

    def execute(self, requests: Sequence[Request]) -> Iterator[dict[Request, Any]]:
        batches = list(split(requests, lambda request: self._ask("batch_tokens", request), self._count * BATCHES_EACH))
        with self._explained():
            pool = require("ray", "ray").util.ActorPool(self._replicas)
            yield from map(_raised, pool.map_unordered(lambda one, b: one.call.remote("within_memory", b), batches))

    def release(self) -> None:
        for replica in vars(self).pop("_replicas", ()):
            require("ray", "ray").kill(replica)

    def _ask(self, method: str, *arguments: Any) -> Any:
        with self._explained():
            return _raised(require("ray", "ray").get(self._replicas[0].call.remote(method, *arguments)))

    @cached_property
    def _replicas(self) -> list[Any]:
        ray = require("ray", "ray")
        host, _, port = self._address.rpartition(":")
        if port.isdigit():  # Ray itself would go on trying for many minutes
            socket.create_connection((host.removeprefix("ray://").strip("[]"), int(port)), timeout=10).close()
        if not ray.is_initialized():
            os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
            ray.init(self._address, log_to_driver=False, logging_level="ERROR")
        have, options = ray.cluster_resources(), self._backend.spec.options
        on_gpus = "GPU" in have and options.get("device_map") != "cpu"
        kind = "GPU" if on_gpus else "CPU"
        # A replica's share must fit on one node.
        sizes = [int(node["Resources"].get(kind, 0)) for node in ray.nodes() if node["Alive"]]
        share = next((n for n in range(max(sizes), 0, -1) if sum(size // n for size in sizes) >= self._count), 0)
        gpus = share if options.get("device_map") == "auto" else int(options.get("tensor_parallel_size", 1))
        if not share or (on_gpus and gpus > share):
            raise IclError(
                f"The Ray cluster has {sum(sizes)} {kind}s, too few for {self._count} replicas. Ask for fewer."
            )
        # On CPUs a replica reserves half its share, which leaves Ray room to restart those of a lost node.
        wanted = {"num_gpus": gpus} if on_gpus else {"num_cpus": share / 2 if share < 2 else share // 2}
        actor = ray.remote(
            **wanted,
            max_restarts=RETRIES,
            max_task_retries=RETRIES,
            scheduling_strategy="SPREAD",
            runtime_env={"env_vars": {} if on_gpus else {"OMP_NUM_THREADS": str(share)}},
        )(_Replica)
        return [actor.remote(self._backend.spec, os.getcwd()) for _ in range(self._count)]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, require("ray", "ray").exceptions.RayActorError) as error:
            raise IclError(
                f"Ray at {self._address} failed: {first_line(error)} Check `ray status`, and that every node has "
                "iclbench and enough memory. Then run the same command again."
            ) from None


def _raised(result: Any) -> Any:
    if isinstance(result, IclError):
        raise result
    return result
