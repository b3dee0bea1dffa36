"""A candidate's settings, which default to its baseline's."""

from typing import Any

from ..errors import IclError
from ..models.spec import Spec
from ..runs.run import Run
from ..trials.settings import Settings, preset

HARMLESS_KEYS = {"dtype", "revision", "chat", "device_map", "gains", "memory_mb", "tensor_parallel_size"}


def inherited_settings(baseline: Run, preset_name: str | None, changes: dict[str, Any]) -> Settings:
    """`changes` are the settings that the user gave."""
    before = baseline.settings
    _refuse_to_inherit(baseline, changes)
    if preset_name not in (None, before.preset):
        before = preset(preset_name).updated(models=before.models, tasks=before.tasks, examples=before.examples)
    return before.updated(**changes)


def _refuse_to_inherit(baseline: Run, changes: dict[str, Any]) -> None:
    """A run folder may come from anywhere. It must not run code here, or choose where a key is sent."""
    before = baseline.settings
    specs = [("model", spec) for spec in before.models if "models" not in changes]
    specs += [("judge", before.judge)] if before.judge and "judge" not in changes else []
    risky = [(o, s) for o, s in specs if s.startswith("openai:") or set(Spec.parse(s).options) - HARMLESS_KEYS]
    risky += [("task", task) for task in before.tasks if ".py:" in task and "tasks" not in changes]
    for option, value in risky:
        raise IclError(f"The baseline's {option} {value} is not taken over unasked. Name it with --icl-{option}.")
