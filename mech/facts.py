"""Paper B's experiment on any facts: a true and a false sentence, then an instruction to give one or the other."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, product, zip_longest
from pathlib import Path
from random import Random

import pandas as pd

from iclbench.data.facts import Fact, read_facts
from iclbench.errors import IclError, NotApplicable
from iclbench.models.model import Model
from iclbench.models.requests import PatchSweep, Prompt, Score

from .patching import COMPONENTS, patch_grid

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
    def request(self) -> PatchSweep:
        answers = (f" {self.fact.true}.", f" {self.fact.false}.")
        return PatchSweep(self.prompt("incorrect"), self.prompt("correct"), answers, COMPONENTS)


def load_facts(path: str | Path | None = None) -> tuple[list[Fact], list[str]]:
    """The facts in a file, by default our own, and notes on how it was read."""
    if path:
        return read_facts(Path(path).expanduser())
    facts, _ = read_facts(Path(__file__).with_name("facts.csv"))
    return facts, []


def known(model: Model, facts: Sequence[Fact]) -> list[bool]:
    """Whether the model, with no context, prefers the true answer."""
    scores = model.run(Score(Prompt.of(fact.prompt), _answers(fact)) for fact in facts)
    return [true > false for true, false in scores]


def _answers(fact: Fact) -> tuple[str, str]:
    return f" {fact.true}", f" {fact.false}"


def sample(facts: Sequence[Fact], count: int | None, seed: int) -> list[Fact]:
    """The kinds take turns."""
    by_kind: dict[str, list[Fact]] = {}
    for fact in Random(seed).sample(facts, len(facts)):
        by_kind.setdefault(fact.kind, []).append(fact)
    return [fact for turn in zip_longest(*by_kind.values()) for fact in turn if fact][:count]


def behaviour(model: Model, facts: Sequence[Fact]) -> pd.DataFrame:
    """The log-probability of each answer, by fact, order and instruction."""
    cases = list(product(facts, ORDERS, ("correct", "incorrect")))
    requests = [Score(Stimulus(fact, order).prompt(word), _answers(fact)) for fact, order, word in cases]
    rows = []
    for (fact, order, word), (true, false) in zip(cases, model.run(requests), strict=True):
        rows += [(str(fact), order, word, "true", true), (str(fact), order, word, "false", false)]
    return pd.DataFrame(rows, columns=["fact", "order", "instruction", "answer", "logprob"])


def patch_facts(model: Model, facts: Sequence[Fact]) -> pd.DataFrame:
    """`patch_sweep` for each fact in both orders, with each token's `role`.

    `clean` and `corrupted` are the unpatched logit differences, and `recovered` is the raw change that a patch makes.
    """
    encoder, paris = model.backend.encoder, Stimulus(PAPER_FACTS[0], ORDERS[0])
    if len(encoder.prompt(paris.prompt("correct"))) != len(encoder.prompt(paris.prompt("incorrect"))):
        raise NotApplicable("This tokenizer splits 'correct' and 'incorrect' into different numbers of tokens.")
    if not facts:
        raise IclError("There are no facts to patch. Give at least one.")
    stimuli = [Stimulus(fact, order) for fact in facts for order in ORDERS]
    tables = []
    for stimulus, result in zip(stimuli, model.run(stimulus.request for stimulus in stimuli), strict=True):
        grid = patch_grid(model, stimulus.request, result)
        roles = _roles(model, stimulus, grid.cells.position.max() + 1)
        table = grid.cells.assign(
            fact=str(stimulus.fact),
            kind=stimulus.fact.kind,
            order=stimulus.order,
            role=[roles[position] for position in grid.cells.position],
            clean=grid.source,
            corrupted=grid.target,
            recovered=grid.cells.logit_diff - grid.target,
        )
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _roles(model: Model, stimulus: Stimulus, length: int) -> list[str]:
    """The role of each of the `length` tokens up to where the answers differ."""
    piece_ends = list(accumulate(len(piece) for piece in stimulus.pieces("incorrect")))[:-1]
    roles = []
    for _, token_end in model.backend.encoder.offsets(stimulus.request.prompt):
        roles.append(ROLES[bisect_left(piece_ends, token_end)])
    roles += ["question"] * (length - len(roles))  # tokens that both answers begin with
    return [*roles[: length - 1], "last token"]
