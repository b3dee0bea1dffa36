"""Paper A, appendix F: the top 10 heads by patching overlap the top 10 vulnerability heads, with a Jaccard of 0.301."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import positive, significant
from iclbench.findings.finding import Finding
from iclbench.mech.consistency import jaccard, layer_null
from iclbench.mech.heads import HeadScores, attention_layers, head_scores, top_columns
from iclbench.mech.patching import patch_heads
from iclbench.stats.intervals import mean
from iclbench.trials.sample import cluster_of
from iclbench.trials.study import Study

PAPER_OVERLAP = 0.301
RANDOM_SETS = 999
EXPLANATION = """Restoring one head's clean output, at the last token of a corrupted trial, recovers some of the right
answer's lead. If patching and vulnerability find the same heads, the top vulnerability heads hold more of that
recovery than other heads of the same layers do, and more than 95% of random sets of them."""
CLAIMS = [
    Claim(
        "overlaps_vulnerability",
        "The heads that patching finds overlap with vulnerability heads.",
        [
            positive("share_beyond_null").named("their share of the recovery beyond their layers' average"),
            significant("random_p").named("their p-value among random sets of heads"),
        ],
        paper="Jaccard 0.301",
    )
]


@dataclass(frozen=True)
class Data:
    scores: HeadScores
    recovered: np.ndarray  # [query, head] by patching, on other queries
    clusters: list[str]

    @property
    def top(self) -> int:
        return min(10, self.scores.compared)

    @property
    def vulnerable(self) -> np.ndarray:
        return top_columns(self.scores.per_query("vulnerability"), self.top)


def collect(study: Study) -> Data:
    attention_layers(study)
    study.require_competence()
    held_out = study.sample.held_out(study.look.size(study.sample.internals_cap().size))
    clusters = {episode.query_id: cluster_of(episode) for episode in held_out}
    return Data(head_scores(study), patch_heads(study, held_out), list(clusters.values()))


def estimate(data: Data) -> Finding:
    finding, layers = Finding(), data.scores.layers
    # With its sign: on any weights, a head that changes more also moves the answer more, either way.
    shares = data.recovered / np.maximum(np.abs(data.recovered).sum(1, keepdims=True), 1e-30)
    of_top = shares[:, data.vulnerable].sum(1)
    by_layers_alone = sum(shares[:, layers == layer].mean(1) for layer in layers[data.vulnerable])
    finding.add("share", mean(of_top, data.clusters))
    finding.add("share_beyond_null", mean(of_top - by_layers_alone, data.clusters))
    finding.add("random_p", _among_random_sets(shares.mean(0), data.vulnerable, layers))
    patched = top_columns(data.recovered, data.top)
    finding.add("overlap", jaccard(data.vulnerable, patched), paper=PAPER_OVERLAP)
    finding.add("overlap_by_layers_alone", layer_null(data.vulnerable, patched, layers))
    return finding


def _among_random_sets(shares: np.ndarray, chosen: np.ndarray, layers: np.ndarray) -> float:
    """In any model some heads recover more than others, and a set may hold one of them by luck."""
    random, totals = np.random.default_rng(0), np.zeros(RANDOM_SETS)
    for layer, count in zip(*np.unique(layers[chosen], return_counts=True), strict=True):
        in_layer = np.tile(shares[layers == layer], (RANDOM_SETS, 1))
        totals += random.permuted(in_layer, axis=1)[:, :count].sum(1)
    return (1 + (totals >= shares[chosen].sum() - 1e-12).sum()) / (1 + RANDOM_SETS)


def show(data: Data, finding: Finding) -> None:
    tops = {"patching": top_columns(data.recovered, data.top), "vulnerability": data.vulnerable}
    shared = len(set(tops["patching"]) & set(tops["vulnerability"]))
    finding.answer = f"Of the top {data.top} heads by patching, {shared} are among the top vulnerability heads."
    table = pd.DataFrame({method: [str(data.scores.heads[column]) for column in top] for method, top in tops.items()})
    finding.table("top", table, f"The top {data.top} heads by each method")


BENCHMARK = Benchmark(
    "patching",
    EXPLANATION,
    collect,
    estimate,
    show,
    CLAIMS,
    "mechanism",
    title="The heads that patching finds",
    paper="Paper A, appendix F",
    cap=lambda study: study.sample.internals_cap(),
    order=91,
    presets=("quick", "full", "paper"),
)
