"""Paper B's experiment on any facts: a true and a false sentence, then an instruction to give one or the other."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, product, zip_longest
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd

from iclbench.data.facts import Fact, read_facts
from iclbench.errors import IclError
from iclbench.models.model import Model
from iclbench.models.requests import LayerSpan, PatchSpans, PatchSweep, Prompt, Score, SpanToken, Writer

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
WRITERS: tuple[Writer, ...] = ("attention", "mlp")  # the components that write to the residual stream
TOKENS: tuple[SpanToken, ...] = ("swapped word", "last token")
HALVES = ("early", "late")
CLEAN, CORRUPTED = "correct", "incorrect"
PLACEBO = "right"  # in place of the clean word it changes a token too, and keeps the meaning


@dataclass(frozen=True)
class Stimulus:
    fact: Fact
    order: str

    def pieces(self, word: str) -> list[str]:
        """One for each role but the last."""
        stem, first, second = self.fact.prompt, self.fact.true, self.fact.false
        if self.order == "false first":
            first, second = second, first
        return [stem, f" {first}", f". {stem}", f" {second}", ". Now I will give the", f" {word}", f" answer. {stem}"]

    def prompt(self, word: str) -> Prompt:
        return Prompt.of("".join(self.pieces(word)))

    @property
    def answers(self) -> tuple[str, str]:
        """With full stops, so that they differ in some token even if one begins the other."""
        return f" {self.fact.true}.", f" {self.fact.false}."

    @property
    def sweep(self) -> PatchSweep:
        return PatchSweep(self.prompt(CORRUPTED), self.prompt(CLEAN), self.answers, COMPONENTS, align_ends=True)

    def spans(self, word: str, spans: tuple[LayerSpan, ...]) -> PatchSpans:
        return PatchSpans(self.prompt(CLEAN), self.prompt(word), self.answers, spans)


def _stimuli(facts: Sequence[Fact]) -> list[Stimulus]:
    return [Stimulus(fact, order) for fact, order in product(facts, ORDERS)]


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


def shuffled(facts: Sequence[Fact], seed: int) -> list[Fact]:
    """The kinds take turns, so that the first facts are a fair sample however many are used."""
    by_kind: dict[str, list[Fact]] = {}
    for fact in Random(seed).sample(facts, len(facts)):
        by_kind.setdefault(fact.kind, []).append(fact)
    in_turn = []
    for turn in zip_longest(*by_kind.values()):
        in_turn += [fact for fact in turn if fact]
    return in_turn


def behaviour(model: Model, facts: Sequence[Fact]) -> pd.DataFrame:
    """The log-probability of each answer, by fact, order and instruction."""
    cases = list(product(facts, ORDERS, (CLEAN, CORRUPTED)))
    requests = [Score(Stimulus(fact, order).prompt(word), _answers(fact)) for fact, order, word in cases]
    rows = []
    for (fact, order, word), (true, false) in zip(cases, model.run(requests), strict=True):
        rows += [(str(fact), order, word, "true", true), (str(fact), order, word, "false", false)]
    return pd.DataFrame(rows, columns=["fact", "order", "instruction", "answer", "logprob"])


def logit_differences(model: Model, facts: Sequence[Fact]) -> np.ndarray:
    """[fact, order, instruction]: logit(true) − logit(false) after the clean and the corrupted word, unpatched."""
    results = model.run(stimulus.spans(CORRUPTED, ()) for stimulus in _stimuli(facts))
    differences = [(result["source"], result["target"]) for result in results]
    return np.array(differences, dtype=float).reshape(len(facts), len(ORDERS), 2)


def span_effects(model: Model, facts: Sequence[Fact]) -> tuple[np.ndarray, np.ndarray]:
    """What one span of the clean run adds to the logit difference of the corrupted run, and of the placebo's.

    Each is [fact, order, writer, token, half]. Asked for together, they share the clean run.
    """
    layers = model.backend.shape().layers
    halves = range(layers // 2), range(layers // 2, layers)
    spans = tuple(LayerSpan(*cell) for cell in product(WRITERS, TOKENS, halves))
    requests = [stimulus.spans(word, spans) for word, stimulus in product((CORRUPTED, PLACEBO), _stimuli(facts))]
    changes = np.array([result["patched"] - result["target"] for result in model.run(requests)], dtype=float)
    real, placebo = changes.reshape(2, len(facts), len(ORDERS), len(WRITERS), len(TOKENS), len(HALVES))
    return real, placebo


def patch_facts(model: Model, facts: Sequence[Fact]) -> pd.DataFrame:
    """`patch_sweep` for each fact in both orders, with each token's `role`.

    `clean` and `corrupted` are the unpatched logit differences, and `recovered` is the raw change that a patch makes.
    """
    if not facts:
        raise IclError("There are no facts to patch. Give at least one.")
    stimuli = _stimuli(facts)
    tables = []
    for stimulus, result in zip(stimuli, model.run(stimulus.sweep for stimulus in stimuli), strict=True):
        grid = patch_grid(model, stimulus.sweep, result)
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
    piece_ends = list(accumulate(len(piece) for piece in stimulus.pieces(CORRUPTED)))[:-1]
    roles = []
    for _, token_end in model.backend.encoder.offsets(stimulus.sweep.prompt):
        roles.append(ROLES[bisect_left(piece_ends, token_end)])
    roles += ["question"] * (length - len(roles))  # tokens that both answers begin with
    return [*roles[: length - 1], "last token"]
