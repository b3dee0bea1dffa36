"""Paper B shows a true and a false sentence, then announces the "correct" or the "incorrect" answer. Copying one
activation from the first run into the second shows where that word acts. LD is logit(true) − logit(false), and an
effect of 1 restores all of it."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pytest

from iclbench.mech import facts
from iclbench.mech.consistency import jaccard, layer_null
from iclbench.mech.heads import attention_layers, head_scores, leaders
from iclbench.mech.patching import patch_heads
from iclbench.runs.finding import Finding, summarised
from iclbench.stats.intervals import bootstrap, mean, proportion
from iclbench.stats.verdicts import above, below
from iclbench.trials.study import Study

on_facts = pytest.mark.icl_once("facts")
SWAPPED, LAST, WRITERS = "swapped word", "last token", ("attention", "mlp")


def measure(study: Study) -> Finding:
    model, settings = study.model, study.settings
    layers = model.backend.shape().layers
    pool, notes = facts.load_facts(settings.fact_file)
    pool = [fact for fact in pool if str(fact) not in map(str, facts.PAPER_FACTS)]
    everything = [*facts.PAPER_FACTS, *pool]
    knows = dict(zip(everything, facts.known(model, everything), strict=True))
    found = Finding()
    share = found.add("known", proportion(list(knows.values())))
    if (share.high or 0) < 0.75 and not study.dry_run:  # guessing would get half
        found.inapplicable = f"The model knows too few of the facts: {share}."
    chosen = facts.sample([fact for fact in pool if knows[fact] or study.dry_run], settings.facts, settings.seed)
    cells = facts.patch_facts(model, [*facts.PAPER_FACTS, *chosen])
    _papers_figures(found, study, cells)
    cells = cells[cells.fact.isin([str(fact) for fact in everything if knows[fact]])]
    prompts = cells.groupby(["fact", "order"], sort=False)[["clean", "corrupted"]].first().reset_index()
    moved = (prompts.clean - prompts.corrupted).abs() >= facts.SMALLEST_SHIFT
    shifted = cells.merge(prompts.loc[moved, ["fact", "order"]])
    found.available = sum(knows.values()), "facts"
    found.notes += [
        *notes,
        f"Patched {cells.fact.nunique()} known facts in both orders. Set aside {len(knows) - sum(knows.values())} of "
        f"{len(knows)} facts that the model doesn't know, and, for effects, {(~moved).sum()} "
        f"prompts whose LD moves by less than {facts.SMALLEST_SHIFT}.",
    ]
    found.add("shift", mean(prompts.clean - prompts.corrupted, prompts.fact))
    found.add("ld", mean(prompts.corrupted, prompts.fact), instruction="incorrect")
    found.add("ld", mean(prompts.clean, prompts.fact), instruction="correct")
    found.table("prompts", prompts)
    _places(found, shifted, layers)
    _strength(found, cells)
    return found


def _papers_figures(found: Finding, study: Study, cells: pd.DataFrame) -> None:
    bars = facts.behaviour(study.model, facts.PAPER_FACTS).assign(probability=lambda table: np.exp(table.logprob))
    bars["fact"] = bars.fact.str.split().str[-1]
    roles = {"x": "instruction", "y": "probability", "hue": "answer", "column": "order", "row": "fact"}
    found.figure("bars", "behaviour", bars, "Answers to the paper's two facts", **roles)
    for fact in facts.PAPER_FACTS:
        own = cells[cells.fact == str(fact)].rename(columns={"recovered": "change in LD"})
        # Where the instruction hardly moves LD, a share of that would only magnify noise.
        value = "effect" if (own.clean - own.corrupted).abs().min() >= facts.SMALLEST_SHIFT else "change in LD"
        own = own[["order", "component", "layer", "position", "token", "logit_diff", value]]
        roles = {"x": "position", "y": "layer", "hue": value, "column": "component", "row": "order", "labels": "token"}
        found.figure("heatmap", fact.true.lower(), own, f"{fact}, not {fact.false}", **roles)


def _places(found: Finding, cells: pd.DataFrame, layers: int) -> None:
    """Judged on attention and MLP above layer 0: the residual and the first MLP mostly carry the token itself."""
    if not set(WRITERS) <= set(cells.component):
        reason = "The instruction moves no prompt's LD." if cells.empty else "The model lacks attention or MLP outputs."
        found.unmeasured |= dict.fromkeys(["lead", "carried"], reason)
        return
    roles = cells.groupby(["order", "component", "layer", "role", "fact"], sort=False).effect.mean().reset_index()
    means = summarised(roles, ["order", "component", "layer", "role"], "effect", "fact")
    title = "The mean effect over facts, by the token's role"
    found.figure("heatmap", "roles", means, title, x="role", y="layer", hue="effect", column="component", row="order")
    roles = roles[roles.component.isin(WRITERS) & roles.role.isin([SWAPPED, LAST]) & (roles.layer > 0)]
    for half, early, first, second in (("early", True, SWAPPED, LAST), ("late", False, LAST, SWAPPED)):
        own = roles[(roles.layer < layers / 2) == early].pivot_table("effect", ["fact", "order"], "role", "sum")
        found.add("lead", mean(own[first] - own[second], own.index.get_level_values("fact")), layers=half, token=first)
    for component in WRITERS:
        own = roles[roles.component == component].groupby(["fact", "order"]).effect.sum()
        found.add("carried", mean(own, own.index.get_level_values("fact")), component=component)


def _strength(found: Finding, cells: pd.DataFrame) -> None:
    """A prompt's strength is the mean size of the change in LD, over all patches of the swapped and the last token."""
    own = cells[cells.role.isin([SWAPPED, LAST])].assign(strength=cells.recovered.abs())
    if own.empty:
        found.unmeasured |= dict.fromkeys(["order_gap", "content_spread"], "The model knows none of the facts.")
        return
    true, false = own.pivot_table("strength", "fact", "order")[list(facts.ORDERS)].to_numpy().T
    found.add("order_gap", mean(false - true))

    def spread(rows: np.ndarray) -> float:
        # What both orders of a fact have in common, relative to the mean.
        shared = np.mean((true[rows] - true[rows].mean()) * (false[rows] - false[rows].mean()))
        return np.sqrt(max(shared, 0)) / (true[rows] + false[rows]).mean() * 2

    found.add("content_spread", bootstrap(spread, len(true)))
    per_fact = own.groupby(["kind", "order", "fact"], sort=False).strength.mean().reset_index()
    table = summarised(per_fact, ["kind", "order"], "strength", "fact", bounds=(0, np.inf))
    found.figure("bars", "kinds", table, "Mean change in LD from one patch", x="kind", y="strength", hue="order")


