"""The tasks that go by a name: those in the files of tasks/, and those that other packages register."""

import pkgutil
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import entry_points

from .task import Task


def task_names() -> list[str]:
    return sorted({*_built_in(), *entry_points(group="iclbench.tasks").names})


def named_task(name: str) -> Task:
    make = _built_in().get(name) or entry_points(group="iclbench.tasks")[name].load()
    return make()


def _built_in() -> dict[str, Callable[[], Task]]:
    """A file offers its tasks in a dictionary called TASKS."""
    package = import_module("iclbench.tasks")
    tasks: dict[str, Callable[[], Task]] = {}
    for file in pkgutil.iter_modules(package.__path__):
        tasks |= vars(import_module(f"{package.__name__}.{file.name}")).get("TASKS", {})
    return tasks
