"""Paper B, figures 1 and 2, on Llama-3.2-1B with 16 layers.

"Incorrect" in place of "correct" flips the answer. Patching restores it at that word in layers 2 to 9, and at the last
token in layers 6 to 15, through attention and MLP alike. The effect is stronger when the false sentence comes first,
and differs between the paper's two facts.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from iclbench.data.facts import Fact
from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import Criterion, negative, positive
from iclbench.findings.finding import Finding, plotted
from iclbench.mech import facts
from iclbench.stats.intervals import Estimate, mean, proportion
from iclbench.stats.spread import excess, mean_gap
from iclbench.trials.look import Cap
from iclbench.trials.study import Study

SMALLEST = 0.25  # in logits, for every claim. At even odds that is 6 points of probability.
CHANGE = "logits gained by the true answer"  # on figures, where LD would be jargon
EXPLANATION = """Paper B shows a true and a false sentence, then announces the "correct" or the "incorrect" answer.
Copying activations from the first run into the second shows where that word acts. LD is logit(true) − logit(false).
Any changed word leaves some trace, so each effect must exceed that of a placebo: "right" in place of "incorrect"."""

SHIFT = positive("shift", SMALLEST).named("the instruction's shift of LD")
# What is measured on span patches, both for the real swap and for the placebo.
PATTERNS = {
    "early_lead": "the swapped word's lead in early layers",
    "late_lead": "the last token's lead in late layers",
    "attention_effect": "the effect through attention",
    "mlp_effect": "the effect through the MLP",
    "order_gap": "the extra effect with the false sentence first",
    "fact_gap": "the gap between two facts' effects",
}


def beyond_placebo(*patterns: str) -> list[Criterion]:
    """A pattern must be there, and be stronger than under the placebo."""
    criteria = []
    for pattern in patterns:
        words = PATTERNS[pattern]
        criteria.append(positive(pattern, SMALLEST, swap="beyond placebo").named(f"{words}, beyond the placebo,"))
        criteria.append(positive(pattern, SMALLEST, swap="real").named(words))
    return criteria


MOVES = Claim("instruction_moves", "The instruction moves the logit difference.", [SHIFT], paper="above 0")
FLIPS = Claim(
    "instruction_flips",
    "The instruction flips the answer.",
    [
        negative("ld", SMALLEST, instruction="incorrect").named('LD after "incorrect"'),
        positive("ld", SMALLEST, instruction="correct").named('LD after "correct"'),
    ],
    paper="LD below 0",
)
PATCHING_CLAIMS = [
    Claim(
        "early_then_late",
        "The effect sits on the swapped word early, and on the last token late.",
        beyond_placebo("early_lead", "late_lead"),
        paper="layers 2–9, then 6–15 of 16",
    ),
    Claim(
        "attention_and_mlp",
        "Attention and MLP both carry the effect.",
        beyond_placebo("attention_effect", "mlp_effect"),
        paper="both above 0",
    ),
    Claim(
        "false_first_stronger",
        "The effect is stronger when the false sentence comes first.",
        beyond_placebo("order_gap"),
        paper="above 0",
    ),
    Claim("varies_with_content", "The effect's size varies with the fact.", beyond_placebo("fact_gap"), paper="varies"),
]


@dataclass(frozen=True)
class Pool:
    known: list[Fact]  # in the order in which they are used
    offered: int
    notes: list[str]  # on how their file was read


@dataclass(frozen=True)
class Data:
    pool: Pool
    shifts: np.ndarray  # [fact]
    moves: bool  # whether they show that the instruction moves LD. If not, no span is patched.
    differences: np.ndarray  # LD [fact, order, instruction]
    real: np.ndarray  # a patch's change in LD [fact, order, writer, token, half]
    placebo: np.ndarray
    behaviour: pd.DataFrame  # on the paper's own facts
    grids: dict[Fact, pd.DataFrame]  # likewise


def pool(study: Study) -> Pool:
    """The facts that the model knows. The paper's two suggested its claims, so they don't test them."""
    study.model.backend.shape()  # refuses a model without internals
    offered, notes = facts.load_facts(study.settings.fact_file)
    knows = facts.known(study.model, offered)
    known = [fact for fact, is_known in zip(offered, knows, strict=True) if is_known or study.dry_run]
    return Pool(facts.shuffled(known, study.settings.seed), len(offered), notes)


def cap(study: Study) -> Cap:
    settings, available = study.settings, len(pool(study).known)
    wanted = available if settings.facts is None else settings.facts * settings.factor("facts")
    return Cap(min(wanted, available), "facts", is_all=wanted >= available)


def collect(study: Study) -> Data:
    model, look, fact_pool, most = study.model, study.look, pool(study), cap(study).size

    def facts_for(*claims: Claim) -> list[Fact]:
        return fact_pool.known[: look.size(most, *(claim.name for claim in claims))]

    unpatched = facts.logit_differences(model, facts_for(MOVES))
    shifts = (unpatched[:, :, 0] - unpatched[:, :, 1]).mean(axis=1)
    moves = SHIFT.is_met(mean(shifts)) if look.is_open(MOVES.name) else look.previous.moves
    real, placebo = facts.span_effects(model, facts_for(*PATCHING_CLAIMS) if moves or study.dry_run else [])
    differences = facts.logit_differences(model, facts_for(FLIPS))  # free for the facts that were just patched
    grids = {fact: facts.patch_facts(model, [fact]) for fact in facts.PAPER_FACTS[: study.settings.patch_grids]}
    return Data(fact_pool, shifts, moves, differences, real, placebo, facts.behaviour(model, facts.PAPER_FACTS), grids)


def estimate(data: Data) -> Finding:
    finding = Finding()
    known = finding.add("known", proportion(np.arange(data.pool.offered) < len(data.pool.known)))
    if not data.pool.known or (known.high or 0) < 0.75:  # guessing would get half
        finding.inapplicable = f"The model knows too few of the facts: {known}."
    if not len(data.shifts):
        finding.not_run("shift", "ld", *PATTERNS, because="No facts were asked for. Give --icl-set=facts=80.")
    shift = finding.add("shift", mean(data.shifts))
    correct, incorrect = data.differences.mean(axis=1).T
    finding.add("ld", mean(incorrect), instruction="incorrect")
    finding.add("ld", mean(correct), instruction="correct")

    if not data.moves:
        because = f"The instruction is not shown to move LD, so there is no effect to locate: its shift is {shift}."
        finding.cannot_measure(*PATTERNS, because=because, yet=not SHIFT.is_refuted(shift))
    elif np.isnan(data.real).any():
        finding.cannot_measure(*PATTERNS, because="One half of the model's layers lacks attention or an MLP.")
    else:
        _estimate_patterns(finding, data)
    return finding


def by_fact(effects: np.ndarray) -> dict[str, np.ndarray]:
    """Each pattern's size for every fact. For `fact_gap` it is the effect whose gaps are measured."""
    (word_early, word_late), (last_early, last_late) = effects.mean(axis=(1, 2)).transpose(1, 2, 0)
    # The effect passes through both tokens in turn, so the halves add up and the tokens don't.
    carried = effects.sum(axis=4).mean(axis=3)  # [fact, order, writer]
    attention, mlp = carried.mean(axis=1).T
    true_first, false_first = carried.mean(axis=2).T
    return {
        "early_lead": word_early - last_early,
        "late_lead": last_late - word_late,
        "attention_effect": attention,
        "mlp_effect": mlp,
        "order_gap": false_first - true_first,
        "fact_gap": (true_first + false_first) / 2,
    }


