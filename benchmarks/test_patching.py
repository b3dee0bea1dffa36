"""Paper B, figures 1 and 2, on Llama-3.2-1B with 16 layers; and paper A, appendix F.

"Incorrect" in place of "correct" flips the answer. Patching restores it at that word in layers 2 to 9, and at the last
token in layers 6 to 15, through attention and MLP alike, and more so when the false sentence comes first.

In paper A, the top 10 heads by patching overlap the top 10 vulnerability heads with a Jaccard similarity of 0.301.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from iclbench.data.facts import Fact
from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import above, below
from iclbench.findings.finding import Finding, group_means
from iclbench.mech import facts
from iclbench.stats.intervals import bootstrap, mean, proportion
from iclbench.trials.study import Study

PAPER_OVERLAP = 0.301
SWAPPED, LAST, WRITERS = "swapped word", "last token", ("attention", "mlp")
EXPLANATION = """Paper B shows a true and a false sentence, then announces the "correct" or the "incorrect" answer.
Copying one activation from the first run into the second shows where that word acts. LD is logit(true) − logit(false),
and an effect of 1 restores all of it."""
CLAIMS = [
    Claim(
        "instruction_moves",
        "The instruction moves the logit difference.",
        [above("shift", facts.SMALLEST_SHIFT)],
        paper="above 0",
    ),
    Claim(
        "instruction_flips",
        "The instruction flips the answer.",
        [below("ld", 0, instruction="incorrect"), above("ld", 0, instruction="correct")],
        paper="LD below 0",
    ),
    Claim(
        "early_then_late",
        "The effect sits on the swapped word early, and on the last token late.",
        [above("lead", layers="early"), above("lead", layers="late")],
        paper="layers 2–9, then 6–15 of 16",
    ),
    Claim(
        "attention_and_mlp",
        "Attention and MLP both carry the effect.",
        [above("carried", component=component) for component in WRITERS],
        paper="both above 0",
    ),
    Claim(
        "false_first_stronger",
        "The effect is stronger when the false sentence comes first.",
        [above("order_gap")],
        paper="above 0",
    ),
    Claim("varies_with_content", "The effect's size varies with the fact.", [above("content_spread", 0.1)], "varies"),
]


@dataclass(frozen=True)
class Data:
    knows: dict[Fact, bool]  # for every fact on offer
    all_cells: pd.DataFrame  # see `facts.patch_facts`. The paper's facts are in it even if they are unknown.
    behaviour: pd.DataFrame  # on the paper's facts
    layers: int
    file_notes: list[str]

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Of the facts that the model knows."""
        known = [str(fact) for fact, is_known in self.knows.items() if is_known]
        return self.all_cells[self.all_cells.fact.isin(known)]

    @cached_property
    def prompts(self) -> pd.DataFrame:
        """LD under each instruction, for each known fact and order."""
        return self.cells.groupby(["fact", "order"], sort=False)[["clean", "corrupted"]].first().reset_index()

    @cached_property
    def moved(self) -> pd.Series:
        """The prompts whose effects count."""
        return (self.prompts.clean - self.prompts.corrupted).abs() >= facts.SMALLEST_SHIFT

    @cached_property
    def effects(self) -> pd.DataFrame:
        """The mean effect over the tokens of each role, in those prompts."""
        cells = self.cells.merge(self.prompts.loc[self.moved, ["fact", "order"]])
        return cells.groupby(["order", "component", "layer", "role", "fact"], sort=False).effect.mean().reset_index()

    @cached_property
    def strengths(self) -> pd.DataFrame:
        """The size of the change in LD, for every patch of the swapped and of the last token."""
        cells = self.cells[self.cells.role.isin([SWAPPED, LAST])]
        return cells.assign(strength=cells.recovered.abs())


def collect(study: Study) -> Data:
    model, settings = study.model, study.settings
    layers = model.backend.shape().layers
    loaded, notes = facts.load_facts(settings.fact_file)
    papers = {str(fact) for fact in facts.PAPER_FACTS}
    others = [fact for fact in loaded if str(fact) not in papers]
    offered = [*facts.PAPER_FACTS, *others]
    knows = dict(zip(offered, facts.known(model, offered), strict=True))
    chosen = facts.sample([fact for fact in others if knows[fact] or study.dry_run], settings.facts, settings.seed)
    cells = facts.patch_facts(model, [*facts.PAPER_FACTS, *chosen])
    return Data(knows, cells, facts.behaviour(model, facts.PAPER_FACTS), layers, notes)


