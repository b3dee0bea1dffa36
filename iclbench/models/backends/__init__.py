"""A module here that sets `BACKEND` to its class is the backend of that name.

Other packages register theirs under the `iclbench.backends` entry point.
"""

import pkgutil
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

ENTRY_POINTS = "iclbench.backends"


def backend_class(name: str) -> Any:
    """None if there is no such backend. Imports only the one that is asked for."""
    if name in _module_names():
        module = import_module(f"{__name__}.{name}")
        if hasattr(module, "BACKEND"):
            return module.BACKEND
    registered = entry_points(group=ENTRY_POINTS)
    return registered[name].load() if name in registered.names else None


def backend_names() -> list[str]:
    built_in = {name for name in _module_names() if backend_class(name)}
    return sorted(built_in | entry_points(group=ENTRY_POINTS).names)


def _module_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]
