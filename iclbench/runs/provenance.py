"""What is needed to repeat a run."""

import platform
import shlex
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import psutil

from ..trials.settings import Settings, preset

LIBRARIES = ("iclbench", "torch", "transformers", "vllm", "openai", "numpy", "scikit-learn", "pytest")
_OPTIONS = {"models": "model", "tasks": "task"}
_OWN_OPTION = (
    "queries",
    "cap_factor",
    "shots",
    "seed",
    "mode",
    "judge",
    "margin",
    "examples",
    "prompt",
    "select",
    "pool",
    "retriever",
    "neighbours",
    "wrong_label",
    "wrong",
    "noise",
    "input",
    "output",
    "scorer",
    "readout",
    "max_tokens",
)


def command(settings: Settings, extra: list[str]) -> str:
    """The shortest command that gives these settings, whatever ini file or baseline they came from."""
    words = ["iclbench", "run", f"--icl-preset={settings.preset}"]
    wanted, base = settings.model_dump(), preset(settings.preset)
    for name, option in _OPTIONS.items():
        words += [f"--icl-{option}={item}" for item in wanted.pop(name)]
    with_option = {name: wanted[name] for name in _OWN_OPTION if wanted[name] != getattr(base, name)}
    implied = base.updated(tasks=settings.tasks, **with_option).model_dump()
    words += [f"--icl-{name.replace('_', '-')}={_typed(value)}" for name, value in with_option.items()]
    words += [f"--icl-set={name}={_typed(value)}" for name, value in wanted.items() if value != implied[name]]
    return shlex.join(words + extra)


def _typed(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{key}:{inner}" for key, inner in value.items()]
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else "none" if value is None else str(value)


def environment() -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for name in LIBRARIES:
        try:
            versions[name] = version(name)
        except PackageNotFoundError:
            continue
    memory = psutil.virtual_memory().total / (1 << 30)
    hardware = f"{platform.system()} {platform.machine()}, {psutil.cpu_count()} cores, {memory:.0f} GiB"
    return {"date": datetime.now(UTC).isoformat(timespec="seconds"), "versions": versions, "hardware": hardware}
