"""What a run is asked to do, as the command line, an ini file or a Python call says it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import IclError
from ..models.cache import default_folder
from ..trials.settings import Settings

LIMITS = ("min_corrupted_accuracy", "max_degradation")


@dataclass(frozen=True)
class Options:
    preset: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # those that were given
    out: Path | None = None
    baseline: Path | None = None
    limits: dict[str, float] = field(default_factory=dict)
    strict: bool = False
    cache: Path | None = None
    resume: bool = False  # reuse the answers that a server gave to an unfinished run
    ray: str | None = None
    replicas: int = 1
    plan: bool = False
    show: bool = False
    figures: bool = True


def parse_options(given: dict[str, Any]) -> Options:
    """From the values of --icl- options, by their names with underscores. Numbers may still be text."""
    for name, value in given.items():
        if value in ("", []) or (isinstance(value, list) and "" in value):  # as from an unset variable
            raise IclError(f"--icl-{name.replace('_', '-')} is empty. Give it a value, or leave it out.")
    settings = {name: value for name, value in given.items() if name in Settings.model_fields and name != "preset"}
    for name in ("model", "task"):
        if name in given:
            settings[f"{name}s"] = tuple(dict.fromkeys(given[name]))
    if "shots" in given:
        settings["shots"] = ",".join(given["shots"])
    for pair in given.get("set", ()):
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals or key in ("preset", "models", "tasks"):
            raise IclError(f"--icl-set takes KEY=VALUE, for settings without an option of their own, not {key!r}.")
        settings[key.replace("-", "_")] = None if value.lower() == "none" else value
    if "replicas" in given and "ray" not in given:
        raise IclError("--icl-replicas needs a Ray cluster. Add --icl-ray ADDRESS.")
    return Options(
        preset=given.get("preset"),
        settings=settings,
        out=as_path(given.get("out")),
        baseline=None if given.get("compare") == "none" else as_path(given.get("compare")),
        limits=parse_limits(given),
        strict=given.get("strict", False),
        cache=None if given.get("no_cache") else as_path(given.get("cache", default_folder())),
        resume=given.get("resume", False),
        ray=given.get("ray"),
        replicas=_number("replicas", given.get("replicas", 1), int, 1, 10_000),
        plan=given.get("plan", False),
        show=given.get("show", False),
    )


def parse_limits(given: dict[str, Any]) -> dict[str, float]:
    return {name: _number(name, given[name], float, 0, 1) for name in LIMITS if given.get(name) is not None}


def as_path(value: str | Path | None) -> Path | None:
    if value == "":
        raise IclError("A folder's name is empty. Give one, or leave the option out.")
    return None if value is None else Path(value).expanduser()


def _number(name: str, value: Any, kind: type, least: int, most: int) -> Any:
    try:
        if least <= kind(value) <= most:
            return kind(value)
    except ValueError:
        pass
    raise IclError(f"Bad value {value!r} for {name}. Give a plain number from {least} to {most}.")
