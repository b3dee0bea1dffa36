"""Scoring token by token, on a server that lends its tokenizer and chat template. The tokens are a local model's."""

from functools import cached_property
from typing import Any, NamedTuple

from ....errors import IclError
from ...billing import Bill, estimated_length, estimated_tokens
from ...chat import opens_thinking
from ...common_prefix import shared_length
from ...encoding import Scored, Tokens
from ...requests import Message, Prompt, Score
from ...token_tree import Branch, branches, totals
from .generation import TEMPLATE_VARIABLES, as_json
from .replies import Completion
from .scoring import Scorer

REPLY, NEXT_QUESTION = "ICLBENCHREPLY", "ICLBENCHQUESTION"


class Turn(NamedTuple):
    """How the chat template frames a reply."""

    space_before: str
    space_after: str
    end_token: int


class NextTokenScorer(Scorer):
    template_writes_start_token: bool

    def render(self, messages: tuple[Message, ...]) -> str:
        """The messages under the chat template, with the assistant's turn opened."""
        raise NotImplementedError

    def tokenize(self, text: str, special_tokens: bool = False) -> Tokens:
        raise NotImplementedError

    def next_logprobs(self, branch: Branch) -> dict[int, float]:
        raise NotImplementedError

    def most_requests(self, branch: Branch) -> int:
        raise NotImplementedError

    def score(self, request: Score) -> list[float]:
        scored = self._scored(request)
        return totals(scored, {branch.prefix: self.next_logprobs(branch) for branch in branches(scored)})

    def probe(self, chat: bool) -> None:
        """With an unlikely answer, so that a server that lists only its likeliest tokens can't pass."""
        self.score(Score(Prompt.of("The capital of France is", chat=chat), (" spoon",), ends_turn=chat))

    def bill(self, request: Score) -> Bill:
        end_of_turn = (0,) if request.ends_turn else ()
        continuations = tuple(estimated_tokens(text) + end_of_turn for text in request.continuations)
        length = estimated_length(request.prompt)
        requests = prompt_tokens = 0
        for branch in branches(Scored(continuations, start=0)):
            count = self.most_requests(branch)
            requests += count
            prompt_tokens += count * (length + len(branch.prefix))
        return Bill(requests, prompt_tokens, requests)

    def template_request(self, messages: tuple[Message, ...]) -> dict[str, Any]:
        body = self.connection.with_extra_body({TEMPLATE_VARIABLES: {"enable_thinking": False}})
        variables = {TEMPLATE_VARIABLES: body[TEMPLATE_VARIABLES]} if TEMPLATE_VARIABLES in body else {}
        return {"messages": as_json(messages), **variables}

    def ask(self, path: str, body: dict[str, Any], field: str) -> Any:
        """One field of the reply from an endpoint of the server's own."""
        reply = self.connection.post(path, body, at_root=True)
        if not isinstance(reply, dict) or field not in reply:
            raise self.cannot_score(f"doesn't answer {path} as expected")
        return reply[field]

    def after(self, prefix: Tokens, **fields: Any) -> Completion:
        completion = self.one_token(list(prefix), **fields)
        if completion.prompt_tokens and completion.prompt_tokens < len(prefix):
            raise IclError(
                f"{self.connection.spec} read only {completion.prompt_tokens:,} of a prompt's {len(prefix):,} tokens. "
                "Raise its context length, or use fewer shots."
            )
        return completion

    def _scored(self, request: Score) -> Scored:
        """Prompt and continuation are tokenized together, and scored from where any of them first differs."""
        prompt, opening = request.prompt, self._start_tokens
        text = prompt.text
        if prompt.chat:
            text = self.render(prompt.messages)
            if opens_thinking(text):  # some templates open the block whatever they are told
                text += "\n</think>\n\n"
            text += prompt.prefill
            if self.template_writes_start_token:
                opening = ()
        sequences = []
        for continuation in request.continuations:
            if request.ends_turn:
                turn = self._turn
                space = "" if prompt.prefill else turn.space_before
                tokens = (*self.tokenize(text + space + continuation + turn.space_after), turn.end_token)
            else:
                tokens = self.tokenize(text + continuation)
            sequences.append(opening + tokens)
        context = opening + self.tokenize(text)
        start = min(shared_length([context, *sequences]), min(map(len, sequences)) - 1)
        if start < 1:
            raise self.cannot_score("gives no log-probability for the first token of a text")
        return Scored(tuple(sequences), start)

    @cached_property
    def _start_tokens(self) -> Tokens:
        """What the tokenizer puts before a text."""
        plain, special = self.tokenize("a"), self.tokenize("a", special_tokens=True)
        return special[: special.index(plain[0])]

    @cached_property
    def _turn(self) -> Turn:
        question = Message("user", "Question")
        conversation = self.render((question, Message("assistant", REPLY), Message("user", NEXT_QUESTION)))
        before, _, after = conversation.partition(NEXT_QUESTION)[0].partition(REPLY)
        asked = self.render((question,))
        lead = before.removeprefix(asked) if before.startswith(asked) else ""
        end = after.lstrip()
        # A model that opens its reply with a channel, as gpt-oss does, ends its last turn unlike its earlier ones.
        if lead.strip() or not end.startswith(("<", "[")):
            raise self.cannot_score("has a chat template in which the end of a reply can't be told")
        return Turn(lead, after.removesuffix(end), self.tokenize(end)[0])
