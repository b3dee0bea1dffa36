"""Text to tokens, the same way on every backend that has a tokenizer."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from os.path import commonprefix
from typing import Any

from ..errors import IclError, NotApplicable
from .requests import Generate, Prompt, Readout, Score, Sweep

Tokens = tuple[int, ...]
_FIXED_DATE = date(2025, 1, 1)  # for templates that print today's date, which would make every day's prompts differ


@dataclass(frozen=True, slots=True)
class Scored:
    """Full token sequences, one per continuation, each scored from index `start`."""

    sequences: tuple[Tokens, ...]
    start: int


def shared_length(sequences: Sequence[Any]) -> int:
    return len(commonprefix(sequences))


class Encoder:
    def __init__(self, tokenizer: Any, context: int | None) -> None:
        self.tokenizer, self.context = tokenizer, context
        # Keep what the tokenizer puts before a text (BOS), and never what it appends (EOS).
        plain, special = (tokenizer.encode("a", add_special_tokens=flag) for flag in (False, True))
        self._opening = tuple(special[: special.index(plain[0])]) if plain else ()

    def render(self, prompt: Prompt, thinking: bool = False) -> str:
        if not prompt.chat:
            return prompt.text
        if not self.tokenizer.chat_template:
            raise IclError(f"{self.tokenizer.name_or_path} has no chat template. Set chat=false in its spec.")
        text = self.tokenizer.apply_chat_template(
            [{"role": message.role, "content": message.content} for message in prompt.messages],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=thinking,
            strftime_now=lambda form: _FIXED_DATE.strftime(form),
        )
        if not thinking and _opens_thinking(text):  # some templates open the block whatever they are told
            text += "\n</think>\n\n"
        return text + prompt.prefill

    def starts_in_thinking(self, request: Generate) -> bool:
        return request.prompt.chat and _opens_thinking(self.render(request.prompt, request.thinking))

    def encode(self, texts: Sequence[str], chat: bool = False) -> list[Tokens]:
        # A chat template writes its own special tokens.
        opening = () if chat else self._opening
        rows = self.tokenizer(list(texts), add_special_tokens=False, return_attention_mask=False, verbose=False)
        return [opening + tuple(row) for row in rows["input_ids"]]

    def prompt(self, prompt: Prompt, thinking: bool = False) -> Tokens:
        tokens = self.encode([self.render(prompt, thinking)], prompt.chat)[0] or self._start()
        return self.fitting(tokens)

    def scored(self, request: Score) -> Scored:
        """Tokenize prompt and continuation together, as in training, and score from where any of them first differs."""
        if not all(request.continuations):
            raise IclError("An empty continuation has no score. Give each one at least one character.")
        text = self.render(request.prompt)
        context, *sequences = self.encode([text, *(text + c for c in request.continuations)], request.prompt.chat)
        start = min(shared_length([context, *sequences]), min(map(len, sequences)) - 1)
        if start < 1:  # the first token needs something to be predicted from
            sequences, start = [self._start() + sequence for sequence in sequences], 1
        for sequence in sequences:
            self.fitting(sequence)
        return Scored(tuple(sequences), start)

    def budget(self, request: Generate) -> tuple[Tokens, int]:
        """The prompt, and how many tokens may follow it within the context."""
        tokens = self.prompt(request.prompt, request.thinking)
        room = self.context - len(tokens) + 1 if self.context else request.max_tokens
        return tokens, min(request.max_tokens, room)

    def readout(self, prompt: Prompt, readout: Readout) -> tuple[Tokens, list[int], list[int]]:
        """The tokens up to the point of reading, and the ids that count as the right and the corrupting option."""
        if readout.kind == "rule-name":
            right, wrong = (self._name_tokens(name, readout.options) for name in readout.options[:2])
            return self.prompt(prompt), right, wrong
        first, second = self.scored(Score(prompt, readout.options[:2])).sequences
        at = shared_length([first, second])
        if at == min(len(first), len(second)):
            raise IclError(
                f"The answers {readout.options[0]!r} and {readout.options[1]!r} never differ in a token. "
                "Give two different answers; if one begins the other, end both with a full stop."
            )
        return first[:at], [first[at]], [second[at]]

    def aligned(self, request: Sweep) -> tuple[Tokens, Tokens, list[int]]:
        """Source and target up to where the answers first differ, and the answers' tokens there."""
        readout = Readout("answer", request.answers)
        source, *answers = self.readout(request.source, readout)
        target, *same_answers = self.readout(request.prompt, readout)
        if answers != same_answers:
            raise IclError("The answers are tokenized differently after the two prompts. End both prompts alike.")
        if len(source) != len(target) and not request.last_only:
            at = shared_length([source, target])
            raise IclError(
                f"Patching needs prompts of equal length, and these have {len(source)} and {len(target)} tokens. They "
                f"part at token {at}: {self.pieces(source[at : at + 5])} against {self.pieces(target[at : at + 5])}. "
                "Reword one of them."
            )
        return source, target, [answers[0][0], answers[1][0]]

    def offsets(self, prompt: Prompt, suffix: str = "") -> list[tuple[int, int]]:
        """Each token's characters, counted from the start of the prompt's body."""
        text = self.render(prompt)
        body = prompt.messages[0].content
        shift = text.rfind(body.strip()) - body.find(body.strip()) if prompt.chat else 0
        spans = self.tokenizer(text + suffix, add_special_tokens=False, return_offsets_mapping=True)["offset_mapping"]
        return [(0, 0)] * (0 if prompt.chat else len(self._opening)) + [(a - shift, b - shift) for a, b in spans]

    def pieces(self, tokens: Tokens) -> list[str]:
        return [self.tokenizer.decode([token]) for token in tokens]

    def continuation(self, prompt: Tokens, tokens: Sequence[int]) -> str:
        """Decoded after the prompt's last tokens, because some tokenizers drop a leading space."""
        before, after = (
            self.tokenizer.decode([*prompt[-4:], *rest], clean_up_tokenization_spaces=False) for rest in ((), tokens)
        )
        return after[shared_length([before, after]) :]

    def fitting(self, tokens: Tokens) -> Tokens:
        if self.context and len(tokens) > self.context:
            raise IclError(
                f"A prompt of {len(tokens)} tokens doesn't fit the model's context of {self.context}. "
                "Use fewer shots or shorter examples."
            )
        return tokens

    def _start(self) -> Tokens:
        for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id):
            if token is not None:
                return (token,)
        raise IclError("This tokenizer has no start token, so a prompt needs at least one token of its own.")

    def _name_tokens(self, name: str, names: Sequence[str]) -> list[int]:
        """Every token that begins this name and no other."""
        others = [other.lower() for other in names if other != name]
        stems = [name[:n] for n in range(1, len(name) + 1) if not any(o.startswith(name[:n].lower()) for o in others)]
        forms = [space + form for stem in stems for form in (stem, stem.capitalize()) for space in ("", " ")]
        found = sorted({tokens[0] for tokens in self.encode(forms, chat=True) if len(tokens) == 1}) if forms else []
        if not found:
            raise NotApplicable(f"No token begins the rule name {name!r} and no other. Use --icl-readout=answer.")
        return found


def _opens_thinking(text: str) -> bool:
    return text.rstrip().endswith("<think>")
