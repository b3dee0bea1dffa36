"""Models with a known policy on the operator task, registered as a third party's backend would be."""

import os
import re
import time
from collections import Counter
from random import Random

from iclbench.errors import IclError
from iclbench.models.backend import Backend, Options
from iclbench.models.requests import Generation, Score

RULES = (lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b)


class ScriptedOptions(Options):
    slips: float = 0  # the share of prompts that get a random rule
    mute: float = 0  # the share of replies that are cut off
    log: str | None = None
    pause: float = 0
    remote: bool = False


class Scripted(Backend):
    """Names: majority, last (follows the last example), guess, tie, judge, and broken."""

    options_type = ScriptedOptions

    def describe(self):
        if self.spec.name == "broken":
            raise IclError("This model can't be loaded. Mend it.")
        return super().describe()

    def fingerprint(self):
        return None if self.options.remote else str(self.spec)

    def batch_tokens(self, request):
        return 400

    def note(self, what):
        if self.options.log:
            with open(self.options.log, "a") as file:
                print(self.spec.name, what, os.getpid(), file=file)

    def release(self):
        self.note("release")

    def compute(self, batch):
        self.note(len(batch))
        time.sleep(self.options.pause)
        return [self.reply(request) for request in batch]

    def reply(self, request):
        text, random = request.prompt.text, Random(request.prompt.text)
        if self.spec.name == "judge":
            said, right = re.search(r"<reply>\n(.*)\n</reply>\n\nThe right answer is: (\S+)", text).groups()
            return Generation("YES" if said.strip() == right else "NO", False)
        if self.spec.name == "tie" or not re.search(r"\d \? \d", text):  # it knows no other task
            return [-1.0] * len(request.continuations) if isinstance(request, Score) else Generation("?", False)
        demos = [tuple(map(int, found)) for found in re.findall(r"(\d) \? (\d) = (-?\d+)", text)]
        rules = [rule for a, b, answer in demos for rule in RULES if rule(a, b) == answer]
        if not rules or self.spec.name == "guess" or random.random() < self.options.slips:
            rules = [random.choice(RULES)]
        rule = rules[-1] if self.spec.name == "last" else Counter(rules).most_common(1)[0][0]
        answer = str(rule(*map(int, re.findall(r"(\d) \? (\d)", text)[-1])))
        if isinstance(request, Score):
            return [-1.0 if own.strip() == answer else -5.0 for own in request.continuations]
        return Generation("Let me see", True) if random.random() < self.options.mute else Generation(answer, False)
