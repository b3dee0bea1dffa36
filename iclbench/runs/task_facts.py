"""What a run stores about each of its tasks, under `provenance.tasks`."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..errors import IclError, first_line
from ..trials.accuracy import chance
from ..trials.answers.function import function_name
from ..trials.registry import task_names
from ..trials.sample import Sample
from .run import Run
from .stored import Stored


class FixedExample(Stored):
    input: str
    answer: str
    wrong: str  # its answer when it is made wrong


class TaskFacts(Stored):
    """Format 1 lacks the fields that have defaults."""

    notes: list[str]
    shots: int
    episodes: list[str]  # the main sweep's, as QUERY#ROLLOUT
    is_sample: bool = False
    available: int | None = None  # how many queries the task has
    chance: float = 0.0
    scorer: str | None = None
    inputs: dict[str, str] = {}  # by query id, where the two differ: a table of rules asks one row several times
    trained_on: list[str] = []  # queries that were left out, because a repaired model has seen them
    fixed_prompt: bool = False  # every prompt shows the same examples
    examples: list[FixedExample] = []
    prompt_parts: dict[str, str] = {}  # the rest of a user's prompt
    retrieval: dict[str, str] = {}  # how examples were retrieved, if they were


def task_facts(sample: Sample) -> dict[str, Any]:
    return facts_of_sample(sample).model_dump()


def facts_of_sample(sample: Sample) -> TaskFacts:
    task, episodes = sample.task, sample.episodes()
    facts = TaskFacts(
        notes=list(task.notes),
        shots=sample.shots[0],
        episodes=[f"{episode.query_id}#{episode.rollout}" for episode in episodes],
        is_sample=sample.is_of_rows,
        available=len(task.queries),
        chance=chance(episodes, among_candidates=not task.open_answers),
        scorer=_identified(sample.settings.scorer or task.scorer),
        trained_on=[task.queries[index] for index in sorted(sample.trained_on)],
        fixed_prompt=bool(task.fixed_shots),
        prompt_parts=dict(task.prompt_parts),
        retrieval=dict(task.retrieval),
    )
    if facts.trained_on:
        facts.notes.append(f"{task.name}: set aside {len(facts.trained_on)} queries that a model was trained on.")
    if facts.is_sample:
        facts.inputs = {episode.query_id: episode.query for episode in episodes if episode.query != episode.query_id}
    if facts.fixed_prompt:
        for demo in episodes[0].demos:
            facts.examples.append(FixedExample(input=demo.input, answer=demo.answer, wrong=demo.wrong))
    return facts


def facts_of_run(run: Run, task: str) -> TaskFacts:
    try:
        facts = TaskFacts.model_validate(run.results.provenance["tasks"][task])
    except ValidationError as error:
        raise IclError(f"{run.folder} is damaged: {first_line(error)}. Restore it, or run again.") from None
    if run.results.format == 1:
        facts.is_sample = task not in task_names()
        facts.fixed_prompt = any(note.startswith("Every prompt shows the same") for note in facts.notes)
    return facts


def retrieval_differences(baseline: TaskFacts, candidate: TaskFacts) -> list[str]:
    """In words, why the two retrieve other examples, or make them wrong in other ways."""
    before, now = baseline.retrieval, candidate.retrieval
    if bool(before) != bool(now):
        return [f"examples are retrieved {'there and not here' if before else 'here and not there'}"]
    differences = []
    for name, value in now.items():
        if before.get(name) != value:
            differences.append(f"the {name} is {before.get(name)} there and {value} here")
    return differences


def _identified(scorer: str | Callable[..., object] | None) -> str | None:
    """A Python scorer is known by its code, wherever the file lies."""
    if callable(scorer):
        scorer = function_name(scorer)
    script, _, function = (scorer or "").rpartition(":")
    path = Path(script).expanduser()
    if path.suffix != ".py" or not path.is_file():
        return scorer
    code = path.read_bytes().replace(b"\r\n", b"\n")
    return f"{function} (code {hashlib.sha256(code).hexdigest()[:8]})"
