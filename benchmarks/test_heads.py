"""Paper A, sections 5 and 5.1, figures 6 to 8 and table 4, on Qwen3-8B with 36 layers.

Vulnerability heads lie in layers 0 to 20, and susceptible heads in 25 to 35. Allocation and sensitivity correlate
weakly. Between rules or tasks, the top 20 of each kind agree as in PAPER_JACCARD.
"""

from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from iclbench.errors import NotApplicable
from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import above, within
from iclbench.findings.finding import Finding, plotted
from iclbench.mech.consistency import agreement, null_agreement, split_half
from iclbench.mech.heads import KINDS, HeadScores, Kind, attention_layers, head_scores, top_columns
from iclbench.mech.internals import readout_kind
from iclbench.stats.intervals import bootstrap, mean
from iclbench.trials.study import Study

PAPER_JACCARD = {
    ("minus", "plus"): {"vulnerability": 0.538, "susceptibility": 0.333},
    ("multiplication", "plus"): {"vulnerability": 0.667, "susceptibility": 0.290},
    ("minus", "multiplication"): {"vulnerability": 0.667, "susceptibility": 0.290},
    ("operator", "operator-interleaved"): {"vulnerability": 0.538, "susceptibility": 0.290},
    ("fake-word", "operator"): {"vulnerability": 0.290, "susceptibility": 0.176},
    ("fake-word", "operator-interleaved"): {"vulnerability": 0.290, "susceptibility": 0.143},
}
TOP = 20
METHODS = ("pearson", "spearman")
EXPLANATION = """Vulnerability heads attend to a position, and change much when its example is wrong. Susceptible heads
withdraw their support from the right answer. Agreement between rankings is the Jaccard similarity of their top 20
heads."""
CLAIMS = [
    Claim(
        "vulnerability_earlier",
        "Vulnerability heads lie earlier than susceptible heads.",
        [above("depth_gap", 0.1)],
        paper="layers 0–20 against 25–35",
    ),
    Claim(
        "consistent_across_rules",
        "Vulnerability heads are the more consistent across rules.",
        [above("lead_across_rules", 0.05)],
        paper="0.62 − 0.30",
    ),
    Claim(
        "consistent_across_tasks",
        "Vulnerability heads are the more consistent across tasks.",
        [above("lead_across_tasks", 0.05)],
        paper="0.37 − 0.20",
    ),
    Claim(
        "weak_correlation",
        "Allocation and sensitivity correlate weakly.",
        [within("correlation", 0.3, method=method) for method in METHODS],
        paper="weak",
    ),
]
Groups = dict[str, dict[Kind, np.ndarray]]  # a rule's or a task's name → [query, head] scores of each kind


