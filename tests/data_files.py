"""Tasks from files that a test writes into its working folder."""

import json
import shlex
from pathlib import Path

import pytest

from iclbench import IclError, Trial, load_task
from iclbench.trials.episode import sweep
from iclbench.trials.settings import preset


def task_from(text, name="data.csv", **settings):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return load_task(name, preset().updated(**settings))


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def task_as_advised(text, name):
    """The file is refused. Returns the task that the options in the refusal give, and those options."""
    with pytest.raises(IclError, match="more than one way") as refusal:
        task_from(text, name)
    advice = next(line for line in str(refusal.value).splitlines() if line.startswith("  --icl-"))
    options = dict(option.removeprefix("--icl-").split("=") for option in shlex.split(advice))
    return task_from(text, name, **options), options


def ids(task):
    return [trial.id for trial in sweep(task.draw(index, 4, 0) for index in task.order(0))]


def prompt_text(task, index=0):
    return task.template("compact").leading_to_answer(Trial(task.draw(index, 4, 0)), chat=False).prompt.text
