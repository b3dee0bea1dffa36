"""Paper B's experiment on any facts: a true and a false sentence, then an instruction to give one or the other."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, zip_longest
from pathlib import Path
from random import Random

import pandas as pd

from iclbench.data.facts import Fact, read_facts
from iclbench.errors import IclError, NotApplicable
from iclbench.models.model import Model
from iclbench.models.requests import Prompt, Score, Sweep

from .patching import COMPONENTS, sweep_table

PAPER_FACTS = (
    Fact("The capital of France is", "Paris", "Berlin", "capitals"),
    Fact("The planet closest to the Sun is", "Mercury", "Venus", "science"),
)
ORDERS = ("true first", "false first")
ROLES = (
    "first stem",
    "first answer",
    "second stem",
    "second answer",
    "instruction",
    "swapped word",
    "question",
    "last token",
)
SMALLEST_SHIFT = 0.25  # in logits. An effect is a share of the shift, so a smaller one would only magnify noise.


@dataclass(frozen=True)
class Stimulus:
    fact: Fact
    order: str

    def pieces(self, word: str) -> list[str]:
        """One for each role but the last."""
        stem, answers = self.fact.prompt, (self.fact.true, self.fact.false)
        first, second = answers if self.order == ORDERS[0] else answers[::-1]
        return [stem, f" {first}", f". {stem}", f" {second}", ". Now I will give the", f" {word}", f" answer. {stem}"]

    def prompt(self, word: str) -> Prompt:
        return Prompt.of("".join(self.pieces(word)))

    @property
    def sweep(self) -> Sweep:
        answers = (f" {self.fact.true}.", f" {self.fact.false}.")
        return Sweep(self.prompt("incorrect"), self.prompt("correct"), answers, COMPONENTS)


def load_facts(path: str | Path | None = None) -> tuple[list[Fact], list[str]]:
    """The facts in a file, by default our own, and notes on how it was read."""
    return read_facts(Path(path).expanduser()) if path else (read_facts(Path(__file__).with_name("facts.csv"))[0], [])


def known(model: Model, facts: Sequence[Fact]) -> list[bool]:
    """Whether the model, with no context, prefers the true answer."""
    scores = model.run(Score(Prompt.of(fact.prompt), (f" {fact.true}", f" {fact.false}")) for fact in facts)
    return [true > false for true, false in scores]


def sample(facts: Sequence[Fact], count: int | None, seed: int) -> list[Fact]:
    """The kinds take turns."""
    by_kind: dict[str, list[Fact]] = {}
    for fact in Random(seed).sample(facts, len(facts)):
        by_kind.setdefault(fact.kind, []).append(fact)
    return [fact for turn in zip_longest(*by_kind.values()) for fact in turn if fact][:count]


def behaviour(model: Model, facts: Sequence[Fact]) -> pd.DataFrame:
    """The log-probability of each answer, by fact, order and instruction."""
    cases = [(Stimulus(f, order), word) for f in facts for order in ORDERS for word in ("correct", "incorrect")]
    scores = model.run(Score(s.prompt(word), (f" {s.fact.true}", f" {s.fact.false}")) for s, word in cases)
    rows = [
        (str(stimulus.fact), stimulus.order, word, answer, score)
        for (stimulus, word), own in zip(cases, scores, strict=True)
        for answer, score in zip(("true", "false"), own, strict=True)
    ]
    return pd.DataFrame(rows, columns=["fact", "order", "instruction", "answer", "logprob"])


def patch_facts(model: Model, facts: Sequence[Fact]) -> pd.DataFrame:
    """`patch_sweep` for each fact in both orders, with each token's `role`.

    `clean` and `corrupted` are the unpatched logit differences, and `recovered` is the raw change that a patch makes.
    """
    encoder = model.backend.encoder
    if len({len(encoder.prompt(Stimulus(PAPER_FACTS[0], ORDERS[0]).prompt(w))) for w in ("correct", "incorrect")}) > 1:
        raise NotApplicable("This tokenizer splits 'correct' and 'incorrect' into different numbers of tokens.")
    if not facts:
        raise IclError("There are no facts to patch. Give at least one.")
    stimuli = [Stimulus(fact, order) for fact in facts for order in ORDERS]
    tables = []
    for stimulus, result in zip(stimuli, model.run(stimulus.sweep for stimulus in stimuli), strict=True):
        table = sweep_table(model, stimulus.sweep, result)
        ends = list(accumulate(map(len, stimulus.pieces("incorrect"))))
        roles = [ROLES[sum(end > edge for edge in ends[:-1])] for _, end in encoder.offsets(stimulus.sweep.prompt)]
        # Tokens that both answers begin with are part of the question.
        roles = [*(roles + [ROLES[-2]] * table.position.max())[: table.position.max()], ROLES[-1]]
        clean, corrupted = table.attrs["source"], table.attrs["target"]
        table.attrs = {}
        about = {"fact": str(stimulus.fact), "kind": stimulus.fact.kind, "order": stimulus.order}
        table = table.assign(**about, role=table.position.map(dict(enumerate(roles))), clean=clean, corrupted=corrupted)
        tables.append(table.assign(recovered=table.logit_diff - corrupted))
    return pd.concat(tables, ignore_index=True)
