"""From what a user typed to a task: a registered name, a data file, a task file, or `file.py:name`."""

import runpy
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from ..errors import IclError
from ..models.model import Model, load_model
from ..trials.settings import Settings, preset
from ..trials.study import Study
from ..trials.task import Task
from ..trials.wording import Wording
from . import kinds
from .examples import read_examples
from .tables import READERS
from .taskfile import TaskFile


def load_task(source: str | Path, settings: Settings | None = None) -> Task:
    """A data file is checked against the number of shots in `settings`."""
    source, settings = str(source), settings or preset()
    registered = entry_points(group="iclbench.tasks")
    if source in registered.names:
        return registered[source].load()()
    script, _, name = source.rpartition(":")
    if script.endswith(".py"):
        return _from_python(Path(script), name)
    path = Path(source).expanduser()
    if not path.suffix:
        raise IclError(
            f"Unknown task {source!r}. Choose from {', '.join(sorted(registered.names))}, "
            f"or give a file ({', '.join(READERS)}, .toml)."
        )
    file = describe(path)
    name = file.name or path.stem
    task = load_task(file.base) if file.base in registered.names else _from_data(file, name, settings)
    task.name = name
    task.wording = Wording(**task.wording.model_dump() | file.wording)
    task.paper_wording = task.paper_wording and Wording(**task.paper_wording.model_dump() | file.wording)
    return task


def load_tasks(settings: Settings) -> list[Task]:
    tasks = [load_task(source, settings) for source in settings.tasks]
    names = [task.name for task in tasks]
    if twice := [name for name in names if names.count(name) > 1]:
        raise IclError(f"Two tasks are called {twice[0]!r}. Rename a file, or set `name` in a task file.")
    if settings.examples and not any(task.fixed_shots for task in tasks):
        raise IclError("--icl-examples needs a file of test queries too. Give it with --icl-task.")
    return tasks


def load_study(model: Model, task: str | Path | Task, preset_name: str = "quick", **changes: Any) -> Study:
    """A model on a task, as the benchmarks see it. `changes` are settings, such as queries=30 or mode="generate"."""
    settings = preset(preset_name).updated(**changes)
    judge = load_model(settings.judge) if settings.judge else None
    return Study(model, task if isinstance(task, Task) else load_task(task, settings), settings, judge)


def describe(path: Path) -> TaskFile:
    return TaskFile.read(path) if path.suffix.lower() == ".toml" else TaskFile(data=path)


def _from_python(path: Path, name: str) -> Task:
    if not path.is_file():
        raise IclError(f"There is no file {path}. Check the path.")
    make = runpy.run_path(str(path)).get(name)
    task = make() if callable(make) else None
    if not isinstance(task, Task):
        raise IclError(f"{path} defines no task called {name!r}. Name a subclass of iclbench.Task.")
    return task


def _from_data(file: TaskFile, name: str, settings: Settings) -> Task:
    if not file.data:
        raise IclError(f"The task file's base {file.base!r} is no registered task. Try operator or fake-word.")
    data = read_examples(file.data, file.input, file.outputs)
    kind, shots = file.kind or data.kind, max(settings.shots_on(name))
    if (kind == "rules") != (len(data.outputs) > 1):
        raise IclError(
            f"{file.data}: kind {kind!r} doesn't fit {len(data.outputs)} answer columns. Only rules has several."
        )
    examples_path = file.examples or settings.examples
    examples = read_examples(Path(examples_path), file.input, file.outputs) if examples_path else None
    if kind == "labels":
        if examples:
            examples.unify_labels()
        data.unify_labels(examples.answers.unique().tolist() if examples else ())
    data.drop_repeats()
    data.require(2, "a test")
    if kind != "rules" and data.answers.nunique() < 2:
        raise IclError(
            f"{file.data} has the answer {data.answers.iloc[0]!r} in every row. Add rows with other answers."
        )
    if file.hide_labels and (examples or kind != "labels"):
        raise IclError(f"{file.data}: hide_labels needs labelled rows, and no fixed examples. Remove it.")
    task: Task
    if examples:
        if kind == "rules":
            raise IclError(f"{file.data} has several answer columns. With fixed examples, name one in a task file.")
        task = kinds.Fixed(data, examples, kind == "labels", settings.seed)
    elif kind == "labels":
        task = kinds.Labels(data, shots, file.classes, file.hide_labels)
    else:
        task = kinds.Rules(data, shots) if kind == "rules" else kinds.Mapping(data, shots)
    if kind == "labels":
        task.wording, task.labelled = LABEL_WORDING, True
    return task


LABEL_WORDING = Wording(
    instruction="Label the last text in the same way as the examples.",
    demonstration="Text: {input}\nLabel: {answer}",
    query="Text: {input}\nLabel:",
    answer_format="End with one of these labels in the form <answer>…</answer>: {choices}.",
)
