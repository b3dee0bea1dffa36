"""The gate as part of a run: the candidate is asked what the baseline was, in the same way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from ..errors import IclError
from ..runs.gate_results import Comparison, Outcome
from ..runs.run import Run
from ..runs.task_facts import TaskFacts, facts_of_sample
from ..trials.episode import Episode, sweep
from ..trials.sample import Pin, Sample
from ..trials.settings import Settings
from ..trials.study import Study
from .looks import GateLook, until_failed
from .pairing import Pairing, has_other_prompt
from .rereading import needs_rereading, reread
from .side import Side


@dataclass(frozen=True)
class Checked:
    comparison: Comparison
    trials: pd.DataFrame  # the candidate's that it rests on

    @property
    def outcome(self) -> Outcome:
        return self.comparison.outcome


class Gate:
    """Whatever can be refused is refused on construction, before any model loads."""

    def __init__(self, baseline: Run, settings: Settings, samples: Mapping[str, Sample]) -> None:
        self._pairing = pairing = Pairing(baseline, settings, list(samples))
        self.samples = {task: self._pinned(task, sample) for task, sample in samples.items()}  # what the run asks
        self._facts = {task: facts_of_sample(sample) for task, sample in self.samples.items()}
        asked = {task: _asked(sample) for task, sample in self.samples.items()}
        for model, task in list(pairing.sides):
            facts = self._facts[task]
            needs_replies = settings.judge or facts.scorer or samples[task].task.open_answers
            pairing.check_method(model, task, settings.mode or ("generate" if needs_replies else None), facts)
            pairing.check_questions(model, task, asked[task], facts)
            if needs_rereading(baseline, pairing.sides[model, task]):
                pairing.sides[model, task] = reread(pairing.sides[model, task], self.samples[task])
            pairing.check_fitness(model, task, facts)

    def prepared(self, study: Study) -> Study:
        """The study as it must be asked to be comparable with the baseline."""
        model, task = study.model, study.task.name
        mode = self._pairing.sides[model.name, task].mode
        if mode == "choice" and not model.backend.can_score(study.template.has_turns):
            raise IclError(
                f"The baseline answered {task} by choice, and {model.name} gives no log-probabilities. "
                "Make a new baseline with --icl-mode=generate."
            )
        pins = {name: sample.pin for name, sample in self.samples.items()}
        return replace(study, settings=study.settings.updated(mode=mode), pins=pins)

    def episodes(self, study: Study) -> list[Episode]:
        """All that the gate may ask of the study's model and task, in order."""
        task = study.task.name
        by_name = {_name(episode): episode for episode in self.samples[task].episodes()}
        return [by_name[name] for name in self._pairing.episodes(study.model.name, task, self._facts[task])]

    def check(self, studies: Sequence[Study]) -> dict[str, Checked]:
        """One model on all its tasks, until it fails or has been asked everything."""
        prepared = {study.task.name: self.prepared(study) for study in studies}
        episodes = {task: self.episodes(study) for task, study in prepared.items()}
        answered: dict[str, list[pd.DataFrame]] = {task: [] for task in prepared}
        asked = dict.fromkeys(prepared, 0)

        def compare_at(task: str, look: GateLook) -> Checked:
            study = prepared[task]
            answered[task].append(study.answer(sweep(episodes[task][asked[task] : look.episodes])))
            asked[task] = look.episodes
            trials = pd.concat(answered[task], ignore_index=True)
            return Checked(self._pairing.compare(study.model.name, task, Side(self._facts[task], trials), look), trials)

        return until_failed({task: len(episodes[task]) for task in prepared}, compare_at)

    def _pinned(self, name: str, sample: Sample) -> Sample:
        """Left to itself, a sample would hold other rows as soon as one row became an example."""
        pairing, task = self._pairing, sample.task
        before = pairing.sides[pairing.settings.models[0], name]
        unpinned = facts_of_sample(sample)
        if set(unpinned.episodes) != set(before.facts.episodes):
            differences = pairing.drawing_differences()
            if differences or not self._may_draw_otherwise(before.facts, unpinned):
                pairing.refuse(differences or [f"the task's data differ, as {name} now gives other queries"])
        indices = {query: index for index, query in enumerate(task.queries) if index not in sample.trained_on}
        draws = []
        for episode in before.facts.episodes:
            query, _, rollout = episode.rpartition("#")
            if query in indices:
                draws.append((indices[query], int(rollout)))
        if not draws:
            pairing.refuse([f"none of its queries of {name} is in the task, and unseen in training"])
        # An example that both prompts have is made wrong in the same way, wherever it now stands.
        wrong = {}
        for example in before.facts.examples:
            if not task.labels or example.wrong in task.labels:
                wrong[example.input, example.answer] = example.wrong
        return replace(sample, pin=Pin(tuple(draws), wrong))

    def _may_draw_otherwise(self, before: TaskFacts, now: TaskFacts) -> bool:
        """Whether the same settings and data have a reason to give other episodes than the baseline's."""
        baseline = self._pairing.baseline
        if baseline.results.format == 1 and now.is_sample and baseline.settings.sampling == "episodes":
            return True  # rows were drawn with replacement
        was_pinned = bool(baseline.results.gate)
        return was_pinned or bool(before.trained_on or now.trained_on) or has_other_prompt(before, now)


def _asked(sample: Sample) -> pd.DataFrame:
    rows = []
    for trial in sweep(sample.episodes()):
        rows.append({"id": trial.id, "episode": _name(trial.episode), "answer": trial.episode.answer})
    return pd.DataFrame(rows)


def _name(episode: Episode) -> str:
    return f"{episode.query_id}#{episode.rollout}"
