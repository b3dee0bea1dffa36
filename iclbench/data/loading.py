"""From what a user typed to a task: a registered name, a data file, a task file, or `file.py:name`."""

import runpy
from copy import copy
from pathlib import Path
from typing import Any

from ..errors import IclError
from ..models.model import Model, load_model
from ..retrieval.features import TFIDF
from ..trials.answers.scorers import scorer_for
from ..trials.episode import FEWEST_SHOTS
from ..trials.registry import named_task, task_names
from ..trials.settings import Settings, preset
from ..trials.study import Study
from ..trials.task import Task
from .prompts.prompt_task import prompt_task
from .retrieval_tasks import retrieval_task
from .table_tasks import table_task
from .tables import SUFFIXES
from .taskfile import TaskFile


def load_task(source: str | Path, settings: Settings | None = None) -> Task:
    """A data file is checked against the number of shots in `settings`."""
    source, settings = str(source), settings or preset()
    names = task_names()
    if source in names:
        return named_task(source)
    script, _, name = source.rpartition(":")
    if script.endswith(".py"):
        return _from_python(Path(script), name)
    path = Path(source).expanduser()
    if not path.suffix:
        raise IclError(
            f"Unknown task {source!r}. Choose from {', '.join(names)}, or give a file ({', '.join(SUFFIXES)}, .toml)."
        )

    file = describe(path)
    name = file.name or path.stem
    if file.data:
        task = _from_data(file.data, _with_options(file, settings), name, settings)
    elif file.base in names:
        task = load_task(file.base)
        task.base_name = task.name
    else:
        raise IclError(f"{path}: the base {file.base!r} is none of the tasks {', '.join(names)}.")
    task.name = name
    task.scorer = file.scorer or task.scorer
    _reword(task, file.wording)
    if file.base:
        _check_fields(task, path)
    return task


def load_tasks(settings: Settings) -> list[Task]:
    tasks = [load_task(source, settings) for source in settings.tasks]
    names = [task.name for task in tasks]
    if twice := [name for name in names if names.count(name) > 1]:
        raise IclError(f"Two tasks are called {twice[0]!r}. Rename a file, or set `name` in a task file.")
    _check_options_apply(settings, tasks)
    return tasks


def load_study(model: Model, task: str | Path | Task, preset_name: str = "quick", **changes: Any) -> Study:
    """A model on a task, as the benchmarks see it. `changes` are settings, such as queries=30 or mode="generate"."""
    function = changes.pop("scorer") if callable(changes.get("scorer")) else None  # settings hold only text
    settings = preset(preset_name).updated(**changes)
    if not isinstance(task, Task):
        task = load_task(task, settings)
        _check_options_apply(settings, [task])
    if function:
        task = copy(task)
        task.scorer = function
    if settings.scorer or task.scorer:
        scorer_for(task, settings)  # refuses a scorer that doesn't fit, before any work
    judge = load_model(settings.judge) if settings.judge else None
    return Study(model, task, settings, judge)


def describe(path: Path) -> TaskFile:
    return TaskFile.read(path) if path.suffix.lower() == ".toml" else TaskFile(data=path)


def _check_options_apply(settings: Settings, tasks: list[Task]) -> None:
    _check_retrieval_applies(settings, tasks)
    for task in tasks:
        _check_doses(settings, task)
    if any(task.is_sample for task in tasks):
        return
    options = {"examples": settings.examples, "prompt": settings.prompt}
    options |= {"input": ",".join(settings.input), "output": settings.output}
    for option, value in options.items():
        if value:
            raise IclError(f"--icl-{option} needs a file of test queries too. Give it with --icl-task.")


def _check_retrieval_applies(settings: Settings, tasks: list[Task]) -> None:
    if any(task.retrieval for task in tasks):
        return
    if settings.select == "similar" or settings.pool or settings.neighbours:
        raise IclError("Retrieving examples needs a file of labelled test rows. Give it with --icl-task.")
    if settings.retriever != TFIDF or settings.wrong_label:
        option = "wrong-label" if settings.wrong_label else "retriever"
        raise IclError(f"--icl-{option} applies to retrieved examples. Add --icl-select=similar.")


def _check_doses(settings: Settings, task: Task) -> None:
    shots = task.fixed_shots or settings.shots[0]
    if settings.wrong and max(settings.wrong) > shots:
        raise IclError(
            f"{max(settings.wrong)} examples can't be wrong, as {task.name} has {shots} shots. "
            "Lower --icl-wrong, or use more shots."
        )
    if settings.noise and task.fixed_shots:
        raise IclError(f"--icl-noise is a share of a pool, and {task.name} has fixed examples. Use --icl-wrong.")


def _with_options(file: TaskFile, settings: Settings) -> TaskFile:
    """Options fill in what a task file leaves open."""
    file = file.model_copy()
    file.input = file.input or list(settings.input)
    if not file.output and settings.output:
        file.output = [settings.output]
    if not file.examples and settings.examples:
        file.examples = Path(settings.examples).expanduser()
    # An edited prompt is what a pull request tests, so the option must never be passed over.
    if settings.prompt:
        file.prompt = Path(settings.prompt).expanduser()
    if settings.pool:
        file.pool = Path(settings.pool).expanduser()
    if settings.neighbours:
        file.neighbours = Path(settings.neighbours).expanduser()
    file.select = settings.select or file.select
    return file


def _from_data(path: Path, file: TaskFile, name: str, settings: Settings) -> Task:
    shots = max(settings.shots_on(name))
    if file.select == "random" and (source := file.pool or file.neighbours):
        raise IclError(f"{source} is for retrieving examples, and these are to be random. Use --icl-select=similar.")
    if file.select == "similar" or file.pool or file.neighbours:
        return retrieval_task(path, file, shots, settings)
    if file.prompt:
        return prompt_task(file.prompt, path, file, settings)
    return table_task(path, file, shots, settings)


def _reword(task: Task, changes: dict[str, Any]) -> None:
    task.wording = task.wording.reworded(changes)
    task.paper_wording = task.paper_wording and task.paper_wording.reworded(changes)
    if changes.get("continuation", task.wording.continuation) != task.wording.continuation:
        note = f"The continuation doesn't match the demonstration, so {task.wording.continuation!r} is scored instead."
        task.notes = [*task.notes, note]


def _from_python(path: Path, name: str) -> Task:
    if not path.is_file():
        raise IclError(f"There is no file {path}. Check the path.")
    make = runpy.run_path(str(path)).get(name)
    task = make() if callable(make) else None
    if not isinstance(task, Task):
        raise IclError(f"{path} defines no task called {name!r}. Name a subclass of iclbench.Task.")
    _check_fields(task, path)
    return task


def _check_fields(task: Task, path: Path) -> None:
    """For tasks that come from no table."""
    for name in task.wording.columns:
        episode = task.draw(0, FEWEST_SHOTS, seed=0)
        if name not in episode.columns and name not in episode.demos[0].columns:
            raise IclError(f"{path}: {{{name}}} is not a field. Use {{input}}, and write a literal brace twice.")
