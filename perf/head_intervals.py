"""How often the intervals about heads cover the truth, on real scores: python perf/head_intervals.py [MODEL]

The truth is each statistic on all of `operator`. Samples are 20 operand pairs, each under one rule, as at a first look.
"""

import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np

import iclbench
from iclbench.benchmarks import test_heads as heads
from iclbench.benchmarks import test_heads_consistency as consistency
from iclbench.mech.heads import KINDS, HeadScores, head_scores, scores_for_unrelated_word
from iclbench.models.cache import default_folder
from iclbench.stats.looks import FEWEST_CLUSTERS

SAMPLES = 500


def subset(scores: HeadScores, rows: list[int]) -> HeadScores:
    arrays = {name: getattr(scores, name)[rows] for name in ("allocation", "sensitivity", *KINDS)}
    lists = {name: [getattr(scores, name)[row] for row in rows] for name in ("queries", "rules", "clusters")}
    return replace(scores, **arrays, **lists)


def estimates(real: HeadScores, placebo: HeadScores, layers: int) -> dict[str, iclbench.Estimate]:
    by_kind = {kind: real.per_query(kind) for kind in KINDS}
    depths = heads.estimate(heads.Data(real, {heads.WORD: placebo}, layers, "answer"))
    agreement = consistency.estimate(consistency.Data("rules", by_kind, np.array(real.rules), real.clusters, real))
    return {metric.label: metric.estimate for metric in (*depths.metrics, *agreement.metrics) if metric.n}


def main(spec: str = "HuggingFaceTB/SmolLM2-135M-Instruct") -> None:
    study = iclbench.load_study(iclbench.load_model(spec, default_folder()), "operator", queries=300)
    episodes = [episode for episode in study.episodes() if episode.tells_rules_apart]
    real, placebo = head_scores(study, episodes), scores_for_unrelated_word(study, episodes)
    layers = study.model.backend.shape().layers
    truth = estimates(real, placebo, layers)

    random, covered = np.random.default_rng(0), defaultdict(list)
    rules = sorted(set(map(str, real.rules)))
    for _ in range(SAMPLES):
        rows: list[int] = []
        for row in random.permutation(len(real.queries)):
            is_new = real.clusters[row] not in [real.clusters[other] for other in rows]
            if is_new and real.rules[row] == rules[len(rows) % len(rules)] and len(rows) < FEWEST_CLUSTERS:
                rows.append(row)
        for name, estimate in estimates(subset(real, rows), subset(placebo, rows), layers).items():
            if estimate.low is not None:
                covered[name].append(estimate.low <= truth[name].value <= estimate.high)
    for name, hits in covered.items():
        print(f"{name}: {truth[name]}; covered by {np.mean(hits):.1%} of {len(hits)} intervals")


if __name__ == "__main__":
    main(*sys.argv[1:])
