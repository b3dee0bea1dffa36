"""A candidate's settings, which default to its baseline's."""

from pathlib import Path
from typing import Any

from ..data.taskfile import TaskFile
from ..errors import IclError
from ..models.spec import Spec
from ..runs.run import Run
from ..trials.settings import Settings, preset

HARMLESS_KEYS = {"dtype", "revision", "chat", "device_map", "gains", "memory_mb", "tensor_parallel_size"}
SUBJECT = {"models", "tasks", "examples", "prompt", "input", "output", "scorer"}  # no preset chooses these
SUBJECT |= {"select", "pool", "neighbours", "retriever", "wrong_label", "candidates"}


def inherited_settings(baseline: Run, preset_name: str | None, changes: dict[str, Any]) -> Settings:
    """`changes` are the settings that the user gave."""
    before = baseline.settings
    _refuse_to_inherit(before, changes)
    # A baseline can tighten the margin. Only the candidate's own run can loosen it.
    margin = min(before.margin, Settings().margin)
    if preset_name is not None and preset_name != before.preset:
        before = preset(preset_name).updated(**before.model_dump(include=SUBJECT))
    if "prompt" in changes:  # it brings its own examples
        before = before.updated(examples=None)
    elif "examples" in changes:
        before = before.updated(prompt=None)
    return before.updated(**{"margin": margin, **changes})


def _refuse_to_inherit(before: Settings, changes: dict[str, Any]) -> None:
    """A run folder may come from anywhere. It must not run code here, or choose where a key is sent."""
    risky = []
    if "models" not in changes:
        risky += [("model", spec) for spec in before.models if not _is_harmless(spec)]
    if "judge" not in changes and before.judge and not _is_harmless(before.judge):
        risky.append(("judge", before.judge))
    if "tasks" not in changes:
        risky += [("task", task) for task in before.tasks if _runs_code(task)]
    if "scorer" not in changes and before.scorer and _is_python(before.scorer):
        risky.append(("scorer", before.scorer))
    if risky:
        option, value = risky[0]
        raise IclError(f"The baseline's {option} {value} is not taken over unasked. Name it with --icl-{option}.")


def _is_harmless(text: str) -> bool:
    spec = Spec.parse(text)
    return spec.backend != "openai" and "://" not in spec.name and HARMLESS_KEYS.issuperset(spec.options)


def _runs_code(task: str) -> bool:
    """Either the task is Python, or it is a task file that names a Python scorer."""
    path = Path(task).expanduser()
    if path.suffix.lower() == ".toml":
        return _is_python(TaskFile.read(path).scorer or "")
    return _is_python(task)


def _is_python(source: str) -> bool:
    return ".py:" in source.lower()
