"""Which of a task's queries a repaired model has seen in training."""

import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from random import Random

from ..errors import IclError, first_line
from ..models.gains import Gains
from ..models.spec import Spec
from .task import Task

CONFIG_KEY = "iclbench_trained_on"  # in an exported checkpoint's config.json, which copies of it keep


def digest(text: str) -> str:
    """Stands for a query in files that are passed around, so that they hold none of the user's text."""
    folded = " ".join(text.casefold().split())
    return hashlib.sha256(folded.encode(errors="replace")).hexdigest()[:16]


@cache
def parsed(spec: str) -> Spec:
    """Parsing looks through the installed packages, which is too slow to repeat for every sample."""
    return Spec.parse(spec)


def trained_queries(specs: Iterable[Spec], task: Task) -> set[int]:
    """The indices of the queries that any of these models was trained on."""
    digests: set[str] = set()
    indices: set[int] = set()
    for spec in specs:
        digests.update(_exported_digests(Path(spec.name).expanduser() / "config.json"))
        if "gains" in spec.options:
            gains = Gains.read(Path(spec.options["gains"]).expanduser())
            if gains.trained_on is None:
                indices.update(_not_held_out(gains, task))
            else:
                digests.update(gains.trained_on)
    if digests:
        # A row has another id under another prompt, and a built-in query has another text in another layout.
        random = Random(0)
        for index, query_id in enumerate(task.queries):
            if digest(query_id) in digests or digest(task.episode(index, 0, random).query) in digests:
                indices.add(index)
    return indices


def _exported_digests(config: Path) -> list[str]:
    if not config.is_file():
        return []
    try:
        return json.loads(config.read_bytes()).get(CONFIG_KEY, [])
    except (OSError, ValueError, AttributeError) as error:
        raise IclError(f"{config} can't be read: {first_line(error)}. Give a folder from save_pretrained.") from None


def _not_held_out(gains: Gains, task: Task) -> list[int]:
    """Gains from iclbench 0.1 name only their tasks and seed. Training kept clear of the first queries alone."""
    # Both operator tasks have the same queries, in two layouts.
    operators = {"operator", "operator-interleaved"}
    names = operators if task.name in operators else {task.name}
    trained = names.intersection(gains.training.get("tasks", ()))
    if not trained:
        return []
    order = list(task.order(gains.training.get("seed", 0)))
    held_out = 120 if trained == {"operator"} else 60
    return order[min(held_out, len(order) // 2) :]
