"""A remedy to take away: an object that answers new queries as the `repair` finding answered its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from iclbench.errors import IclError, NotApplicable
from iclbench.models.model import Model
from iclbench.trials.episode import FEWEST_SHOTS, Demo, Episode, Trial
from iclbench.trials.study import Study

from .remedies import installed_remedies
from .scoring import Scorer

Input = str | Mapping[str, str]  # a text, or a row's cells by column where the prompt names several
REMEMBERED_CALLS = 100_000  # results are kept, so that work on the examples is done once, but not without end


@dataclass(frozen=True)
class Reply:
    answer: str | None  # None if the best candidates tie
    shares: dict[str, float]  # the candidates' scores, scaled to sum to 1; they rank, and are not calibrated
    calls: int  # prompts that the model scored for this query; one that it had scored before is free


class Answerer:
    """The study gives the model and the prompt's wording, and the examples too if they are fixed."""

    def __init__(self, study: Study, remedy: str, examples: Sequence[tuple[Input, str]] | None = None) -> None:
        rescorings = {name: entry.rescoring for name, entry in installed_remedies().items() if entry.rescoring}
        if remedy not in rescorings:
            raise IclError(f"An Answerer can't use {remedy!r}. Choose from: {', '.join(rescorings)}.")
        self._rescoring, self._task = rescorings[remedy], study.task
        self._column_names = list(study.sample.drawn([(0, 0)])[0].columns)
        self._demos = self._demos_from(examples)
        try:
            self._rescoring.check(study, len(self._demos))
        except NotApplicable as reason:
            raise IclError(f"An Answerer can't use {remedy!r} here. {reason}") from None
        # A handle of its own on the same backend, so that it can count its calls and drop its results.
        self._model = Model(study.model.backend, study.model.cache)
        self._scorer = Scorer(self._model, study.template)

    @property
    def cost(self) -> str:
        return self._rescoring.cost(len(self._demos))

    def answer(self, query: Input, candidates: Sequence[str] | None = None) -> Reply:
        """The candidates are by default the task's labels."""
        offered = tuple(dict.fromkeys(self._task.labels if candidates is None else candidates))
        if isinstance(candidates, str) or len(offered) < 2 or not all(isinstance(text, str) for text in offered):
            raise IclError('Give two or more candidate answers, as a list of texts: answer(query, ["yes", "no"]).')
        text, columns = self._read(query)
        episode = Episode(text, answer="", candidates=offered, demos=self._demos, columns=columns)

        counts = self._model.counts
        if counts["computed"] + counts["cached"] > REMEMBERED_CALLS:
            self._model.forget()
            counts.clear()
        computed_before = counts["computed"]
        [scores] = self._rescoring.method(self._scorer, [Trial(episode)])

        best = np.flatnonzero(scores == scores.max())
        shares = dict(zip(offered, softmax(scores).tolist(), strict=True))
        return Reply(offered[best[0]] if len(best) == 1 else None, shares, counts["computed"] - computed_before)

    def _demos_from(self, examples: Sequence[tuple[Input, str]] | None) -> tuple[Demo, ...]:
        if self._task.demos and examples is not None:
            raise IclError(f"{self._task.name} has fixed examples. Leave out `examples`, or edit their file.")
        if self._task.demos:
            return tuple(self._task.demos)
        if examples is None or len(examples) < FEWEST_SHOTS:
            raise IclError(f"Give {FEWEST_SHOTS} or more `examples`, as (input, answer) pairs.")
        demos = []
        for given, answer in examples:
            text, columns = self._read(given)
            demos.append(Demo(text, str(answer), wrong=str(answer), columns=columns))
        return tuple(demos)

    def _read(self, given: Input) -> tuple[str, dict[str, str]]:
        """The input's text, and its cells for the columns that the prompt names."""
        names = self._column_names
        if isinstance(given, str) and len(names) <= 1:
            return given, dict.fromkeys(names, given)
        if not names:
            raise IclError(f"Give each input as a text, not as {type(given).__name__}.")
        if not isinstance(given, Mapping) or not set(names) <= set(given):
            raise IclError(f"The prompt names columns, so give each input as a dict with the keys {names}.")
        columns = {name: str(given[name]) for name in names}
        return "\n".join(columns.values()), columns
