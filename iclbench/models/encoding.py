"""Text to tokens, the same way on every backend that has a tokenizer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..errors import IclError, NotApplicable
from .chat import ChatTemplate, opens_thinking
from .common_prefix import shared_length
from .local_fields import Decoding
from .requests import Generate, PatchSweep, Prompt, Readout, Score, Span

Tokens = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Scored:
    """Full token sequences, one per continuation, each scored from index `start`."""

    sequences: tuple[Tokens, ...]
    start: int


class Encoder:
    def __init__(self, tokenizer: Any, context: int | None) -> None:
        self.tokenizer, self.context = tokenizer, context
        # Keep what the tokenizer puts before a text (BOS), and never what it appends (EOS).
        plain = tokenizer.encode("a", add_special_tokens=False)
        special = tokenizer.encode("a", add_special_tokens=True)
        self._opening = tuple(special[: special.index(plain[0])]) if plain else ()

    @cached_property
    def template(self) -> ChatTemplate:
        return ChatTemplate(self.tokenizer)

    def render(self, prompt: Prompt) -> str:
        """The text that the model reads."""
        return self.template.render(prompt) if prompt.chat else prompt.text

    def starts_in_thinking(self, request: Generate) -> bool:
        return request.prompt.chat and opens_thinking(self.render_for_reply(request))

    def encode(self, texts: Sequence[str], chat: bool = False) -> list[Tokens]:
        # A chat template writes its own special tokens.
        opening = () if chat else self._opening
        rows = self.tokenizer(list(texts), add_special_tokens=False, return_attention_mask=False, verbose=False)
        return [opening + tuple(row) for row in rows["input_ids"]]

    def count_tokens(self, text: str) -> int:
        return len(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def prompt(self, prompt: Prompt) -> Tokens:
        return self._prompt_tokens(self.render(prompt), prompt.chat)

    def scored(self, request: Score) -> Scored:
        """Tokenize prompt and continuation together, as in training, and score from where any of them first differs."""
        if not all(request.continuations):
            raise IclError("An empty continuation has no score. Give each one at least one character.")
        context, *sequences = self._continued(request.prompt, self._endings(request))
        start = min(shared_length([context, *sequences]), min(map(len, sequences)) - 1)
        if start < 1:  # the first token needs something to be predicted from
            sequences, start = [self._start() + sequence for sequence in sequences], 1
        for sequence in sequences:
            self.fitting(sequence)
        return Scored(tuple(sequences), start)

    def budget(self, request: Generate) -> tuple[Tokens, int]:
        """The prompt, and how many tokens may follow it within the context."""
        tokens = self._prompt_tokens(self.render_for_reply(request), request.prompt.chat)
        wanted = Decoding.of(request).max_tokens
        return tokens, min(wanted, self.context - len(tokens) + 1) if self.context else wanted

    def readout(self, prompt: Prompt, readout: Readout) -> tuple[Tokens, list[int], list[int]]:
        """The tokens up to the point of reading, and the ids that count as the right and the corrupting option."""
        if readout.instead:
            tokens, _, wrong = self.readout(prompt, Readout(readout.kind, readout.options))
            return tokens, self.tokenizer.encode(readout.instead, add_special_tokens=False)[-1:], wrong
        if readout.kind == "rule-name":
            right, wrong = (self._name_tokens(name, readout.options) for name in readout.options[:2])
            return self.prompt(prompt), right, wrong
        is_whole_reply = prompt.chat and not prompt.prefill
        first, second = self.scored(Score(prompt, readout.options[:2], ends_turn=is_whole_reply)).sequences
        at = shared_length([first, second])
        if at == min(len(first), len(second)):
            raise IclError(
                f"The answers {readout.options[0]!r} and {readout.options[1]!r} never differ in a token. "
                "Give two different answers; if one begins the other, end both with a full stop."
            )
        return first[:at], [first[at]], [second[at]]

    def paired(self, source: Prompt, target: Prompt, answers: tuple[str, str]) -> tuple[Tokens, Tokens, list[int]]:
        """Source and target up to where the answers first differ, and the answers' tokens there."""
        readout = Readout("answer", answers)
        source_tokens, right, wrong = self.readout(source, readout)
        target_tokens, *same_answers = self.readout(target, readout)
        if [right, wrong] != same_answers:
            raise IclError("The answers are tokenized differently after the two prompts. End both prompts alike.")
        return source_tokens, target_tokens, right + wrong

    def aligned(self, request: PatchSweep) -> tuple[Tokens, Tokens, list[int]]:
        """As `paired`, for prompts whose tokens the request can match up."""
        source, target, answers = self.paired(request.source, request.prompt, request.answers)
        if len(source) != len(target) and not (request.last_only or request.align_ends):
            at = shared_length([source, target])
            raise IclError(
                f"Patching needs prompts of equal length, and these have {len(source)} and {len(target)} tokens. They "
                f"part at token {at}: {self.pieces(source[at : at + 5])} against {self.pieces(target[at : at + 5])}. "
                "Reword one of them, or give align_ends=True."
            )
        return source, target, answers

    def offsets(self, prompt: Prompt) -> list[Span]:
        """Each token's characters in `prompt.text`. A token that only the tokenizer or template wrote has none."""
        encoded = self.tokenizer(self.render(prompt), add_special_tokens=False, return_offsets_mapping=True)
        rendered_spans = [Span(start, end) for start, end in encoded["offset_mapping"]]
        if not prompt.chat:
            return [Span(0, 0)] * len(self._opening) + rendered_spans
        origins = self.template.origins(prompt)
        spans = []
        for start, end in rendered_spans:
            # Some tokenizers report a token of white space as empty, just after it.
            characters = origins[start:end] if end > start else origins[start - 1 : end]
            places = [place for place in characters if place is not None]
            spans.append(Span(min(places), max(places) + 1) if places else Span(0, 0))
        return spans

    def pieces(self, tokens: Tokens) -> list[str]:
        return [self.tokenizer.decode([token]) for token in tokens]

    def continuation(self, prompt: Tokens, tokens: Sequence[int]) -> str:
        """Decoded after the prompt's last tokens, because some tokenizers drop a leading space."""
        before = self.tokenizer.decode(list(prompt[-4:]), clean_up_tokenization_spaces=False)
        after = self.tokenizer.decode([*prompt[-4:], *tokens], clean_up_tokenization_spaces=False)
        return after[shared_length([before, after]) :]

    def fitting(self, tokens: Tokens) -> Tokens:
        if self.context and len(tokens) > self.context:
            raise IclError(
                f"A prompt of {len(tokens)} tokens doesn't fit the model's context of {self.context}. "
                "Use fewer shots or shorter examples."
            )
        return tokens

    def render_for_reply(self, request: Generate) -> str:
        if not request.prompt.chat:
            return request.prompt.text
        decoding = Decoding.of(request)
        return self.template.render(request.prompt, decoding.thinking, decoding.template_variables)

    def _prompt_tokens(self, text: str, chat: bool) -> Tokens:
        return self.fitting(self.encode([text], chat)[0] or self._start())

    def _endings(self, request: Score) -> Sequence[str]:
        """The continuations as they follow the rendered prompt."""
        if not request.ends_turn:
            return request.continuations
        if not request.prompt.chat:
            raise IclError("Raw text has no turn to end. Give the prompt as chat messages.")
        if request.prompt.prefill:
            return [text + self.template.end_of_turn for text in request.continuations]
        return [self.template.whole_reply(text) for text in request.continuations]

    def _continued(self, prompt: Prompt, endings: Sequence[str]) -> list[Tokens]:
        """The tokens of the prompt alone, and then with each ending."""
        text = self.render(prompt)
        if prompt.chat:
            # No token reaches back across a control token, so only the last turn is tokenized again for each ending.
            last_turn = text[self.template.last_control_token(text) :]
            whole, *tails = self.encode([text, last_turn, *(last_turn + ending for ending in endings)], chat=True)
            earlier_turns = whole[: len(whole) - len(tails[0])]
            if earlier_turns + tails[0] == whole:
                return [earlier_turns + tail for tail in tails]
        return self.encode([text, *(text + ending for ending in endings)], prompt.chat)

    def _start(self) -> Tokens:
        for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id):
            if token is not None:
                return (token,)
        raise IclError("This tokenizer has no start token, so a prompt needs at least one token of its own.")

    def _name_tokens(self, name: str, names: Sequence[str]) -> list[int]:
        """Every token that begins this name and no other."""
        others = [other.lower() for other in names if other != name]
        forms = []
        for length in range(1, len(name) + 1):
            stem = name[:length]
            if not any(other.startswith(stem.lower()) for other in others):
                forms += [stem, f" {stem}", stem.capitalize(), f" {stem.capitalize()}"]
        encoded = self.encode(forms, chat=True) if forms else []
        ids = sorted({tokens[0] for tokens in encoded if len(tokens) == 1})
        if not ids:
            raise NotApplicable(f"No token begins the rule name {name!r} and no other. Use --icl-readout=answer.")
        return ids
