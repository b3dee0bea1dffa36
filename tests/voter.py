"""A model that only counts its examples' labels, and rows on which retrieval finds the query's class."""

import csv
import re
from collections import Counter
from pathlib import Path

from iclbench.models.backend import Backend, Supports
from iclbench.models.requests import Generation, Score

# Each class shares a word with just one other, which is therefore the one that it is confused with.
WORDS = {"apple": "fruit crisp", "pear": "fruit soft", "car": "wheels engine", "bike": "wheels pedals"}
CONFUSED = {"apple": "pear", "pear": "apple", "car": "bike", "bike": "car"}


def rows(count, start=0):
    labels = list(WORDS)
    return [(f"{WORDS[labels[n % 4]]} item{n}", labels[n % 4]) for n in range(start, start + count)]


def write_rows(path, table, header=("text", "label")):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *table])
    return str(path)


class Voter(Backend):
    """Names: majority, last (follows the last example), and tie."""

    supports = Supports(chat_scores=True)

    def compute(self, batch):
        return [self.reply(request) for request in batch]

    def reply(self, request):
        shown = re.findall(r"(?:Label:|\[assistant\]) (\w+)", request.prompt.text)
        votes = Counter({"majority": shown, "last": shown[-1:], "tie": []}[self.spec.name])
        if isinstance(request, Score):
            return [votes[text.strip()] - 100.0 for text in request.continuations]
        return Generation(votes.most_common(1)[0][0] if votes else "", False)
