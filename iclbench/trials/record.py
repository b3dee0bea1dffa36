"""The stored outcome of one trial, and records as a table."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import pandas as pd
from pydantic import BaseModel, ConfigDict

Status = Literal["answered", "tie", "unanswered", "cut_off", "no_content", "unjudged"]
MISSING: tuple[Status, ...] = ("unanswered", "cut_off", "no_content", "unjudged")  # the true outcome is unknown


class Answer(BaseModel):
    """What a model answered to one trial."""

    model_config = ConfigDict(ser_json_inf_nan="null")

    prediction: str | None
    correct: bool
    status: Status
    logprobs: dict[str, float | None] | None = None  # null stands for minus infinity
    reply: str | None = None
    entropy: float | None = None
    judged: bool | None = None  # the judge's verdict


class Key(NamedTuple):
    """No two records of a run have the same."""

    model: str
    task: str
    trial: str
    treatment: str | None


class Asked(BaseModel):
    """Who was asked what."""

    id: str
    model: str
    task: str
    query_id: str
    cluster: str | None = None  # what it shares with other queries, if they aren't independent of it
    rollout: int
    shots: int
    # The condition.
    wrong: tuple[int, ...]
    treatment: str | None
    # The same, taken apart for people who filter tables.
    position: int | None
    control: bool
    warned: bool
    intervention: str | None

    rule: str | None
    prompt: str
    changed: tuple[int, int] | None  # the first wrong answer's characters in the prompt
    answer: str
    corrupt_answer: str | None
    decoy: str | None


class Record(Answer, Asked):
    findings: tuple[str, ...] = ()  # those that count it

    @property
    def key(self) -> Key:
        return Key(self.model, self.task, self.id, self.treatment)


def keep(kept: dict[Key, Record], records: Iterable[Record]) -> None:
    """A trial that is asked again is kept once, with every finding that counts it."""
    for record in records:
        earlier = kept.setdefault(record.key, record)
        if not set(record.findings) <= set(earlier.findings):
            findings = tuple(sorted({*earlier.findings, *record.findings}))
            kept[record.key] = earlier.model_copy(update={"findings": findings})


def frame(records: Iterable[Record]) -> pd.DataFrame:
    """A row for each record, with its `episode` and its `condition`: clean, corrupted or control."""
    table = pd.DataFrame([vars(record) for record in records], columns=list(Record.model_fields))
    table["position"] = table.position.astype("Int64")
    table["condition"] = table.wrong.map(bool).map({False: "clean", True: "corrupted"})
    table["condition"] = table.condition.mask(table.control.astype(bool), "control")
    table["cluster"] = table.cluster.astype(object).where(table.cluster.notna(), table.query_id)
    table["episode"] = table.query_id.astype(str) + "#" + table.rollout.astype(str)
    return table
