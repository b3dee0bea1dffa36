"""Scoring on llama.cpp's server, which has no `echo`.

A large `logit_bias` forces the token in question, and the log-probability that comes back is from before the bias.
The likeliest other tokens come with it, so candidates that branch at one place mostly cost one request.
"""

from ...encoding import Tokens
from ...requests import Message
from ...token_tree import Branch
from .connection import Connection
from .next_token import NextTokenScorer
from .replies import log_probability

FORCING_BIAS = 1000
LISTED_TOKENS = 200
LARGEST_VOCABULARY = 300_000


class LlamaCppScorer(NextTokenScorer):
    template_writes_start_token = False

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        # Tokens that hold part of a character. The server reports nothing on these, or fails, when it generates one.
        self._fragments: set[int] = set()

    def render(self, messages: tuple[Message, ...]) -> str:
        return self.ask("/apply-template", self.template_request(messages), "prompt")

    def tokenize(self, text: str, special_tokens: bool = False) -> Tokens:
        tokens = self.ask("/tokenize", {"content": text, "add_special": special_tokens, "with_pieces": True}, "tokens")
        self._fragments.update(token["id"] for token in tokens if not isinstance(token["piece"], str))
        return tuple(token["id"] for token in tokens)

    def next_logprobs(self, branch: Branch) -> dict[int, float]:
        wanted = set(branch.next_tokens)
        logprobs: dict[int, float] = {}
        for token in branch.next_tokens:
            if token not in logprobs and token not in self._fragments:
                listed = LISTED_TOKENS if not logprobs and len(wanted) > 1 else 1
                logprobs |= self._force(branch.prefix, token, listed)
        # A fragment can only be read from the list of likely tokens, which grows until it is there.
        for listed in (LISTED_TOKENS, 20 * LISTED_TOKENS, LARGEST_VOCABULARY):
            if not wanted <= logprobs.keys():
                logprobs |= self._force(branch.prefix, self.tokenize("a")[-1], listed)
        if not wanted <= logprobs.keys():
            raise self.cannot_score()
        return {token: logprobs[token] for token in wanted}

    def most_requests(self, branch: Branch) -> int:
        return len(branch.next_tokens)

    def _force(self, prefix: Tokens, token: int, listed: int) -> dict[int, float]:
        completion = self.after(
            prefix,
            logit_bias=[[token, FORCING_BIAS]],
            logprobs=listed,
            post_sampling_probs=False,
            backend_sampling=False,
        )
        if not completion.logprobs.get("content"):
            raise self.cannot_score()
        generated = completion.logprobs["content"][0]
        entries = [generated, *generated.get("top_logprobs", [])]
        return {entry.get("id"): log_probability(self.connection, entry.get("logprob")) for entry in entries}
