"""Scoring raw text with `echo`, for which a server returns the log-probability of each token of the prompt."""

from itertools import accumulate
from typing import Any, NamedTuple

from ...billing import Bill, estimated_length
from ...common_prefix import shared_length
from ...requests import Prompt, Score
from .replies import log_probability
from .scoring import Scorer


class Echo(NamedTuple):
    ends: list[int]  # the character at which each token ends
    logprobs: list[Any]


class EchoScorer(Scorer):
    def score(self, request: Score) -> list[float]:
        context = request.prompt.text
        echoes = [self._echo(context + text) for text in request.continuations]
        # As on local models: from the first token that reaches past the prompt, in any of the candidates.
        start = shared_length([echo.ends for echo in echoes])
        for echo in echoes:
            start = min(start, sum(end <= len(context) for end in echo.ends))
        scores = []
        for echo in echoes:
            values = echo.logprobs[start:]
            if not values or (start == 0 and values[0] is None):
                raise self.cannot_score("gives no log-probability for the first token of a text")
            scores.append(sum(log_probability(self.connection, value) for value in values))
        return scores

    def probe(self, chat: bool) -> None:
        self.score(Score(Prompt.of("The capital of France is"), (" Paris",)))

    def bill(self, request: Score) -> Bill:
        count = len(request.continuations)
        return Bill(count, sum(estimated_length(request.prompt, text) for text in request.continuations), count)

    def _echo(self, text: str) -> Echo:
        completion = self.one_token(text, echo=True, logprobs=1)
        tokens = completion.logprobs.get("tokens") or []
        tokens = tokens[: completion.prompt_tokens or -1]  # the last one is generated
        logprobs = (completion.logprobs.get("token_logprobs") or [])[: len(tokens)]
        echoed = "".join(map(str, tokens))
        if not echoed.endswith(text) or len(logprobs) < len(tokens):  # some servers ignore `echo`
            raise self.cannot_score()
        start_token = len(echoed) - len(text)
        return Echo([end - start_token for end in accumulate(map(len, tokens))], logprobs)
