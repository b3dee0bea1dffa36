"""The two ways in which work stops without being a bug."""

from importlib import import_module
from typing import Any


class IclError(Exception):
    """Bad input or a missing resource. The message names the cause and the remedy, and is shown without a traceback."""


class NotApplicable(IclError):
    """This model, backend or task can't show what was asked for."""


def require(module: str, extra: str) -> Any:
    """Import an optional dependency."""
    try:
        return import_module(module)
    except ImportError as error:
        raise IclError(f"{module} can't be imported ({error}). Install iclbench with its [{extra}] extra.") from None


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300]
