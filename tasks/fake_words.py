"""Fake Word Inference: what does an invented word mean? A rule is a meaning of the queried word."""

from itertools import product
from random import Random

from iclbench.trials.episode import Demo, Episode
from iclbench.trials.task import Task, take

from .files import configure

ATTRIBUTES = ("colour", "object")


class FakeWords(Task):
    def __init__(self) -> None:
        content = configure(self, "fake-word")
        self._question = content["question"]
        self._meanings = [content[attribute] for attribute in ATTRIBUTES]  # from invented words to real ones
        self._items = list(product(product(*self._meanings), range(len(ATTRIBUTES))))
        self.queries = [f"{'-'.join(words)}-{ATTRIBUTES[asked]}" for words, asked in self._items]

    def episode(self, index: int, shots: int, random: Random) -> Episode:
        words, asked = self._items[index]
        meanings, partners = self._meanings[asked], self._meanings[1 - asked]
        answer = meanings[words[asked]]
        wrong = random.choice([meaning for meaning in meanings.values() if meaning != answer])

        def pair(word: str, partner: str) -> str:
            """The colour comes first."""
            return f"{partner} {word}" if ATTRIBUTES[asked] == "object" else f"{word} {partner}"

        demos = []
        for partner in take([word for word in partners if word != words[1 - asked]], shots, random):
            by_rule = {meaning: pair(meaning, partners[partner]) for meaning in meanings.values()}
            demos.append(Demo(pair(words[asked], partner), by_rule[answer], by_rule[wrong], by_rule))
        return Episode(
            query=self._question.format(words=" ".join(words), attribute=ATTRIBUTES[asked]),
            answer=answer,
            candidates=tuple(meanings.values()),
            demos=tuple(demos),
            corrupt_answer=wrong,
            rule=answer,
            wrong_rule=wrong,
            by_rule={meaning: meaning for meaning in meanings.values()},
        )


TASKS = {"fake-word": FakeWords}
