"""What the ways of scoring on a server have in common."""

from typing import Any

from ....errors import IclError
from ...billing import Bill
from ...requests import Score
from .connection import Connection
from .replies import Completion, complete


class CannotScore(IclError):
    """The server answers, but not with the log-probabilities that scoring needs."""


class Scorer:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def score(self, request: Score) -> list[float]:
        raise NotImplementedError

    def probe(self, chat: bool) -> None:
        """Score something small. Raises if the server can't."""
        raise NotImplementedError

    def bill(self, request: Score) -> Bill:
        raise NotImplementedError

    def one_token(self, prompt: str | list[int], **fields: Any) -> Completion:
        """The spec's fields go along, as they may choose a provider or an adapter."""
        body = self.connection.with_extra_body({"temperature": 0})
        return complete(self.connection, "/completions", body | {"prompt": prompt, "max_tokens": 1, **fields})

    def cannot_score(self, reason: str = "doesn't return the log-probabilities of a prompt") -> CannotScore:
        return CannotScore(f"{self.connection.spec} {reason}. Use --icl-mode generate.")
