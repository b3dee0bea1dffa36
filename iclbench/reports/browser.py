"""What the HTML page's trial browser is made from: the packed trials, and a table of their counts."""

import base64
import gzip
import json
from collections import Counter
from collections.abc import Hashable, Iterable
from math import isfinite
from typing import Any

import pandas as pd

from ..trials.record import Record
from .blocks import Grid, Link
from .places import trials_view
from .trial_labels import MAIN_SAMPLE, TrialLabels, condition_of

CANDIDATES_SHOWN = 5


def packed(labels: TrialLabels) -> str:
    """Compressed columns, for browser.js. A prompt is a list of line numbers, as most lines recur in many prompts."""
    records = labels.records
    lines: dict[str, int] = {}
    prompts = []
    for record in records:
        prompts.append(tuple(lines.setdefault(line, len(lines)) for line in record.prompt.split("\n")))
    candidates = [_likeliest(record) for record in records]
    filters = []
    for offered in labels.filters():
        filters.append({"name": offered.name, "title": offered.title, "after": offered.after, **_coded(offered.labels)})
    content = {
        "mainSample": MAIN_SAMPLE,
        "filters": filters,
        "lines": list(lines),
        "prompt": _coded(prompts),
        "changed": _coded(record.changed for record in records),
        "query": _coded(record.query_id for record in records),
        "answer": _coded(record.answer for record in records),
        "prediction": _coded(record.prediction for record in records),
        "reply": _coded(record.reply for record in records),
        "candidates": _coded(tuple(scores) for scores in candidates),
        "hundredths": [[round(100 * score) for score in scores.values()] for scores in candidates],
        "twinOffset": [0 if twin is None else twin - index for index, twin in enumerate(labels.twins)],
        "flipped": [int(flipped) for flipped in labels.flipped],
    }
    text = json.dumps(content, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()


def _coded(column: Iterable[Hashable]) -> dict[str, list[Any]]:
    """Each distinct value once, and for every trial the index of its value."""
    indices: dict[Hashable, int] = {}
    codes = [indices.setdefault(value, len(indices)) for value in column]
    return {"values": list(indices), "codes": codes}


def _likeliest(record: Record) -> dict[str, float]:
    """The log-probabilities of the likeliest candidates."""
    # Minus infinity is None once it has been stored.
    scores = {text: score for text, score in (record.logprobs or {}).items() if score is not None and isfinite(score)}
    ranked = sorted(scores, key=lambda text: -scores[text])
    return {text: scores[text] for text in ranked[:CANDIDATES_SHOWN]}


def counts(labels: TrialLabels) -> Grid:
    """Every trial, by what was asked. Each number links to its trials."""
    groups: dict[tuple[str, str, int, str], Counter[str]] = {}
    for index, record in enumerate(labels.records):
        tally = groups.setdefault((record.model, record.task, record.shots, labels.treatments[index].kind), Counter())
        tally[condition_of(record)] += 1
        tally["flipped"] += labels.flipped[index]
        tally["with a twin"] += labels.twins[index] is not None
    conditions = dict.fromkeys(condition_of(record) for record in labels.records)
    rows = []
    for (model, task, shots, treatment), tally in groups.items():
        view = {"model": model, "task": task, "shots": shots, "treatment": treatment}
        row: dict[str, Any] = {"model": model, "task": task, "examples": shots, "treatment": treatment}
        for condition in conditions:
            row[condition] = _linked(tally[condition], {**view, "condition": condition}) if tally[condition] else ""
        row["flipped"] = _linked(tally["flipped"], {**view, "flipped": "on"}) if tally["with a twin"] else "–"
        rows.append(row)
    table = pd.DataFrame(rows, dtype=object)
    if table.model.nunique() == 1:
        table = table.drop(columns="model")
    return Grid(table)


def _linked(count: int, view: dict[str, Any]) -> Link:
    return Link(f"{count:,}", trials_view(view))
