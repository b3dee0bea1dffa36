"""Vulnerability heads attend to a position, and change much when its example is wrong. Susceptible heads withdraw their
support from the right answer. Agreement between rankings is the Jaccard similarity of their top 20 heads."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from iclbench.errors import NotApplicable
from iclbench.mech.consistency import agreement, null_agreement, split_half
from iclbench.mech.heads import KINDS, HeadScores, attention_layers, head_scores, leaders
from iclbench.mech.internals import readout_kind
from iclbench.runs.finding import Finding, plotted
from iclbench.stats.intervals import bootstrap, mean
from iclbench.stats.verdicts import above, within
from iclbench.trials.study import Study

pytestmark = pytest.mark.icl_mechanism
TOP = 20
# Paper A's table 4, on Qwen3-8B: vulnerability, susceptibility.
PAPER_PAIRS = {
    ("minus", "plus"): (0.538, 0.333),
    ("multiplication", "plus"): (0.667, 0.290),
    ("minus", "multiplication"): (0.667, 0.290),
    ("operator", "operator-interleaved"): (0.538, 0.290),
    ("fake-word", "operator"): (0.290, 0.176),
    ("fake-word", "operator-interleaved"): (0.290, 0.143),
}
Groups = dict[str, list[np.ndarray]]  # name → [query, head] for each kind


def measure(study: Study) -> Finding:
    attention_layers(study)
    study.require_competence()
    found, scores = Finding(), head_scores(study)
    count, queries = max(1, min(TOP, len(scores.heads) // 4)), len(scores.queries)
    found.notes.append(f"Susceptibility reads the {readout_kind(study, study.sample.split()[0][0])} token.")
    kinds, depths = [scores.per_query(kind) for kind in KINDS], (scores.layers + 1) / study.model.backend.shape().layers

    def depth(own: np.ndarray, rows: np.ndarray) -> float:
        return depths[leaders(own[rows], count)].mean()

    found.add("depth_gap", bootstrap(lambda rows: depth(kinds[1], rows) - depth(kinds[0], rows), queries))
    for kind, own in zip(KINDS, kinds, strict=True):
        found.add("depth", bootstrap(lambda rows, own=own: depth(own, rows), queries), kind=kind)
    for method in ("pearson", "spearman"):
        found.add(
            "correlation", bootstrap(lambda rows, m=method: _correlation(scores, rows, m), queries), method=method
        )
    rules = np.array(scores.rules)
    by_rule = {rule: [own[rules == rule] for own in kinds] for rule in sorted(filter(None, set(scores.rules)))}
    _consistency(found, "rules", by_rule, count, scores)
    _consistency(found, "tasks", _by_task(study), count, scores)
    _show(found, scores, count)
    return found


def _correlation(scores: HeadScores, rows: np.ndarray, method: str) -> float:
    pair = pd.DataFrame({name: getattr(scores, name)[rows].mean(0).ravel() for name in ("allocation", "sensitivity")})
    return pair.corr(method).iloc[0, 1]


def _by_task(study: Study) -> Groups:
    groups = {}
    for task in study.tasks[: study.settings.mechanism_tasks]:
        try:
            study.on(task).require_competence()
            groups[task.name] = [head_scores(study.on(task)).per_query(kind) for kind in KINDS]
        except NotApplicable:
            continue
    return groups


def _consistency(found: Finding, across: str, groups: Groups, count: int, scores: HeadScores) -> None:
    groups = {name: own for name, own in sorted(groups.items()) if len(own[0]) >= 3}
    if len(groups) < 2:
        remedy = (
            "--icl-set=mechanism_tasks=none" if across == "tasks" else "a larger head_queries, if the task has rules"
        )
        found.unmeasured[f"lead_across_{across}"] = f"Fewer than two {across} have head scores. That takes {remedy}."
        return
    kinds = list(zip(*groups.values(), strict=True))

    def agree(kind: int, *rows: np.ndarray) -> float:
        return agreement([own[draw] for own, draw in zip(kinds[kind], rows, strict=True)], count)

    sizes = [len(own) for own in kinds[0]]
    found.add(f"lead_across_{across}", bootstrap(lambda *rows: agree(0, *rows) - agree(1, *rows), *sizes))
    table = [
        {
            "kind": kind,
            "between": " and ".join(pair),
            "jaccard": agreement(both := [groups[name][index] for name in pair], count),
            "layer-matched null": null_agreement(both, count, scores.layers),
            "split-half ceiling": split_half(both, count),
            "paper": PAPER_PAIRS.get(pair, (None, None))[index],
        }
        for index, kind in enumerate(KINDS)
        for pair in combinations(groups, 2)
    ]
    found.table(f"across-{across}", pd.DataFrame(table), f"Agreement of the top {count} heads across {across}")


def _show(found: Finding, scores: HeadScores, count: int) -> None:
    """Paper A's figures 6, 7, 8 and 11."""
    heads = scores.table().drop(columns=["query", "position"]).groupby("head", sort=False).mean().reset_index()
    heads["layer"] = scores.layers
    found.figure(
        "scatter", "scores", heads, "Allocation against sensitivity, a point per head", x="allocation", y="sensitivity"
    )
    layers, counts, top = [], [], {}
    for kind in KINDS:
        own, top[kind] = scores.per_query(kind), scores.top(kind, count)
        for layer in np.unique(scores.layers):
            within_layer = own[:, scores.layers == layer]
            best = within_layer[:, leaders(within_layer, 5)].mean(1)
            layers.append({"kind": kind, "layer": layer, **plotted(mean(best), "score")})
            counts.append({"kind": kind, "layer": layer, "count": sum(head.layer == layer for head in top[kind])})
    found.figure(
        "lines",
        "layers",
        pd.DataFrame(layers),
        "Mean score of each layer's top 5 heads",
        x="layer",
        y="score",
        row="kind",
    )
    found.figure(
        "bars", "top", pd.DataFrame(counts), f"Where the top {count} heads lie", x="layer", y="count", hue="kind"
    )
    spread = heads.melt(["head", "layer"], list(KINDS), "kind", "score")
    found.figure("scatter", "spread", spread, "Every head's score", x="layer", y="score", row="kind")
    ranking = pd.DataFrame({kind: list(map(str, top[kind][:10])) for kind in KINDS})
    found.table("ranking", ranking.rename(index=lambda at: at + 1).reset_index(names="rank"), "Top heads")
    named = {str(head) for own in top.values() for head in own}
    per_query = scores.table().drop(columns="position").groupby(["query", "head"], sort=False).mean().reset_index()
    found.table("per-query", per_query[per_query["head"].isin(named)])


def test_vulnerability_earlier(icl_claim: Callable[..., None]) -> None:
    """Vulnerability heads lie earlier than susceptible heads."""
    icl_claim(measure, above("depth_gap", 0.1), paper="layers 0–20 against 25–35")


def test_consistent_across_rules(icl_claim: Callable[..., None]) -> None:
    """Vulnerability heads are the more consistent across rules."""
    icl_claim(measure, above("lead_across_rules", 0.05), paper="0.62 − 0.30")


def test_consistent_across_tasks(icl_claim: Callable[..., None]) -> None:
    """Vulnerability heads are the more consistent across tasks."""
    icl_claim(measure, above("lead_across_tasks", 0.05), paper="0.37 − 0.20")


def test_weak_correlation(icl_claim: Callable[..., None]) -> None:
    """Allocation and sensitivity correlate weakly."""
    icl_claim(measure, *(within("correlation", 0.3, method=m) for m in ("pearson", "spearman")), paper="weak")
