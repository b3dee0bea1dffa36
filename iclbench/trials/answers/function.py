"""A Python function of the user's as the scorer."""

import inspect
import runpy
from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import IclError, first_line
from .scorer import Reply, Scorer
from .texts import answer_text

_USAGE = "It must take (reply, answer), and return True, False, or None for a reply that it can't read."


class FunctionScorer(Scorer):
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self.function, self.name = function, name
        if not takes_reply_and_answer(function):
            raise IclError(f"The scorer {name} has the wrong parameters. {_USAGE}")

    @classmethod
    def load(cls, path: Path, attribute: str) -> FunctionScorer:
        name = f"{path}:{attribute}"
        if not path.expanduser().is_file():
            raise IclError(f"There is no file {path} for the scorer {name}. Check the path.")
        try:
            function = runpy.run_path(str(path.expanduser())).get(attribute)
        except (Exception, SystemExit) as error:
            raise IclError(f"The scorer's file {path} failed with {_described(error)}. Correct it.") from None
        if not callable(function):
            raise IclError(f"{path} defines no function called {attribute!r}. Name one as FILE.py:FUNCTION.")
        return cls(function, name)

    def read(self, reply: Reply) -> str | None:
        return answer_text(reply)

    def matches(self, reading: str, answer: str, query: str) -> bool | None:
        try:
            verdict = self.function(reading, answer)
        except (Exception, SystemExit) as error:
            raise IclError(
                f"The scorer {self.name} failed with {_described(error)}, on the reply {reading[:80]!r}. "
                "Have it return None for a reply that it can't read."
            ) from None
        if verdict is None:
            return None
        if not isinstance(verdict, Real | np.bool_) or verdict not in (0, 1):
            raise IclError(f"The scorer {self.name} returned {verdict!r:.80}. {_USAGE}")
        return bool(verdict)


def function_name(function: Callable[..., Any]) -> str:
    """As FILE.py:FUNCTION, where the function has a file."""
    if inspect.isfunction(function) or inspect.ismethod(function):
        return f"{inspect.getfile(function)}:{function.__qualname__}"
    return type(function).__qualname__


def takes_reply_and_answer(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind("reply", "answer")
    except TypeError:
        return False
    except ValueError:  # some built-in functions don't say
        return True
    return True


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {first_line(error)}"