def _estimate_patterns(finding: Finding, data: Data) -> None:
    real_sizes, placebo_sizes = by_fact(data.real), by_fact(data.placebo)
    for pattern, words in PATTERNS.items():
        if pattern == "fact_gap":
            real, placebo = mean_gap(real_sizes[pattern]), mean_gap(placebo_sizes[pattern])
            beyond = excess(real, placebo)
        else:
            real, placebo = mean(real_sizes[pattern]), mean(placebo_sizes[pattern])
            beyond = mean(real_sizes[pattern] - placebo_sizes[pattern])
        finding.add(pattern, beyond, swap="beyond placebo")
        finding.add(pattern, real, swap="real")
        finding.add(pattern, placebo, swap="placebo")
        if positive(pattern, SMALLEST).is_met(placebo):
            finding.fooled(pattern, f"A swap that keeps the meaning shows {words} too: {placebo}.")


def show(data: Data, finding: Finding) -> None:
    known, shift = data.pool.known, finding.estimate("shift")
    if shift.value is not None and not finding.inapplicable:
        correct, incorrect = (finding.estimate("ld", instruction=word) for word in ("correct", "incorrect"))
        finding.answer = (
            f'The true answer leads the false one by {correct} logits after "correct", and by {incorrect} after '
            '"incorrect".'
        )
    finding.notes += [
        *data.pool.notes,
        f"The model knows {len(known)} of {data.pool.offered} facts, and the others are set aside. Spans were patched "
        f"for {len(data.real)}, in both orders.",
    ]
    _show_papers_figures(data, finding)
    rows = []
    for fact, by_order in zip(known, data.differences, strict=False):
        rows += [(str(fact), order, *pair) for order, pair in zip(facts.ORDERS, by_order, strict=True)]
    finding.table("prompts", pd.DataFrame(rows, columns=["fact", "order", "clean", "corrupted"]))
    if len(data.real):
        _show_spans(data, finding)


