"""`label`: the reply names one of the task's labels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from .decoration import peeled, without_emoji
from .marks import final_answer
from .numbers import find_numbers, is_plain_number, read_number
from .prose import read_prose
from .scorer import PassageScorer, Reading, Reply

_JOINER = re.compile(r"(?<=[^\W\d])[\s_-]++(?=\w)|(?<=\d)[\s_-]++(?=[^\W\d])")
_AROUND = "()[]{}<>*_`\"'“”‘’«»「」•!。 \t"
_DECORATION = 40  # characters that may surround a label


def folded(text: str) -> str:
    """The same for harmless spellings: in case, in brackets, and in what joins words."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("\\_", "_").removeprefix("- ")
    text = text.lstrip(_AROUND + "#").rstrip(_AROUND + ".")
    return " ".join(_JOINER.sub("", text).replace("_", " ").split())


class LabelScorer(PassageScorer):
    name = "label"

    def __init__(self, labels: Iterable[str]) -> None:
        self.labels = set(labels)
        self.are_numbers = all(is_plain_number(label) for label in self.labels)
        self._longest = max(map(len, self.labels), default=0) + _DECORATION
        self._by_spelling: dict[str, list[str]] = defaultdict(list)
        self._by_number: dict[str | None, list[str]] = defaultdict(list)
        for label in self.labels:
            if is_plain_number(label):
                self._by_number[read_number(label)].append(label)
            elif folded(label):
                self._by_spelling[folded(label)].append(label)
        patterns = [_mention_pattern(label) for label in sorted(self.labels, key=len, reverse=True)]
        self._mention = re.compile(rf"(?<![A-Za-z\d])(?:{'|'.join(patterns)})(?![A-Za-z\d])", re.IGNORECASE)

    def value(self, text: str) -> str | None:
        """An exact label wins. Otherwise the text must be a harmless spelling of just one."""
        text = text.strip()
        if len(text) > self._longest:
            return None
        layers = peeled(text)
        for layer in layers:
            if layer in self.labels:
                return layer
        labels = self._by_spelling.get(folded(layers[-1])) or self._by_spelling.get(folded(without_emoji(text)))
        if not labels and self._by_number and (number := read_number(text.strip("()[]"))):
            # Among numbers, one that is no label is still an answer, and a wrong one.
            labels = self._by_number.get(number, [number] if self.are_numbers else [])
        return labels[0] if labels and len(labels) == 1 else None

    def mentions(self, text: str) -> list[re.Match[str]]:
        return find_numbers(text) if self.are_numbers else list(self._mention.finditer(text))

    def read_marked(self, content: str) -> str | None:
        reading = read_prose(Reply(content if content in self.labels else final_answer(content)), self)
        return reading.value if reading else None

    def read_unmarked(self, passage: Reply) -> Reading | None:
        return read_prose(passage, self)

    def read(self, reply: Reply) -> str | None:
        if reply.text.strip() in self.labels and not reply.cut_off:  # whatever it looks like, as with "Question: why"
            return reply.text.strip()
        return super().read(reply)

    def matches(self, reading: str, answer: str, query: str) -> bool:
        return reading == (answer if answer in self.labels else self.value(answer))

    def understands(self, answer: str) -> bool:
        return self.value(answer) in self.labels


def _mention_pattern(label: str) -> str:
    words = re.split(r"[\s_-]+", label.strip("()[]. "))
    if not all(words):
        return re.escape(label)
    if len(words) == 1 and len(words[0]) == 1 and words[0].isascii() and words[0].isalpha():
        # A letter in its own case, and not the "A" or "I" that begins a sentence.
        unless_word = r"(?!['’]| (?!or\b|and\b|is\b)[a-z])" if words[0] in "AaI" else ""
        return f"(?-i:{words[0]}{unless_word})"
    return r"[\s_-]?".join(map(re.escape, words))
