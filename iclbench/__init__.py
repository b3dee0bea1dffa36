"""What one wrong few-shot example costs a language model.

Exports load on first use: pytest imports this package in every project that has it installed.
__init__.pyi gives editors and type checkers the same names.
"""

from importlib import import_module
from typing import Any

_NAMES_BY_MODULE = {
    "errors": ["IclError", "NotApplicable"],
    "models.model": ["Model", "load_model"],
    "data.loading": ["load_study", "load_task"],
    "retrieval.pool": ["Pool"],
    "retrieval.task": ["Retrieved"],
    "runs.run": ["Run", "load_run"],
    "reports.plotting": ["list_figures", "plot", "plot_table"],
    "findings.benchmark": ["Benchmark", "Claim"],
    "findings.criterion": ["above", "below", "negative", "positive", "within"],
    "findings.finding": ["Finding"],
    "findings.suite": ["run"],
    "stats.intervals": ["Estimate", "difference", "mean", "proportion"],
    "trials.accuracy": ["accuracy", "against_clean"],
    "trials.condition": ["Condition", "Treatment"],
    "trials.episode": ["Demo", "Episode", "Trial"],
    "trials.study": ["Study"],
    "trials.task": ["Task"],
    "trials.wording": ["Wording"],
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
