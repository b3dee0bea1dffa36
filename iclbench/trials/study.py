"""One model on one task: the object that benchmarks and notebooks work with."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import pandas as pd

from ..errors import IclError, NotApplicable
from ..models.fields import fields_in_the_prompt
from ..models.model import Model
from ..models.requests import Mode, Prompt
from ..stats.intervals import confidence
from .accuracy import SMALLEST_EFFECT, accuracy, chance, incompetence
from .answers.answering import Answering, Question
from .answers.generated import Generated
from .answers.judged import Judged
from .answers.likelihood import Likelihood
from .answers.scorers import generates, scorer_for
from .condition import Treatment
from .episode import Episode, Trial, sweep
from .look import Look
from .missing import Scenario
from .record import Answer, Key, Record, frame, keep
from .sample import Pin, Sample, cluster_of
from .settings import Settings
from .task import Task
from .template import Template
from .wording import Wording


@dataclass(frozen=True)
class Study:
    model: Model
    task: Task
    settings: Settings
    judge: Model | None = None
    tasks: Sequence[Task] = ()  # all the run's tasks
    records: dict[Key, Record] = field(default_factory=dict)  # every trial answered so far
    scenario: Scenario | None = None  # fills in missing answers
    label: str = ""  # marks the trials of a study that departs from the run's method
    dry_run: bool = False  # the model's results are random numbers
    pins: Mapping[str, Pin | None] = field(default_factory=dict)  # by task: the episodes that a baseline asked
    look: Look = field(default_factory=Look)  # how much of each cap to use
    findings: tuple[str, ...] = ()  # those that count the trials it asks
    mask_names: dict[str, str] = field(default_factory=dict)  # what the report calls each mask

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.task, self.settings, self.pins.get(self.task.name), self.model.backend.spec, self.look)

    @property
    def wording(self) -> Wording:
        return self.task.wording_for(self.settings.layout)

    @cached_property
    def template(self) -> Template:
        return self.task.template(self.settings.layout)

    @cached_property
    def mode(self) -> Mode:
        """The one that was named, or else the best for this task and model."""
        unscorable = fields_in_the_prompt(self.template.request_fields)
        if self.settings.mode == "choice" and unscorable:
            raise IclError(f"Your prompt's {unscorable[0]} applies only to replies. Use --icl-mode=generate.")
        if unscorable or generates(self.task, self.settings):
            return "generate"
        if self.settings.mode or self.model.backend.can_score(self.template.has_turns):
            return "choice"
        return "generate"

    @cached_property
    def answering(self) -> Answering:
        if self.mode == "choice":
            return Likelihood(self.model, self.template)
        generated = Generated(self.model, self.template, self.task, self.settings, scorer_for(self.task, self.settings))
        return Judged(generated, self.judge) if self.judge else generated

    def on(self, task: Task) -> Study:
        return replace(self, task=task)

    def serving(self, *claims: str) -> Study:
        """The study for a sample that only these claims rest on. It stops growing once they are decided."""
        return replace(self, look=self.look.serving(*claims))

    def at_first_look(self) -> Study:
        """The study for a sample that is only shown, and so never grows."""
        return replace(self, look=Look(share=0))

    def prompt(self, trial: Trial) -> Prompt:
        """The prompt that the answer follows directly."""
        if not self.template.has_fixed_form:
            raise NotApplicable("Your examples give their answers among other text, so no set token is the answer.")
        return Likelihood(self.model, self.template).request(trial).request.prompt

    def answer(self, trials: Iterable[Trial], scores: Sequence[list[float]] | None = None) -> pd.DataFrame:
        """A row for each trial, in order, with the fields of `Record`, and `condition` and `episode`.

        Under `choice`, a remedy may bring its own `scores` for each trial's candidates.
        """
        questions = self._questions(trials)
        results = self.model.run(question.request for question in questions) if scores is None else scores
        records = []
        for question, answer in zip(questions, self.answering.read(questions, results), strict=True):
            records.append(self._record(question, answer))
        keep(self.records, records)
        return self.scenario.filled(frame(records)) if self.scenario else frame(records)

    def sweep(self, shots: int | None = None, warned: bool = False) -> pd.DataFrame:
        """Every episode, clean and with one wrong example at each position."""
        return self.answer(sweep(self.episodes(shots, warned), Treatment(warned=warned)))

    def clean(self, shots: int | None = None) -> pd.DataFrame:
        """The clean trials alone."""
        return self.answer(Trial(episode) for episode in self.episodes(shots))

    def episodes(self, shots: int | None = None, warned: bool = False) -> list[Episode]:
        episodes = self.sample.episodes(shots, side=warned or shots not in (None, 0, self.sample.shots[0]))
        if warned and self.mode == "choice" and self.settings.warned_queries is not None:
            return episodes[: self.settings.warned_queries * self.sample.rollouts]
        return episodes

    def chance(self) -> float:
        """The accuracy of the best constant guess. A model that generates an open answer is offered no candidates."""
        replies_among_candidates = not self.task.open_answers and not self.task.retrieval
        return chance(self.episodes(), among_candidates=replies_among_candidates or self.mode == "choice")

    def incompetence(self) -> str | None:
        """Why nothing can be said about a wrong example, or None if something can."""
        cap, reason = self.sample.cap(), None
        for step in self.settings.schedule(cap):
            study = replace(self, look=Look(step.size / cap.size), findings=())
            # The whole sweep, because corrupted trials share their prefixes with clean ones and are cheapest with them.
            trials, guessing = study.sweep(), study.chance()
            with confidence(step.level):
                reason = incompetence(trials, guessing)
                at_best = accuracy(trials[trials.condition == "clean"]).high
            if self.dry_run or not reason:
                return None
            if at_best is not None and at_best < guessing + SMALLEST_EFFECT:
                break
        return reason

    def require_competence(self) -> None:
        if reason := self.incompetence():
            raise NotApplicable(reason)

    def _questions(self, trials: Iterable[Trial]) -> list[Question]:
        questions = []
        worded: dict[object, Question] = {}  # a trial is put into words once, however many masks it comes under
        for trial in trials:
            unmasked = trial.masked(None)
            key = (id(trial.episode), unmasked.condition)
            if key not in worded:
                worded[key] = self.answering.request(unmasked)
            request = replace(worded[key].request, mask=trial.condition.treatment.mask)
            questions.append(Question(trial, request, worded[key].rendered))
        return questions

    def _record(self, question: Question, answer: Answer) -> Record:
        trial, episode, condition = question.trial, question.trial.episode, question.trial.condition
        treatment = replace(condition.treatment, label=self.label) if self.label else condition.treatment
        answer_spans = zip(trial.examples, question.rendered.answers, strict=True)
        return Record(
            id=trial.id,
            model=self.model.name,
            task=self.task.name,
            query_id=episode.query_id,
            cluster=cluster_of(episode) if episode.by_rule else None,
            rollout=episode.rollout,
            shots=len(episode.positions),
            wrong=condition.wrong,
            treatment=treatment.name,
            position=condition.position,
            control=treatment.control,
            warned=treatment.warned,
            intervention=treatment.intervention,
            rule=episode.rule,
            prompt=question.request.prompt.text,
            changed=next((span for example, span in answer_spans if example.is_wrong), None),
            answer=episode.answer,
            corrupt_answer=episode.corrupt_answer,
            decoy=episode.decoy,
            findings=self.findings,
            **vars(answer),
        )