@dataclass(frozen=True)
class Data:
    scores: HeadScores
    by_task: dict[str, HeadScores]  # every task of the run that has some
    layers: int
    readout: str

    @property
    def top(self) -> int:
        """How many heads of each kind are compared. A small model has fewer to offer."""
        return max(1, min(TOP, len(self.scores.heads) // 4))

    def groups(self, across: str) -> Groups:
        """Those with at least three queries."""
        groups: Groups = {}
        if across == "tasks":
            for task, scores in self.by_task.items():
                groups[task] = {kind: scores.per_query(kind) for kind in KINDS}
        else:
            rules = np.array(self.scores.rules)
            for rule in filter(None, self.scores.rules):
                groups[rule] = {kind: self.scores.per_query(kind)[rules == rule] for kind in KINDS}
        return {name: groups[name] for name in sorted(groups) if len(groups[name]["vulnerability"]) >= 3}


def collect(study: Study) -> Data:
    attention_layers(study)
    study.require_competence()
    scores, by_task = head_scores(study), {}
    for task in study.tasks[: study.settings.mechanism_tasks]:
        try:
            study.on(task).require_competence()
            by_task[task.name] = head_scores(study.on(task))
        except NotApplicable:
            continue
    episodes, _ = study.sample.split()
    return Data(scores, by_task, study.model.backend.shape().layers, readout_kind(study, episodes[0]))


def estimate(data: Data) -> Finding:
    finding, scores, size = Finding(), data.scores, len(data.scores.queries)
    depths = (scores.layers + 1) / data.layers
    per_query = {kind: scores.per_query(kind) for kind in KINDS}

    def depth(kind: Kind, queries: np.ndarray) -> float:
        return depths[top_columns(per_query[kind][queries], data.top)].mean()

    def depth_gap(queries: np.ndarray) -> float:
        return depth("susceptibility", queries) - depth("vulnerability", queries)

    def correlation(method: str, queries: np.ndarray) -> float:
        allocation, sensitivity = scores.allocation[queries].mean(0), scores.sensitivity[queries].mean(0)
        pair = pd.DataFrame({"allocation": allocation.ravel(), "sensitivity": sensitivity.ravel()})
        return pair.corr(method).iloc[0, 1]

    finding.add("depth_gap", bootstrap(depth_gap, size))
    for kind in KINDS:
        finding.add("depth", bootstrap(partial(depth, kind), size), kind=kind)
    for method in METHODS:
        finding.add("correlation", bootstrap(partial(correlation, method), size), method=method)
    _estimate_lead(finding, data, "rules", remedy="a larger head_queries, if the task has rules")
    _estimate_lead(finding, data, "tasks", remedy="--icl-set=mechanism_tasks=none")
    return finding


def _estimate_lead(finding: Finding, data: Data, across: str, remedy: str) -> None:
    """How much better the groups agree on vulnerability heads than on susceptible ones."""
    groups = list(data.groups(across).values())
    if len(groups) < 2:
        reason = f"Fewer than two {across} have head scores. That takes {remedy}."
        finding.cannot_measure(f"lead_across_{across}", because=reason)
        return

    def lead(*queries_of_groups: np.ndarray) -> float:
        agreements = {}
        for kind in KINDS:
            drawn = [group[kind][queries] for group, queries in zip(groups, queries_of_groups, strict=True)]
            agreements[kind] = agreement(drawn, data.top)
        return agreements["vulnerability"] - agreements["susceptibility"]

    finding.add(f"lead_across_{across}", bootstrap(lead, *(len(group["vulnerability"]) for group in groups)))


def show(data: Data, finding: Finding) -> None:
    finding.notes.append(f"Susceptibility reads the {data.readout} token.")
    for across in ("rules", "tasks"):
        _show_agreement(data, finding, across)
    _show_scores(data, finding)


def _show_agreement(data: Data, finding: Finding, across: str) -> None:
    """Table 4."""
    groups, rows = data.groups(across), []
    for kind in KINDS:
        for names in combinations(groups, 2):
            pair = [groups[name][kind] for name in names]
            rows.append(
                {
                    "kind": kind,
                    "between": " and ".join(names),
                    "jaccard": agreement(pair, data.top),
                    "layer-matched null": null_agreement(pair, data.top, data.scores.layers),
                    "split-half ceiling": split_half(pair, data.top),
                    "paper": PAPER_JACCARD.get(names, {}).get(kind),
                }
            )
    if rows:
        finding.table(f"across-{across}", pd.DataFrame(rows), f"Agreement of the top {data.top} heads across {across}")


def _show_scores(data: Data, finding: Finding) -> None:
    """Figures 6, 7, 8 and 11."""
    scores, table = data.scores, data.scores.table()
    heads = table.drop(columns=["query", "position"]).groupby("head", sort=False).mean().reset_index()
    heads["layer"] = scores.layers
    title = "Allocation against sensitivity, a point per head"
    finding.figure("scatter", "scores", heads, title, x="allocation", y="sensitivity")

    top = {kind: scores.top(kind, data.top) for kind in KINDS}
    means, counts = [], []
    for kind in KINDS:
        for layer in np.unique(scores.layers):
            in_layer = scores.per_query(kind)[:, scores.layers == layer]
            best_five = in_layer[:, top_columns(in_layer, 5)].mean(1)
            means.append({"kind": kind, "layer": layer, **plotted(mean(best_five), "score")})
            counts.append({"kind": kind, "layer": layer, "count": sum(head.layer == layer for head in top[kind])})
    title = "Mean score of each layer's top 5 heads"
    finding.figure("lines", "layers", pd.DataFrame(means), title, x="layer", y="score", row="kind")
    title = f"Where the top {data.top} heads lie"
    finding.figure("bars", "top", pd.DataFrame(counts), title, x="layer", y="count", hue="kind")
    spread = heads.melt(["head", "layer"], list(KINDS), "kind", "score")
    finding.figure("scatter", "spread", spread, "Every head's score", x="layer", y="score", row="kind")

    ranking = pd.DataFrame({kind: [str(head) for head in top[kind][:10]] for kind in KINDS})
    ranking.insert(0, "rank", ranking.index + 1)
    finding.table("ranking", ranking, "Top heads")
    named = {str(head) for kind in KINDS for head in top[kind]}
    per_query = table.drop(columns="position").groupby(["query", "head"], sort=False).mean().reset_index()
    finding.table("per-query", per_query[per_query["head"].isin(named)])


BENCHMARK = Benchmark(
    "heads", EXPLANATION, collect, estimate, show, CLAIMS, "mechanism", order=60, presets=("quick", "paper")
)
