"""What the user gave: options on the command line, over keys in the ini file."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from ..errors import IclError
from .ini import find_ini, is_ours, our_keys
from .options import OPTIONS, Option

LIMITS = {"icl_min_corrupted_accuracy", "icl_max_degradation"}
GATES = {"icl_compare", *LIMITS}
YES, NO = ("true", "yes", "on", "y", "t", "1"), ("false", "no", "off", "n", "f", "0")


class Given:
    def __init__(self, parsed: dict[str, Any], ini: Path | None, overrides: Sequence[str]) -> None:
        """`parsed` is the command line, by ini key, with None for what isn't on it. `overrides` are those of -o."""
        self._command = {option.key: parsed[option.key] for option in OPTIONS if parsed[option.key] is not None}
        # As text, because pytest's own conversion ends in a traceback on a value that it can't read.
        self._keys = our_keys(ini) if ini else {}
        self._keys |= dict(pair.partition("=")[::2] for pair in overrides if is_ours(pair))
        self._root = Path(self._keys.pop("icl_root", "") or (ini.parent if ini else Path.cwd()))

    def has_gate(self, hides_tests: bool) -> bool:
        """Whether a gate must run even if none of our tests were collected."""
        if not self._command and self._keys.keys() <= LIMITS and not hides_tests:
            return False  # limits in an ini file and nothing else name no model to check: these are unrelated tests
        return bool(GATES & {*self._command, *self._keys})

    def values(self) -> dict[str, Any]:
        """By the options' names."""
        known = [option.key for option in OPTIONS]
        if unknown := self._keys.keys() - known:  # a limit that is silently ignored would let a release through
            raise IclError(f"Unknown ini key {min(unknown)!r}. Choose from: {', '.join(known)}.")
        values = {}
        for option in OPTIONS:
            if self._keys.get(option.key) or option.key in GATES & self._keys.keys():
                values[option.name] = self._ini_value(option, self._keys[option.key])
            if option.key in self._command:
                value = self._command[option.key]
                values[option.name] = values.get("set", []) + value if option.name == "set" else value
        return values

    def _ini_value(self, option: Option, text: str) -> Any:
        if option.kind == "list":
            lines = [line.strip() for line in text.splitlines() if line.strip()]
            return [self._if_file(line) for line in lines] if option.name in ("model", "task") else lines
        if option.kind == "path" and text not in ("", "none"):
            return os.path.relpath(self._root / os.path.expanduser(text))
        if option.name in ("scorer", "retriever"):
            return self._if_file(text)
        if option.kind in ("number", "flag"):
            text = re.sub(r"\s[#;].*", "", text).strip()  # a trailing comment
        if option.kind == "flag" and text.lower() not in (*YES, *NO):
            raise IclError(f"Bad value {text!r} for {option.key}. Write true or false.")
        return text.lower() in YES if option.kind == "flag" else text

    def _if_file(self, value: str) -> str:
        """A name stays as it is, unless there is such a file beside the ini file."""
        file = re.sub(r"(?<=\.py):\w+$", "", value.split(",")[0])
        return os.path.relpath(self._root / value) if os.path.exists(self._root / file) else value


def check_ini_was_found(words: Sequence[str], folder: Path, used: Path | None) -> None:
    """pytest takes `--icl-out DIR` for an option and a test path, and looks for its ini file there."""
    flags = {option.flag for option in OPTIONS if option.kind != "flag"}
    for flag, value in pairwise(words):
        if flag in flags and os.path.exists(value) and (ini := find_ini(folder)) and ini != used and our_keys(ini):
            raise IclError(f"pytest took the value of {flag} for a test path, and missed {ini}. Write {flag}=VALUE.")