def estimate(data: Data) -> Finding:
    finding, prompts = Finding(), data.prompts
    known = finding.add("known", proportion(list(data.knows.values())))
    if (known.high or 0) < 0.75:  # guessing would get half
        finding.inapplicable = f"The model knows too few of the facts: {known}."
    finding.add("shift", mean(prompts.clean - prompts.corrupted, prompts.fact))
    finding.add("ld", mean(prompts.corrupted, prompts.fact), instruction="incorrect")
    finding.add("ld", mean(prompts.clean, prompts.fact), instruction="correct")
    if data.effects.empty:
        finding.cannot_measure("lead", "carried", because="The instruction moves no prompt's LD.")
    elif not set(WRITERS) <= set(data.effects.component):
        finding.cannot_measure("lead", "carried", because="The model lacks attention or MLP outputs.")
    else:
        _estimate_places(finding, data.effects, data.layers)
    if data.strengths.empty:
        finding.cannot_measure("order_gap", "content_spread", because="The model knows none of the facts.")
    else:
        _estimate_strength(finding, data.strengths)
    return finding


def _estimate_places(finding: Finding, effects: pd.DataFrame, layers: int) -> None:
    """Judged on attention and MLP above layer 0: the residual and the first MLP mostly carry the token itself."""
    effects = effects[effects.component.isin(WRITERS) & effects.role.isin([SWAPPED, LAST]) & (effects.layer > 0)]
    is_early = effects.layer < layers / 2
    for half, rows, leading, trailing in (("early", is_early, SWAPPED, LAST), ("late", ~is_early, LAST, SWAPPED)):
        by_role = effects[rows].pivot_table("effect", ["fact", "order"], "role", "sum").reset_index()
        finding.add("lead", mean(by_role[leading] - by_role[trailing], by_role.fact), layers=half, token=leading)
    for component in WRITERS:
        totals = effects[effects.component == component].groupby(["fact", "order"]).effect.sum().reset_index()
        finding.add("carried", mean(totals.effect, totals.fact), component=component)


def _estimate_strength(finding: Finding, strengths: pd.DataFrame) -> None:
    true_first, false_first = strengths.pivot_table("strength", "fact", "order")[list(facts.ORDERS)].to_numpy().T
    finding.add("order_gap", mean(false_first - true_first))

    def spread(chosen: np.ndarray) -> float:
        """The deviation that both orders of a fact have in common, relative to the mean strength."""
        first, second = true_first[chosen], false_first[chosen]
        covariance = np.mean((first - first.mean()) * (second - second.mean()))
        return np.sqrt(max(covariance, 0)) / ((first + second).mean() / 2)

    finding.add("content_spread", bootstrap(spread, len(true_first)))


def show(data: Data, finding: Finding) -> None:
    _show_papers_figures(data, finding)
    unknown = len(data.knows) - sum(data.knows.values())
    finding.notes += [
        *data.file_notes,
        f"Patched {data.cells.fact.nunique()} known facts in both orders. Set aside {unknown} of {len(data.knows)} "
        f"facts that the model doesn't know, and, for effects, {(~data.moved).sum()} prompts whose LD moves by less "
        f"than {facts.SMALLEST_SHIFT}.",
    ]
    finding.table("prompts", data.prompts)
    means = group_means(data.effects, ["order", "component", "layer", "role"], "effect", "fact")
    title = "The mean effect over facts, by the token's role"
    finding.figure("heatmap", "roles", means, title, x="role", y="layer", hue="effect", column="component", row="order")
    per_fact = data.strengths.groupby(["kind", "order", "fact"], sort=False).strength.mean().reset_index()
    means = group_means(per_fact, ["kind", "order"], "strength", "fact", bounds=(0, np.inf))
    finding.figure("bars", "kinds", means, "Mean change in LD from one patch", x="kind", y="strength", hue="order")


def _show_papers_figures(data: Data, finding: Finding) -> None:
    bars = data.behaviour.assign(probability=np.exp(data.behaviour.logprob))
    bars["fact"] = bars.fact.str.split().str[-1]
    roles = {"x": "instruction", "y": "probability", "hue": "answer", "column": "order", "row": "fact"}
    finding.figure("bars", "behaviour", bars, "Answers to the paper's two facts", **roles)
    for fact in facts.PAPER_FACTS:
        cells = data.all_cells[data.all_cells.fact == str(fact)].rename(columns={"recovered": "change in LD"})
        # Where the instruction hardly moves LD, a share of that would only magnify noise.
        value = "effect" if (cells.clean - cells.corrupted).abs().min() >= facts.SMALLEST_SHIFT else "change in LD"
        cells = cells[["order", "component", "layer", "position", "token", "logit_diff", value]]
        roles = {"x": "position", "y": "layer", "hue": value, "column": "component", "row": "order", "labels": "token"}
        finding.figure("heatmap", fact.true.lower(), cells, f"{fact}, not {fact.false}", **roles)


BENCHMARK = Benchmark(
    "patching",
    EXPLANATION,
    collect,
    estimate,
    show,
    CLAIMS,
    "mechanism",
    order=90,
    presets=("quick", "paper"),
    needs_competence=False,
    material="facts",
)
