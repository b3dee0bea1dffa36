"""Reads the tasks' data files."""

import tomllib
from importlib.resources import files
from typing import Any

from iclbench.trials.task import Task
from iclbench.trials.wording import Wording


def configure(task: Task, *names: str) -> dict[str, Any]:
    """Give a task the wording and notes in these files, later ones overriding. Returns the rest of their content."""
    content: dict[str, Any] = {"wording": {}, "paper_wording": {}, "notes": []}
    for name in names:
        for key, value in tomllib.loads((files(__package__) / f"{name}.toml").read_text(encoding="utf-8")).items():
            if key == "notes":
                content[key] += value
            elif key in ("wording", "paper_wording"):
                content[key] |= value
            else:
                content[key] = value
    task.name, task.notes = names[-1], content["notes"]
    task.wording = Wording(**content["wording"])
    task.paper_wording = Wording(**content["wording"] | content["paper_wording"])
    return content
