"""What one wrong few-shot example costs a language model.

Exports load on first use: pytest imports this package in every project that has it installed.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "errors": ["IclError", "NotApplicable"],
    "models.model": ["Model", "load_model"],
    "data.loading": ["load_task", "load_study"],
    "runs.run": ["load_run"],
    "runs.finding": ["Finding"],
    "stats.intervals": ["Estimate", "difference", "mean", "proportion"],
    "stats.verdicts": ["above", "below", "within"],
    "trials.episode": ["Demo", "Episode", "Trial"],
    "trials.condition": ["Condition", "Treatment"],
    "trials.accuracy": ["accuracy", "against_clean"],
    "trials.study": ["Study"],
    "trials.task": ["Task"],
    "trials.wording": ["Wording"],
}
_EXPORTS = {name: module for module, names in _MODULES.items() for name in names}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_EXPORTS[name]}", __name__), name)
