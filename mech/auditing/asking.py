"""The requests that an audit makes of a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from iclbench.errors import IclError
from iclbench.models.model import Model
from iclbench.models.requests import Generate, Generation, HeadMask, Message, Prompt, Score
from iclbench.trials.answers.thinking import after_thinking, whole_characters
from iclbench.trials.episode import Example
from iclbench.trials.template import OneMessage
from iclbench.trials.wording import Wording

from .verdicts import Pairs

LEAST_LOGPROB = -1e4  # stands for minus infinity, which can't be subtracted from itself
LONGEST_SCORED_INPUT = 300  # characters. An input is scored once for each label, and its beginning tells enough.
CHAT_REPLY_TOKENS = 512  # a chat model may reason first, and stops by itself
LONGEST_RAW_REPLY = 256  # tokens


class Blank(NamedTuple):
    """A prompt that stops where an example's answer would stand."""

    opening: str
    prefill: str
    before: str  # what the wording puts around the answer
    after: str


@dataclass(frozen=True)
class Asker:
    model: Model
    wording: Wording
    mask: HeadMask | None = None

    def run(self, requests: Sequence[Score]) -> np.ndarray:
        """[request, continuation], for requests with as many continuations each."""
        scores = np.array(self.model.run(requests), dtype=float)
        if np.isnan(scores).any():
            raise IclError(f"{self.model.name} gave NaN scores. Check its weights, or run it in float32.")
        return scores.clip(LEAST_LOGPROB)

    def scores_of_answers(self, shown: Pairs, text: str, answers: Sequence[str], labels: Sequence[str] = ()) -> Score:
        blank = self._blank(shown, text, labels)
        prompt = Prompt.of(blank.opening, blank.prefill, self.model.uses_chat("choice"))
        return Score(prompt, tuple(blank.before + answer + blank.after for answer in answers), self.mask)

    def score_of_input(self, text: str, label: str, labels: Sequence[str]) -> Score:
        """The other way round: how likely the input is after a label. No label gains from being short or common."""
        prompt = Prompt.of(f"{self._instruction(labels)}\n\n", f"Label: {label}\nText:", self.model.uses_chat("choice"))
        return Score(prompt, (f" {text[:LONGEST_SCORED_INPUT]}",), self.mask)

    def reply(self, shown: Pairs, text: str, labels: Sequence[str], as_chat: bool) -> Generate:
        if as_chat:
            instruction = f"{self._instruction(labels)} Reply as in the examples, and add nothing.".strip()
            messages = [Message("system", instruction)]
            for shown_text, answer in shown:
                messages += [Message("user", shown_text), Message("assistant", answer)]
            return Generate(Prompt((*messages, Message("user", text))), CHAT_REPLY_TOKENS, mask=self.mask)
        blank, answers = self._blank(shown, text, labels), [answer for _, answer in shown]
        tokens = min(8 + max(len(answer.encode()) for answer in [*answers, *labels]), LONGEST_RAW_REPLY)
        stop = "\n"
        if any("\n" in answer for answer in answers):  # then only the next example shows where an answer ends
            stop = self.wording.separator + self.wording.demonstration.partition("{")[0].rstrip(" ")
        return Generate(Prompt.of(blank.opening, blank.prefill), tokens, (stop,), mask=self.mask)

    def text_of(self, reply: Generation) -> str:
        """Without thinking, or what the wording puts after an answer. Empty if the reply was cut off."""
        if reply.cut_off:
            return ""
        ending = self._blank([], "", ()).after.strip()
        return whole_characters(after_thinking(reply)).strip().removesuffix(ending).strip()

    def _instruction(self, labels: Sequence[str]) -> str:
        listing = f"Label each text as one of: {', '.join(labels)}." if labels else ""
        return f"{self.wording.instruction} {listing}".strip()

    def _blank(self, shown: Pairs, text: str, labels: Sequence[str]) -> Blank:
        """The input is worded as one more example, and the text is cut at that example's answer."""
        examples = [Example(*pair) for pair in (*shown, (text, "?"))]
        rendered = OneMessage(self.wording).lay_out(examples, "", False, self._instruction(labels))
        whole, example, answer = rendered.prompt.text, rendered.examples[-1], rendered.answers[-1]
        context = whole[: answer.start].rstrip(" ")  # a space belongs to the token after it
        return Blank(
            opening=context[: example.start],
            prefill=context[example.start :],
            before=whole[len(context) : answer.start],
            after=whole[answer.end : example.end] or "\n",
        )
