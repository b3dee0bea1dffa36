"""What a run would ask, without asking it: `--icl-plan` and `--icl-show`."""

from collections import Counter

import pandas as pd

from ..models.requests import Score
from ..reports.blocks import Block, Code, Grid, Text
from ..trials.episode import sweep
from ..trials.record import Key
from .output import Output, Selection
from .session import Session
from .setup import Setup

COLUMNS = ["trials", "requests", "prompt tokens", "after sharing", "generated, at most"]
HOW_TO_READ = (
    "This is the most that the run can ask: a finding stops once its claims are decided, and a gate once it fails. "
    "Work that findings share counts once, under the first. The cache is not consulted."
)


class Plan:
    """Takes a recorder's place in a dry run, and adds up what each finding asked for."""

    run_id = ""
    failure = None

    def __init__(self, setup: Setup, selection: Selection) -> None:
        self._setup, self._selection = setup, selection
        self._tallies: dict[str, dict[str, Counter[str]]] = {}  # by model, then by finding
        self._seen: set[Key] = set()

    def add(self, job_id: str, output: Output) -> None:
        trials = {record.key for record in output.records} - self._seen
        self._seen |= trials
        model = self._selection.models[job_id]
        if model and (output.sections or trials):
            finding = "gate" if job_id.startswith("iclbench::gate[") else "other"
            if output.sections:
                finding = output.sections[0].finding
            self._tallies.setdefault(model, {}).setdefault(finding, Counter()).update(output.tally, trials=len(trials))

    def finish(self, interrupted: bool = False) -> None:
        """Nothing is stored."""

    def answer(self) -> list[Block]:
        return []

    def summary(self) -> list[Block]:
        blocks: list[Block] = []
        for model, findings in self._tallies.items():
            blocks += [Text(f"{model}: {self._setup.models[model].backend.footprint()}"), Grid(_table(findings))]
        return [*blocks, Text(HOW_TO_READ)]


def _table(findings: dict[str, Counter[str]]) -> pd.DataFrame:
    total = sum(findings.values(), Counter[str]())
    columns = COLUMNS + [name for name in total if name not in COLUMNS]
    rows = []
    for finding, tally in {**findings, "total": total}.items():
        rows.append([finding, *(f"{tally[column]:,}" for column in columns)])
    return pd.DataFrame(rows, columns=["finding", *columns])


def first_requests(session: Session) -> list[Block]:
    """One clean and one corrupted request for each model and task, exactly as they would be sent."""
    blocks: list[Block] = []
    for name, model in session.setup.models.items():
        for task in session.setup.tasks:
            study = session.study(name, task)
            clean, corrupted = sweep(study.episodes()[:1])[:2]
            blocks.append(
                Text(f"{name} on {task}, in {study.mode} mode. The right answer is {clean.episode.answer!r}.")
            )
            for title, trial in (("Clean:", clean), ("With one wrong example:", corrupted)):
                request = study.answering.request(trial).request
                model.backend.refuse_unsupported(request)
                blocks += [Text(title), Code(model.backend.as_sent(request))]
                if isinstance(request, Score):
                    blocks.append(Text(f"Scored after it: {', '.join(map(repr, request.continuations))}"))
    return blocks
