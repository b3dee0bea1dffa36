"""The ways in which work stops without being a bug."""

import re
from importlib import import_module
from typing import Any


class IclError(Exception):
    """Bad input or a missing resource. The message names the cause and the remedy, and is shown without a traceback."""

    def __init__(self, message: object = "") -> None:
        super().__init__(printable(str(message)))  # it may quote a file or a server


class NotApplicable(IclError):
    """This model, backend or task can't show what was asked for."""


class NotRun(NotApplicable):
    """These settings leave it out. The message names the option that would run it."""


def require(module: str, extra: str) -> Any:
    """Import an optional dependency."""
    try:
        return import_module(module)
    except ImportError as error:
        raise IclError(f"{module} can't be imported ({error}). Install iclbench with its [{extra}] extra.") from None


def printable(text: str) -> str:
    """Control characters would act on a terminal, and half an emoji can't be written anywhere."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: repr(match[0])[1:-1], text)


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300]
