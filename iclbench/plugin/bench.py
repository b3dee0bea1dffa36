"""What was asked for: options, ini keys and a baseline turned into settings, tasks, models and a gate."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from ..data.loading import load_tasks
from ..errors import IclError
from ..gate.inheriting import inherited_settings
from ..gate.matching import Gate
from ..models.cache import Cache, default_folder
from ..models.cluster import OnRay
from ..models.model import Model
from ..models.spec import Spec
from ..runs.run import load_run
from ..trials.sample import Sample
from ..trials.settings import Settings, preset
from .ini import find_ini, our_keys
from .options import BY_NAME, OPTIONS

PLAIN = (
    "examples",
    "prompt",
    "input",
    "output",
    "scorer",
    "queries",
    "seed",
    "mode",
    "max_tokens",
    "judge",
    "readout",
    "margin",
)
PATHS = ("examples", "prompt", "out", "compare", "cache")
LIMITS = ("min_corrupted_accuracy", "max_degradation")


class Bench:
    def __init__(self, config: pytest.Config) -> None:
        """Everything that can be checked without a model is checked here."""
        self.config = config
        self._check_ini()
        self.baseline = load_run(self.get("compare")) if self.get("compare") else None
        asked = self._settings()
        self.tasks = {task.name: task for task in load_tasks(asked)}
        self.cache = None if self.get("no_cache") else Cache(Path(self.get("cache") or default_folder()).expanduser())
        self.models = {model.name: model for model in map(self._model, asked.models)}
        if len(self.models) < len(asked.models):
            raise IclError("Two models differ only in their credentials. Give one of them.")
        self.judge = self._model(asked.judge) if asked.judge else None
        # From here on the settings hold no credentials, and can be stored.
        self.settings = asked.updated(models=tuple(self.models), judge=self.judge and self.judge.name)
        self.designs = {name: Sample(task, self.settings) for name, task in self.tasks.items()}
        self.limits = {name: self._number(name, float, 0, 1) for name in LIMITS if self.get(name) is not None}
        self.gate = self.baseline and Gate(self.baseline, self.settings, self.designs)

    def get(self, name: str) -> Any:
        """An option's value: from the command line, else from the ini file, else None."""
        key = BY_NAME[name].key
        if (value := self.config.getoption(key)) is not None:
            return value
        try:
            value = self.config.getini(key)
        except (TypeError, ValueError) as error:
            raise IclError(f"Bad value for {key} in the ini file: {error}. Correct it.") from None
        if value and name in PATHS:
            return os.path.relpath(self._root / os.path.expanduser(value))
        if value and name in ("task", "model"):  # a name, unless there is such a file
            return [
                os.path.relpath(self._root / v) if os.path.exists(self._root / v.split(",")[0]) else v for v in value
            ]
        return None if value in ("", []) else value

    @cached_property
    def _root(self) -> Path:
        return Path(self.config.getini("icl_root") or (self.config.inipath or self.config.rootpath / "none").parent)

    def _number(self, name: str, kind: type, least: float, most: float) -> Any:
        try:
            if least <= (number := kind(self.get(name))) <= most:
                return number
        except ValueError:
            pass
        raise IclError(f"Bad value {self.get(name)!r} for {name}. Give a number from {least} to {most}.")

    def _check_ini(self) -> None:
        """A limit that is silently ignored would let a release through."""
        used = self.config.inipath
        given = {
            *(our_keys(used) if used else ()),
            *(o.partition("=")[0] for o in self.config.option.override_ini or ()),
        }
        known = {"icl_root", *(option.key for option in OPTIONS)}
        if unknown := {key for key in given if key.lower().startswith(("icl_", "icl-"))} - known:
            raise IclError(f"Unknown ini key {min(unknown)!r}. Choose from: {', '.join(o.key for o in OPTIONS)}.")
        words = list(self.config.invocation_params.args)
        apart = [
            o.flag
            for o in OPTIONS
            if o.value and o.flag in words[:-1] and os.path.exists(words[words.index(o.flag) + 1])
        ]
        own = find_ini(self.config.invocation_params.dir) if apart and not self.config.option.inifilename else None
        if own and own != used and our_keys(own):
            raise IclError(
                f"pytest took the value of {apart[0]} for a test path, and so missed {own}. Write {apart[0]}=VALUE."
            )

    def _settings(self) -> Settings:
        changes = {name: value for name in PLAIN if (value := self.get(name)) is not None}
        changes |= {f"{name}s": tuple(dict.fromkeys(self.get(name))) for name in ("model", "task") if self.get(name)}
        changes |= {"shots": ",".join(self.get("shots"))} if self.get("shots") else {}
        for pair in [*(self.config.getini("icl_set") or ()), *(self.config.getoption("icl_set") or ())]:
            key, equals, value = (part.strip() for part in pair.partition("="))
            if not equals or key in ("preset", "models", "tasks"):
                raise IclError(f"--icl-set takes KEY=VALUE, for settings without an option of their own, not {pair!r}.")
            changes[key.replace("-", "_")] = None if value.lower() == "none" else value
        if not self.baseline:
            return preset(self.get("preset") or "quick").updated(**changes)
        return inherited_settings(self.baseline, self.get("preset"), changes)

    def _model(self, spec: str) -> Model:
        backend: Any = Spec.parse(spec).open()
        if self.get("replicas") is not None and not self.get("ray"):
            raise IclError("--icl-replicas needs a Ray cluster. Add --icl-ray ADDRESS.")
        if self.get("ray") and backend.spec.backend != "openai" and not self.get("plan"):
            replicas = 1 if self.get("replicas") is None else self._number("replicas", int, 1, 10_000)
            backend = OnRay(backend, self.get("ray"), replicas)
        return Model(backend, None if self.get("plan") else self.cache)

    @property
    def handles(self) -> list[Model]:
        return [*self.models.values(), *filter(None, [self.judge])]
