"""The questions that remedies put to a model about a trial. They see its examples as shown, and not which is wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import cast

import numpy as np
from scipy.special import log_softmax

from iclbench.errors import IclError
from iclbench.models.model import Model
from iclbench.models.requests import Message, Prompt, Score
from iclbench.trials.answers.likelihood import Likelihood
from iclbench.trials.episode import Demo, Trial
from iclbench.trials.template import Template
from iclbench.trials.turns import Turns

LEAST_LOGPROB = -1e4  # stands for minus infinity, which can't be subtracted from itself


@dataclass(frozen=True)
class Scorer:
    """Builds requests in the template's own wording. A `place` counts the examples that the trial shows, from 0."""

    model: Model
    template: Template

    def run(self, groups: Sequence[Sequence[Score]]) -> list[np.ndarray]:
        """For each group, [request, continuation] log-probabilities. All go at once, so that they share prefixes."""
        results = iter(self.model.run(request for group in groups for request in group))
        tables = []
        for group in groups:
            table = np.array(list(islice(results, len(group))), dtype=float)
            if np.isnan(table).any():
                raise IclError(f"{self.model.name} gave NaN scores. Check its weights, or run it in float32.")
            tables.append(table.clip(LEAST_LOGPROB))
        return tables

    def candidates(self, trial: Trial, after: Sequence[int] | None = None) -> Score:
        """The query's candidates, after the examples at these places. By default all are shown."""
        shown = trial if after is None else _showing(trial, after)
        return cast(Score, Likelihood(self.model, self.template).request(shown).request)

    def example(self, trial: Trial, place: int, after: Sequence[int] = ()) -> Score:
        """An example's answer, after the examples at these places."""
        shown = _showing(trial, [*after, place])
        if not isinstance(self.template, Turns):
            return self._last_answer(shown)
        messages, exchanges = self.template.conversation(shown)
        reply = exchanges[-1].place + 1
        return Score(Prompt(tuple(messages[:reply])), (messages[reply].content,), ends_turn=True)

    def example_after_query(self, trial: Trial, place: int, candidate: str) -> Score:
        """An example's answer, where the only example before it is the query, answered with this candidate."""
        episode = trial.episode
        if not isinstance(self.template, Turns):
            example = trial.examples[place]
            answered_query = Demo(episode.query, candidate, candidate, columns=episode.columns)
            demo = Demo(example.input, example.answer, example.answer, columns=example.columns)
            return self._last_answer(Trial(replace(episode, demos=(answered_query, demo))))
        messages, [exchange] = self.template.conversation(_showing(trial, [place]))
        query = next(message for message in reversed(messages) if message.role == "user")
        answer = Message("assistant", self.template.continued(candidate))
        question, reply = messages[exchange.place], messages[exchange.place + 1]
        return Score(Prompt((*messages[: exchange.place], query, answer, question)), (reply.content,), ends_turn=True)

    def _last_answer(self, trial: Trial) -> Score:
        """A prompt of one message, cut before its last example's answer."""
        chat = self.model.uses_chat("choice")
        rendered = self.template.leading_to_answer(trial, chat)
        text, example, answer = rendered.prompt.text, rendered.examples[-1], rendered.answers[-1]
        cut = len(text[: answer.start].rstrip(" "))  # a space belongs to the token after it
        ending = text[answer.end : example.end] or "\n"
        prompt = Prompt.of(text[: example.start], text[example.start : cut], chat)
        return Score(prompt, (text[cut : answer.end] + ending,))


def _showing(trial: Trial, places: Sequence[int]) -> Trial:
    examples = trial.examples
    return trial.under(replace(trial.condition.treatment, kept=tuple(examples[place].index for place in places)))


def without_worst(evidence: np.ndarray) -> np.ndarray:
    """From [example, candidate] scores to each candidate's sum, less the example that speaks most against it.

    If a candidate is right and one example is wrong, that is likely to be the one left out.
    """
    shares = log_softmax(evidence, axis=1)
    return shares.sum(axis=0) - shares.min(axis=0)
