"""What one wrong few-shot example costs a language model.

Exports load on first use: pytest imports this package in every project that has it installed.
"""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "IclError": "errors",
    "NotApplicable": "errors",
    "Model": "models.model",
    "load_model": "models.model",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_EXPORTS[name]}", __name__), name)
