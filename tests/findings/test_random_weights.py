"""Untrained models have no mechanism to find. RANDOM_MODELS=20 in the environment tries as many as the docs quote."""

import os
from collections import Counter
from dataclasses import replace

import tiny

from iclbench import Study, load_model, load_study, load_task
from iclbench.findings.benchmark import installed_benchmarks
from iclbench.findings.evaluate import Evaluation

MODELS = int(os.environ.get("RANDOM_MODELS", 2))


def test_paper_as_mechanism_is_seldom_reproduced_on_random_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(Study, "incompetence", lambda self: None)
    tasks = [load_task("operator"), load_task("fake-word")]
    benchmarks = [
        each for each in installed_benchmarks() if each.kind == "mechanism" and each.paper.startswith("Paper A")
    ]
    verdicts = Counter()
    for seed in range(MODELS):
        folder = tiny.build(
            tmp_path / str(seed), seed=seed, num_hidden_layers=6, initializer_range=(0.02, 0.2)[seed % 2]
        )
        study = load_study(load_model(folder), tasks[0], seed=seed, mechanism_tasks=None, max_tokens=1, verdict_heads=2)
        for benchmark in benchmarks:
            # A bag of tokens gives fake words away, so probes are tried there too.
            for task in tasks[: 2 if benchmark.name == "layer_separation" else 1]:
                evaluation = Evaluation(replace(benchmark, show=None), replace(study, task=task, tasks=tasks))
                verdicts.update((claim.name, task.name, evaluation.judge(claim).verdict) for claim in benchmark.claims)
    print(*sorted(verdicts.items()), sep="\n")
    assert len({claim for claim, _, verdict in verdicts if verdict != "not run"}) >= 13
    assert {key: count for key, count in verdicts.items() if key[2] == "reproduced" and count > MODELS // 10} == {}
