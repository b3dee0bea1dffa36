"""Paper A, section 4.3 and figures 6 to 8, on Qwen3-8B with 36 layers.

Vulnerability heads lie in layers 0 to 20, and susceptible heads in 25 to 35. Allocation and sensitivity correlate
weakly, as they do for any weights, so that is measured and not judged.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import negative, positive
from iclbench.findings.finding import Finding, plotted
from iclbench.mech.heads import (
    KINDS,
    HeadScores,
    attention_layers,
    head_scores,
    scores_for_unrelated_word,
    scores_with_no_error,
    top_columns,
)
from iclbench.mech.internals import readout_kind
from iclbench.stats.intervals import Estimate, mean
from iclbench.trials.study import Study

PAPER_DEEPEST_VULNERABLE, PAPER_SHALLOWEST_SUSCEPTIBLE = 21 / 36, 26 / 36
SMALLEST_DEPTH = 0.05
WORD, SWAP = "unrelated word", "right example"
PLACEBOS = {WORD: "attribution to an unrelated word", SWAP: "swapping an example for another right one"}
EXPLANATION = """Vulnerability heads attend to a position, and change much when its example is wrong. Susceptible heads
withdraw their support from the right answer. Each kind's depth runs from 0 to 1, and is weighted by its heads' scores.
The gap between them counts only beyond two placebos: attribution to an unrelated word, and swapping an example for
another right one."""
GAP = positive("depth_gap", SMALLEST_DEPTH).named("the gap in depth")
BEYOND = {
    placebo: positive("gap_beyond", SMALLEST_DEPTH, placebo=placebo).named(f"the gap beyond that from {words}")
    for placebo, words in PLACEBOS.items()
}
CLAIMS = [
    Claim(
        "vulnerability_earlier",
        "Vulnerability heads lie earlier than susceptible heads.",
        [GAP, *BEYOND.values()],
        paper="layers 0–20 against 25–35",
    ),
    Claim(
        "at_papers_depths",
        "Both kinds lie at the paper's depths.",
        [  # refuted if outside the paper's range, and met if no more than the smallest effect outside it
            negative("depth", SMALLEST_DEPTH, kind="vulnerability")
            .counted_from(PAPER_DEEPEST_VULNERABLE + SMALLEST_DEPTH)
            .named("the depth of vulnerability heads"),
            positive("depth", SMALLEST_DEPTH, kind="susceptibility")
            .counted_from(PAPER_SHALLOWEST_SUSCEPTIBLE - SMALLEST_DEPTH)
            .named("the depth of susceptible heads"),
            *BEYOND.values(),
        ],
        paper="up to 0.58, and from 0.72",
    ),
]


@dataclass(frozen=True)
class Data:
    scores: HeadScores
    placebos: dict[str, HeadScores]  # those that were run, on the same queries
    layers: int
    readout: str

    def gaps(self, scores: HeadScores) -> np.ndarray:
        return scores.depths("susceptibility", self.layers) - scores.depths("vulnerability", self.layers)

    def gap(self, placebo: str | None = None) -> Estimate:
        return mean(self.gaps(self.placebos[placebo] if placebo else self.scores), self.scores.clusters)

    def beyond(self, placebo: str) -> Estimate:
        if placebo not in self.placebos:
            return Estimate(None)
        return mean(self.gaps(self.scores) - self.gaps(self.placebos[placebo]), self.scores.clusters)


def collect(study: Study) -> Data:
    attention_layers(study)
    study.require_competence()
    episodes, layers = study.sample.for_internals(), study.model.backend.shape().layers
    placebos = {WORD: scores_for_unrelated_word(study, episodes)}  # from the same passes
    data = Data(head_scores(study, episodes), placebos, layers, readout_kind(study, episodes[0]))
    if study.dry_run or not (GAP.is_refuted(data.gap()) or BEYOND[WORD].is_refuted(data.beyond(WORD))):
        placebos[SWAP] = scores_with_no_error(study, episodes)
    return data


def estimate(data: Data) -> Finding:
    finding, scores = Finding(), data.scores
    finding.add("depth_gap", data.gap())
    for kind in KINDS:
        finding.add("depth", mean(scores.depths(kind, data.layers), scores.clusters), kind=kind)
    for placebo, words in PLACEBOS.items():
        finding.add("gap_beyond", data.beyond(placebo), placebo=placebo)
        if placebo in data.placebos and GAP.is_met(
            gap := finding.add("placebo_gap", data.gap(placebo), placebo=placebo)
        ):
            finding.fooled(BEYOND[placebo].label, f"{words.capitalize()} gives a gap too, of {gap}.")
    return finding


def show(data: Data, finding: Finding) -> None:
    vulnerable, susceptible = (finding.estimate("depth", kind=kind) for kind in KINDS)
    finding.answer = f"Vulnerability heads lie at a depth of {vulnerable}, and susceptible heads at {susceptible}."
    finding.notes.append(f"Susceptibility reads the {data.readout} token.")
    scores = data.scores
    pair = pd.DataFrame(
        {"allocation": scores.allocation.mean(0).ravel(), "sensitivity": scores.sensitivity.mean(0).ravel()}
    )
    for method in ("pearson", "spearman"):
        correlation = finding.add("correlation", pair.corr(method).iloc[0, 1], method=method)
        finding.notes.append(f"Allocation and sensitivity have a {method.capitalize()} correlation of {correlation}.")
    _show_scores(data, finding)


def _show_scores(data: Data, finding: Finding) -> None:
    """Figures 6, 7, 8 and 11."""
    scores, table = data.scores, data.scores.table()
    heads = table.drop(columns=["query", "position"]).groupby("head", sort=False).mean().reset_index()
    heads["layer"] = scores.layers
    title = "Allocation against sensitivity, a point per head"
    finding.figure("scatter", "scores", heads, title, x="allocation", y="sensitivity")

    top = {kind: scores.top(kind, scores.compared) for kind in KINDS}
    means, counts = [], []
    for kind in KINDS:
        for layer in np.unique(scores.layers):
            in_layer = scores.per_query(kind)[:, scores.layers == layer]
            best_five = in_layer[:, top_columns(in_layer, 5)].mean(1)
            means.append({"kind": kind, "layer": layer, **plotted(mean(best_five, scores.clusters), "score")})
            counts.append({"kind": kind, "layer": layer, "count": sum(head.layer == layer for head in top[kind])})
    title = "Mean score of each layer's top 5 heads"
    finding.figure("lines", "layers", pd.DataFrame(means), title, x="layer", y="score", row="kind")
    title = f"Where the top {scores.compared} heads lie"
    finding.figure("bars", "top", pd.DataFrame(counts), title, x="layer", y="count", hue="kind")
    spread = heads.melt(["head", "layer"], list(KINDS), "kind", "score")
    finding.figure("scatter", "spread", spread, "Every head's score", x="layer", y="score", row="kind")

    ranking = pd.DataFrame({kind: [str(head) for head in top[kind][:10]] for kind in KINDS})
    ranking.insert(0, "rank", ranking.index + 1)
    finding.table("ranking", ranking, "Top heads")
    named = {str(head) for kind in KINDS for head in top[kind][:5]}  # with more, this table would fill the run folder
    per_query = table.drop(columns="position").groupby(["query", "head"], sort=False).mean().reset_index()
    finding.table("per-query", per_query[per_query["head"].isin(named)])


BENCHMARK = Benchmark(
    "heads",
    EXPLANATION,
    collect,
    estimate,
    show,
    CLAIMS,
    "mechanism",
    title="Two kinds of heads",
    paper="Paper A, section 4.3",
    cap=lambda study: study.sample.internals_cap(),
    order=60,
    presets=("quick", "full", "paper"),
)
