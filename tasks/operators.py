"""Operator Induction: which of +, − and × does ? stand for?"""

from collections.abc import Sequence
from functools import partial
from itertools import product
from random import Random

from iclbench.trials.episode import Demo, Episode
from iclbench.trials.task import Task, take

from .files import configure

RULES = ("plus", "minus", "multiplication")


def answers(a: int, b: int) -> dict[str, str]:
    return {"plus": str(a + b), "minus": str(a - b), "multiplication": str(a * b)}


class Operators(Task):
    def __init__(self, *files: str) -> None:
        content = configure(self, *files)
        self._input = content["input"]
        paper = [(int(a), int(b)) for a, b in content["paper_pairs"]]
        others = [(a, b) for a, b in product(range(10), repeat=2) if (a, b) not in paper]
        self._groups = (range(len(paper)), range(len(paper), 100))
        self._items = list(product(paper + others, RULES))
        self._telling = [pair for pair in others if len(set(answers(*pair).values())) == len(RULES)]
        self.queries = [f"{a}{b}-{rule}" for (a, b), rule in self._items]

    def order(self, seed: int) -> Sequence[int]:
        """The paper's 60 queries come first, and each pair comes under all three rules in a row."""
        random = Random(seed)
        order: list[int] = []
        for group in self._groups:
            for pair in random.sample(group, len(group)):
                order += range(pair * len(RULES), (pair + 1) * len(RULES))
        return order

    def episode(self, index: int, shots: int, random: Random) -> Episode:
        (a, b), rule = self._items[index]
        wrong, third = random.sample([other for other in RULES if other != rule], 2)
        demos = []
        # The mirrored query would give the answer away under + and ×.
        for x, y in take([pair for pair in self._telling if pair not in ((a, b), (b, a))], shots, random):
            by_rule = answers(x, y)
            demos.append(Demo(self._input.format(a=x, b=y), by_rule[rule], by_rule[wrong], by_rule))
        by_rule = answers(a, b)
        return Episode(
            query=self._input.format(a=a, b=b),
            answer=by_rule[rule],
            candidates=tuple(dict.fromkeys(by_rule.values())),
            demos=tuple(demos),
            corrupt_answer=by_rule[wrong],
            decoy=by_rule[third],
            rule=rule,
            wrong_rule=wrong,
            by_rule=by_rule,
        )


TASKS = {
    "operator": partial(Operators, "operator"),
    "operator-interleaved": partial(Operators, "operator", "operator-interleaved"),
}
