"""A model with a known policy on support tickets such as "ticket 17 about red", whose label is the last word."""

import csv
import math
import re
from pathlib import Path
from random import Random

from iclbench.models.backend import Backend, Options, Supports
from iclbench.models.requests import Generation, Score

QUEUES = ("red", "green", "blue")
TICKET = r"ticket (\d+)[^\n]*? about (\w+)"


def write_tickets(path, rows, queues=QUEUES):
    """`rows` is a count, or (number, queue) pairs."""
    if isinstance(rows, int):
        rows = [(number, queues[number % len(queues)]) for number in range(rows)]
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *((f"ticket {n} about {queue}", queue) for n, queue in rows)])
    return str(path)


class RouterOptions(Options):
    slips: float = 0  # the share of tickets that it gets wrong
    forgets: str | None = None  # a queue that it never gets right
    misled_by: int | None = None  # it gets a third of the tickets wrong when this one is an example
    trusts: int | None = None  # the same, but only when this one is an example with a wrong label
    scores: bool = True


class Router(Backend):
    """Names: tie, mute, red (always says so), guess, certain (other scores are −∞). Others differ in their scores."""

    options_type = RouterOptions
    supports = Supports(chat_scores=True)

    def can_score(self, chat):
        return self.options.scores

    def compute(self, batch):
        return [self.reply(request) for request in batch]

    def reply(self, request):
        name, answer = self.spec.name, self.answer(request.prompt.text)
        if not isinstance(request, Score):
            return Generation("" if name == "mute" else answer, False)
        if name == "tie":
            return [-1.0] * len(request.continuations)
        rest = -math.inf if name == "certain" else -5.0 - len(name)
        return [-0.1 if text.strip().lower() == answer else rest for text in request.continuations]

    def answer(self, prompt):
        options = self.options
        number, queue = re.findall(TICKET, prompt)[-1]
        random = Random(f"{self.spec.name} {number}")
        if self.spec.name in ("red", "guess"):
            return "red" if self.spec.name == "red" else random.choice(QUEUES)
        shown = re.findall(TICKET + r"\n(?:Label:|\[assistant\]) (\w+)", prompt)
        examples = {int(example): label == about for example, about, label in shown}
        confused = options.misled_by in examples or examples.get(options.trusts) is False or "Be hasty" in prompt
        if random.random() < options.slips or queue == options.forgets or (confused and random.random() < 1 / 3):
            return "green" if queue == "red" else "red"
        return queue
