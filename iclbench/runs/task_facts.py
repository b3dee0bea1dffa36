"""What a run stores about each of its tasks, under `provenance.tasks`."""

from typing import Any

from ..trials.sample import Sample


def task_facts(sample: Sample) -> dict[str, Any]:
    return {
        "notes": list(sample.task.notes),
        "shots": sample.shots[0],
        "episodes": [f"{episode.query_id}#{episode.rollout}" for episode in sample.episodes()],
    }
