"""A run's trials in words: what the trial browser filters by, and what its table of counts counts."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from ..gate.side import sweep_of
from ..runs.run import Run
from ..runs.tally import STATUS_WORDS
from ..trials.dose import is_dose
from ..trials.record import Record

MAIN_SAMPLE = "Main sample"
UNTREATED = "none"
MOST_CHOICES = 40  # a field with more values is found by searching
# Every other field of a record becomes a filter under its own name.
LABELLED_FIELDS = {"model", "task", "shots", "wrong", "position", "control", "correct", "status", "findings"}
LABELLED_FIELDS |= {"treatment", "warned", "intervention"}
CONTENT_FIELDS = {"id", "query_id", "cluster", "rollout", "prompt", "changed", "answer", "corrupt_answer", "decoy"}
CONTENT_FIELDS |= {"prediction", "logprobs", "reply", "entropy", "judged"}

Labels = tuple[str, ...]  # one trial's values for one filter: it may count in several findings, say


@dataclass(frozen=True)
class Filter:
    name: str  # in the page's address
    title: str
    labels: list[Labels]  # for each trial
    after: str | None = None  # it is offered only once this other filter is set


@dataclass(frozen=True)
class Described:
    """A treatment in words. Masks of one kind share a `kind`, and `mask` tells them apart."""

    kind: str
    mask: str | None = None


def condition_of(record: Record) -> str:
    if record.control:
        return "control"
    if not record.wrong:
        return "clean"
    return "one wrong" if len(record.wrong) == 1 else f"{len(record.wrong)} wrong"


def described(intervention: str | None, warned: bool, mask_names: dict[str, str]) -> Described:
    """`mask_names` are what the findings call their masks."""
    words, mask = [], None
    for part in intervention.split(" + ") if intervention else ():
        if heads := re.fullmatch(r"(zero|mean)((?: L\d+H\d+)+)", part):
            mask = heads[2].strip()
            count = len(mask.split())
            name = mask_names.get(part, "1 head" if count == 1 else f"{count} heads")
            words.append(f"{name} masked" if heads[1] == "zero" else f"{name} set to their mean")
        elif re.fullmatch(r"gains [0-9a-f]{8}", part):
            mask = part
            words.append(mask_names.get(part, "learned gains"))
        elif steering := re.fullmatch(r"steer L(\d+) [0-9a-f]{8}", part):
            mask = part
            words.append(f"steered at layer {steering[1]}")
        else:
            words.append(part)
    if warned:
        words.append("warned")
    return Described(", ".join(words) or UNTREATED, mask)


class TrialLabels:
    """Each list has an entry for every trial of the run, in order."""

    def __init__(self, run: Run) -> None:
        self.run, self.records = run, run.records

    @cached_property
    def twins(self) -> list[int | None]:
        """The index of the same trial with every example right. None for a clean trial, or if that wasn't asked."""
        clean: dict[tuple[object, ...], int] = {}
        for index, record in enumerate(self.records):
            if condition_of(record) == "clean":
                clean.setdefault(_all_but_condition(record), index)
        twins = []
        for record in self.records:
            twin = clean.get(_all_but_condition(self._without_dose(record)))
            twins.append(None if condition_of(record) == "clean" else twin)
        return twins

    @cached_property
    def flipped(self) -> list[bool]:
        """Wrong, although its clean twin is right."""
        pairs = zip(self.records, self.twins, strict=True)
        return [twin is not None and self.records[twin].correct and not record.correct for record, twin in pairs]

    @cached_property
    def treatments(self) -> list[Described]:
        mask_names: dict[tuple[str, str], dict[str, str]] = {}
        for section in self.run.results.sections:
            mask_names.setdefault((section.model, section.task), {}).update(section.mask_names)
        known: dict[tuple[object, ...], Described] = {}
        treatments = []
        for record in self.records:
            key = (record.model, record.task, record.intervention, record.warned)
            if key not in known:
                names = mask_names.get((record.model, record.task), {})
                known[key] = described(record.intervention, record.warned, names)
            treatments.append(known[key])
        return treatments

    def filters(self) -> list[Filter]:
        def each(label: Callable[[Record], object]) -> list[Labels]:
            return [(str(label(record)),) for record in self.records]

        masks: list[Labels] = [(treatment.mask,) if treatment.mask else () for treatment in self.treatments]
        filters = [
            Filter("in", "Counted in", self._counted_in()),
            Filter("model", "Model", each(lambda record: record.model)),
            Filter("task", "Task", each(lambda record: record.task)),
            Filter("shots", "Examples", each(lambda record: record.shots)),
            Filter("condition", "Prompt", each(condition_of)),
            Filter("position", "Wrong at", self._positions()),
            Filter("treatment", "Treatment", [(treatment.kind,) for treatment in self.treatments]),
            Filter("mask", "Which one", masks, after="treatment"),
            Filter("outcome", "Answer", each(lambda record: "right" if record.correct else "wrong")),
            Filter("status", "Reading", each(lambda record: STATUS_WORDS[record.status])),
        ]
        return filters + self._filters_of_other_fields()

    def _without_dose(self, record: Record) -> Record:
        """Every dose is set against the main sample's clean trials."""
        if not record.intervention or not is_dose(record.intervention):
            return record
        shots = self.run.results.provenance["tasks"][record.task]["shots"]
        return record.model_copy(update={"intervention": None, "shots": shots})

    def _counted_in(self) -> list[Labels]:
        run, trials = self.run, self.run.trials
        in_main_sample = set()
        for model, task in dict.fromkeys((record.model, record.task) for record in self.records):
            if task in run.results.provenance.get("tasks", {}):
                in_main_sample.update(sweep_of(run, trials, model, task).index)
        titles = {section.finding: section.title for section in run.results.sections}
        labels = []
        for index, record in enumerate(self.records):
            findings = tuple(dict.fromkeys(titles.get(finding, finding) for finding in record.findings))
            labels.append((MAIN_SAMPLE, *findings) if index in in_main_sample else findings)
        return labels

    def _positions(self) -> list[Labels]:
        """The papers count positions from 0, and users count their own examples from 1."""
        tasks = self.run.results.provenance.get("tasks", {})
        with_fixed_examples = {name for name, facts in tasks.items() if facts.get("examples")}
        labels = []
        for record in self.records:
            if record.task in with_fixed_examples:
                labels.append(tuple(f"example {position + 1}" for position in record.wrong))
            else:
                labels.append(tuple(f"position {position}" for position in record.wrong))
        return labels

    def _filters_of_other_fields(self) -> list[Filter]:
        filters = []
        for name in Record.model_fields:
            if name in LABELLED_FIELDS or name in CONTENT_FIELDS:
                continue
            values = [vars(record)[name] for record in self.records]
            labels: list[Labels] = [() if value is None else (str(value),) for value in values]
            if len(set(labels)) <= MOST_CHOICES:
                filters.append(Filter(name, name.replace("_", " ").capitalize(), labels))
        return filters


def _all_but_condition(record: Record) -> tuple[object, ...]:
    return record.model, record.task, record.query_id, record.rollout, record.shots, record.warned, record.intervention