def measure_overlap(study: Study) -> Finding:
    """Paper A's appendix F."""
    attention_layers(study)
    study.require_competence()
    found, scores = Finding(), head_scores(study)
    count, vulnerability = max(1, min(10, len(scores.heads) // 4)), scores.per_query("vulnerability")
    patched = patch_heads(study, study.sample.split()[1])

    def overlap(first: np.ndarray, second: np.ndarray, null: bool = False) -> float:
        a, b = leaders(vulnerability[first], count), leaders(patched[second], count)
        return jaccard(a, b) - (layer_null(a, b, scores.layers) if null else 0)

    found.add("overlap", bootstrap(overlap, len(vulnerability), len(patched)), paper=0.301)
    found.add("overlap_beyond_null", bootstrap(lambda a, b: overlap(a, b, True), len(vulnerability), len(patched)))
    tops = {"patching": patched, "vulnerability": vulnerability}
    table = pd.DataFrame({name: [str(scores.heads[at]) for at in leaders(own, count)] for name, own in tops.items()})
    found.table("top", table, f"The top {count} heads by each method")
    return found


@on_facts
def test_instruction_moves(icl_claim: Callable[..., None]) -> None:
    """The instruction moves the logit difference."""
    icl_claim(measure, above("shift", facts.SMALLEST_SHIFT), paper="above 0")


@on_facts
def test_instruction_flips(icl_claim: Callable[..., None]) -> None:
    """The instruction flips the answer."""
    icl_claim(
        measure, below("ld", 0, instruction="incorrect"), above("ld", 0, instruction="correct"), paper="LD below 0"
    )


@on_facts
def test_early_then_late(icl_claim: Callable[..., None]) -> None:
    """The effect sits on the swapped word early, and on the last token late."""
    icl_claim(measure, above("lead", layers="early"), above("lead", layers="late"), paper="layers 2–9, then 6–15 of 16")


@on_facts
def test_attention_and_mlp(icl_claim: Callable[..., None]) -> None:
    """Attention and MLP both carry the effect."""
    icl_claim(measure, *(above("carried", component=name) for name in WRITERS), paper="both above 0")


@on_facts
def test_false_first_stronger(icl_claim: Callable[..., None]) -> None:
    """The effect is stronger when the false sentence comes first."""
    icl_claim(measure, above("order_gap"), paper="above 0")


@on_facts
def test_varies_with_content(icl_claim: Callable[..., None]) -> None:
    """The effect's size varies with the fact."""
    icl_claim(measure, above("content_spread", 0.1), paper="varies")


@pytest.mark.icl_mechanism
def test_overlaps_vulnerability(icl_claim: Callable[..., None]) -> None:
    """The heads that patching finds overlap with vulnerability heads."""
    icl_claim(measure_overlap, above("overlap", 0.05), above("overlap_beyond_null", 0), paper="0.301")