def _show_papers_figures(data: Data, finding: Finding) -> None:
    bars = data.behaviour.assign(probability=np.exp(data.behaviour.logprob))
    bars["fact"] = bars.fact.str.split().str[-1]
    roles = {"x": "instruction", "y": "probability", "hue": "answer", "column": "order", "row": "fact"}
    finding.figure("bars", "behaviour", bars, "Answers to the paper's two facts", **roles)
    for fact, grid in data.grids.items():
        cells = grid.rename(columns={"recovered": CHANGE})
        # Where the instruction hardly moves LD, a share of that would only magnify noise.
        value = "effect" if (cells.clean - cells.corrupted).abs().min() >= SMALLEST else CHANGE
        cells = cells[["order", "component", "layer", "position", "token", "logit_diff", value]]
        roles = {"x": "position", "y": "layer", "hue": value, "column": "component", "row": "order", "labels": "token"}
        finding.figure("heatmap", fact.true.lower(), cells, f"{fact}, not {fact.false}", **roles)


def _show_spans(data: Data, finding: Finding) -> None:
    cells, kinds = [], []
    for swap, effects in {"real": data.real, "placebo": data.placebo}.items():
        by_cell = effects.mean(axis=1).reshape(len(effects), -1).T
        for (writer, token, half), values in zip(
            product(facts.WRITERS, facts.TOKENS, facts.HALVES), by_cell, strict=True
        ):
            cells.append({"swap": swap, "component": writer, "token": token, "layers": half, **_bar(mean(values))})
        fact_kinds = [fact.kind for fact in data.pool.known[: len(effects)]]
        for kind, values in pd.Series(by_fact(effects)["fact_gap"]).groupby(np.array(fact_kinds)):
            kinds.append({"swap": swap, "kind": kind, **_bar(mean(values))})
    roles = {"x": "layers", "y": CHANGE, "hue": "swap", "column": "token", "row": "component"}
    finding.figure("bars", "spans", pd.DataFrame(cells), "Patching half of the layers at once", **roles)
    roles = {"x": "kind", "y": CHANGE, "hue": "swap"}
    finding.figure("bars", "kinds", pd.DataFrame(kinds), "The effect by kind of fact", **roles)


def _bar(change: Estimate) -> dict[str, float | None]:
    return plotted(change, CHANGE)


BENCHMARK = Benchmark(
    "patching",
    EXPLANATION,
    collect,
    estimate,
    show,
    [MOVES, FLIPS, *PATCHING_CLAIMS],
    "mechanism",
    title="Patching",
    paper="Paper B, figures 1 and 2",
    cap=cap,
    order=90,
    presets=("quick", "full", "paper"),
    needs_competence=False,
    material="facts",
)
