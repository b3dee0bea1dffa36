"""A module here that sets `BACKEND` to its class is the backend of that name.

Other packages register theirs under the `iclbench.backends` entry point.
"""

import pkgutil
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

from ...errors import IclError

ENTRY_POINTS = "iclbench.backends"


def backend_class(name: str) -> Any:
    """Imports only the backend that is asked for."""
    if name in _module_names() and (built_in := _declared_in(name)):
        return built_in
    registered = entry_points(group=ENTRY_POINTS)
    if name in registered.names:
        return registered[name].load()
    names = registered.names | set(filter(_declared_in, _module_names()))
    raise IclError(f"Unknown backend {name!r}. Choose from: {', '.join(sorted(names))}.")


def _module_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def _declared_in(module_name: str) -> Any:
    return vars(import_module(f"{__name__}.{module_name}")).get("BACKEND")
