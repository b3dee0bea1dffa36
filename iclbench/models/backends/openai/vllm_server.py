"""Scoring on vLLM's server with `logprob_token_ids`, which uses its prefix cache, as `echo` can't."""

from ...encoding import Tokens
from ...requests import Message
from ...token_tree import VLLM_TOKEN_IDS, Branch, in_groups
from .next_token import NextTokenScorer
from .replies import log_probability


class VllmScorer(NextTokenScorer):
    template_writes_start_token = True

    def render(self, messages: tuple[Message, ...]) -> str:
        tokens = self.ask("/tokenize", self.template_request(messages), "tokens")
        text = self.ask("/detokenize", {"tokens": tokens}, "prompt")
        if list(self.tokenize(text)) != tokens:  # Mistral's tokenizers have no text for their control tokens
            raise self.cannot_score("has a tokenizer that can't write chat messages as text")
        return text

    def tokenize(self, text: str, special_tokens: bool = False) -> Tokens:
        return tuple(self.ask("/tokenize", {"prompt": text, "add_special_tokens": special_tokens}, "tokens"))

    def next_logprobs(self, branch: Branch) -> dict[int, float]:
        logprobs = {}
        for prefix, tokens in in_groups(branch, VLLM_TOKEN_IDS):
            completion = self.after(prefix, logprobs=1, logprob_token_ids=list(tokens), return_tokens_as_token_ids=True)
            listed = (completion.logprobs.get("top_logprobs") or [{}])[0]
            for token in tokens:
                if f"token_id:{token}" not in listed:  # older versions ignore the field
                    raise self.cannot_score()
                logprobs[token] = log_probability(self.connection, listed[f"token_id:{token}"])
        return logprobs

    def most_requests(self, branch: Branch) -> int:
        return len(in_groups(branch, VLLM_TOKEN_IDS))
