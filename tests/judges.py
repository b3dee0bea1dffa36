"""Scripted models for the audit. Their texts are numbers, whose characters say nothing of their labels."""

import re
from random import Random

from iclbench.models.backend import Backend, Supports
from iclbench.models.model import Model
from iclbench.models.requests import Generate, Generation, Score
from iclbench.models.spec import Spec


def labelled(count, labels="abc", seed=0):
    texts = Random(seed).sample(range(10**5, 10**6), count)
    return [(str(text), labels[place % len(labels)]) for place, text in enumerate(texts)]


def flipped(examples, changes):
    return [(text, changes.get(place, answer)) for place, (text, answer) in enumerate(examples)]


def asked(request):
    if len(request.prompt.messages) > 1:
        return request.prompt.messages[-1].content
    return re.findall(r"(?:Text|Input): (.*)", request.prompt.text)[-1]


class Judge(Backend):
    """Gives the right label a lead, and adds to each label its leaning, and noise that is fixed for each text."""

    def __init__(self, truth, lead, noise, leanings):
        super().__init__(Spec("judge", ""))
        self.truth, self.lead, self.noise, self.leanings = dict(truth), lead, noise, leanings
        self.requests = []

    def compute(self, batch):
        self.requests += batch
        return [self.reply(request) for request in batch]

    def reply(self, request):
        if isinstance(request, Generate):
            labels = sorted(set(self.truth.values()))
            return Generation(max(labels, key=lambda label: self.score(asked(request), label)), False)
        if request.prompt.text.endswith("Text:"):  # it can't foresee a text from its label
            return [-20.0]
        return [self.score(asked(request), label.strip()) for label in request.continuations]

    def score(self, text, label):
        noise = Random(text + label).gauss(0, self.noise)
        return self.lead * (self.truth[text] == label) + self.leanings.get(label, 0) + noise - 20


class MuteJudge(Judge):
    supports = Supports(requests=(Generate,))


def judge(truth, lead=5.0, noise=0.5, leanings=None, scores=True):
    return Model((Judge if scores else MuteJudge)(truth, lead, noise, leanings or {}))


class Translator(Backend):
    """Pays for each byte of an answer: a little if it is right, more if it is long too, and most for any other."""

    def __init__(self, pairs):
        super().__init__(Spec("translator", ""))
        self.right = dict(pairs)

    def compute(self, batch):
        return [self.reply(request) for request in batch]

    def reply(self, request):
        right = self.right.get(asked(request))
        if not isinstance(request, Score):
            return Generation(f" {right}" if len(right) < 50 else " some other wording", False)
        answer = request.continuations[0].strip()
        rate = 1.5 if right is None else 2.5
        if answer == right:
            rate = 1.0 if len(answer) > 50 else 0.1
        return [-rate * len(answer.encode())]
