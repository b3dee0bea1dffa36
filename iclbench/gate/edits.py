"""What differs between two prompts with fixed examples."""

from collections.abc import Mapping, Sequence

from ..runs.gate_results import Edit
from ..runs.task_facts import FixedExample, TaskFacts


def prompt_edits(before: TaskFacts, now: TaskFacts) -> list[Edit]:
    edits = _part_edits(before.prompt_parts, now.prompt_parts)
    if before.examples and now.examples:
        edits += _example_edits(before.examples, now.examples)
    return edits


def partners(before: TaskFacts, now: TaskFacts) -> list[int | None]:
    """For each of the candidate's examples, where the baseline has the same one, made wrong in the same way."""
    if not now.examples:  # format 1 doesn't store them
        return [None] * now.shots
    return _positions(
        _keys(before.examples, "input", "answer", "wrong"), _keys(now.examples, "input", "answer", "wrong")
    )


def _part_edits(before: Mapping[str, str], now: Mapping[str, str]) -> list[Edit]:
    edits = []
    for name in {**before, **now}:
        if name not in before:
            edits.append(Edit(what="Added to the prompt", text=name))
        elif name not in now:
            edits.append(Edit(what="Removed from the prompt", text=name))
        elif before[name] != now[name]:
            edits.append(Edit(what="Changed in the prompt", text=name))
    return edits


def _example_edits(before: Sequence[FixedExample], now: Sequence[FixedExample]) -> list[Edit]:
    """Examples are known by their input. One that takes another's place counts as that one, changed."""
    origins = _positions(_keys(before, "input"), _keys(now, "input"))
    removed = [position for position in range(len(before)) if position not in origins]
    edits = []
    for position, (example, origin) in enumerate(zip(now, origins, strict=True)):
        if origin is None and position in removed:
            removed.remove(position)
            edits.append(Edit(what=f"Example {position + 1} is changed", text=_shown(example)))
        elif origin is None:
            edits.append(Edit(what=f"Example {position + 1} is new", text=_shown(example)))
        elif example.answer != before[origin].answer:
            change = f"{example.answer}, was {before[origin].answer}"
            edits.append(Edit(what=f"Example {position + 1} has another answer", text=change))
    for position in removed:
        edits.append(Edit(what=f"The baseline's example {position + 1} is removed", text=_shown(before[position])))
    kept = [origin + 1 for origin in origins if origin is not None]
    if kept != sorted(kept):
        edits.append(Edit(what="The baseline's examples are reordered", text=", ".join(map(str, kept))))
    return edits


def _keys(examples: Sequence[FixedExample], *fields: str) -> list[str]:
    return [example.model_dump_json(include=set(fields)) for example in examples]


def _positions(before: Sequence[str], now: Sequence[str]) -> list[int | None]:
    """Where each of `now` stands in `before`. Repeats are matched in order."""
    unmatched: dict[str, list[int]] = {}
    for position, key in enumerate(before):
        unmatched.setdefault(key, []).append(position)
    return [unmatched[key].pop(0) if unmatched.get(key) else None for key in now]


def _shown(example: FixedExample) -> str:
    return f"{example.input} → {example.answer}"
