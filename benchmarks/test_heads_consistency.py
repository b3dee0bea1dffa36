"""Paper A, section 5.1 and table 4: between rules or tasks, the top 20 heads of each kind agree as in PAPER_JACCARD."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from iclbench.errors import NotApplicable, NotRun
from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import positive
from iclbench.findings.finding import Finding
from iclbench.mech.consistency import Likeness, agreement, null_agreement, split_half
from iclbench.mech.heads import KINDS, HeadScores, Kind, attention_layers, head_scores
from iclbench.stats.intervals import Estimate, jackknife
from iclbench.trials.study import Study

ALL = "all rules"
PAPER_JACCARD = {  # vulnerability, susceptibility
    ("minus", "plus"): (0.538, 0.333),
    ("multiplication", "plus"): (0.667, 0.290),
    ("minus", "multiplication"): (0.667, 0.290),
    ("plus", ALL): (0.739, 0.333),
    ("minus", ALL): (0.667, 0.250),
    ("multiplication", ALL): (0.818, 0.250),
    ("operator", "operator-interleaved"): (0.538, 0.290),
    ("fake-word", "operator"): (0.290, 0.176),
    ("fake-word", "operator-interleaved"): (0.290, 0.143),
}
SMALLEST_LEAD = 0.05
EXPLANATION = """Are the same heads at work under every rule, and in every task? A kind's agreement is how well two
queries' scores correlate over the heads when their rules or tasks differ, as a share of how well they do when those
are the same. That share is 1 for perfect agreement, however noisy the scores are. The paper's measure, the Jaccard
similarity of the top 20 heads, also falls with noise."""


def _claim(across: str, paper: str) -> Claim:
    lead = positive(f"lead_across_{across}", SMALLEST_LEAD).named("their lead in agreement")
    return Claim(
        f"consistent_across_{across}", f"Vulnerability heads are the more consistent across {across}.", [lead], paper
    )


@dataclass(frozen=True)
class Data:
    across: str  # rules or tasks
    scores: dict[Kind, np.ndarray]  # [query, head]
    groups: np.ndarray  # each query's rule or task
    clusters: list[str]
    model: HeadScores  # for its heads and layers


def collect_rules(study: Study) -> Data:
    attention_layers(study)
    study.require_competence()
    scores = head_scores(study, study.sample.for_internals())
    if len(set(scores.rules)) < 2:
        raise NotApplicable(f"{study.task.name} has no rules to compare. Give a table with a column per rule.")
    return Data(
        "rules", {kind: scores.per_query(kind) for kind in KINDS}, np.array(scores.rules), scores.clusters, scores
    )


def collect_tasks(study: Study) -> Data:
    attention_layers(study)
    tasks = study.tasks[: study.settings.mechanism_tasks]
    if len(tasks) < 2:
        raise NotRun("Add --icl-set=mechanism_tasks=none." if len(study.tasks) > 1 else "Add a second --icl-task.")
    by_task = {}
    for task in tasks:
        try:
            study.on(task).require_competence()
            by_task[task.name] = head_scores(study.on(task), study.on(task).sample.for_internals())
        except NotApplicable:
            continue
    if len(by_task) < 2:
        raise NotApplicable("The model is above chance on fewer than two tasks that have head scores.")
    groups: list[str] = []
    clusters: list[str] = []
    for name, scores in by_task.items():
        groups += [name] * len(scores.queries)
        clusters += map(
            str, pd.factorize(np.array(scores.clusters))[0]
        )  # each task's nth input: tasks may share inputs
    stacked = {kind: np.concatenate([scores.per_query(kind) for scores in by_task.values()]) for kind in KINDS}
    return Data("tasks", stacked, np.array(groups), clusters, scores)


def estimate(data: Data) -> Finding:
    finding, metric = Finding(), f"lead_across_{data.across}"
    likeness = {kind: Likeness(data.scores[kind], list(data.groups), data.clusters) for kind in KINDS}
    vulnerable, susceptible = likeness.values()
    size, has_ceilings = vulnerable.clusters, True
    for kind in KINDS:
        ceiling = finding.add("ceiling", jackknife(likeness[kind].within, size), kind=kind, across=data.across)
        finding.add("agreement", jackknife(likeness[kind].relative, size), kind=kind, across=data.across)
        has_ceilings = has_ceilings and (ceiling.low or 0) > 0
    lead = jackknife(lambda clusters: vulnerable.relative(clusters) - susceptible.relative(clusters), size)
    # A share of what may be nothing has no interval.
    finding.add(metric, lead if has_ceilings else Estimate(lead.value, n=size))
    noise = jackknife(lambda clusters: vulnerable.within(clusters) - susceptible.within(clusters), size)
    if (noise.low or 0) > 0:
        finding.fooled(
            metric, f"They also agree better when the {data.across} are the same: susceptibility is noisier."
        )
    return finding


def show(data: Data, finding: Finding) -> None:
    """Table 4."""
    vulnerable, susceptible = (finding.estimate("agreement", kind=kind) for kind in KINDS)
    finding.answer = (
        f"Across {data.across}, agreement is {vulnerable} for vulnerability and {susceptible} for susceptibility."
    )
    members = {name: data.groups == name for name in sorted(set(data.groups)) if (data.groups == name).sum() >= 3}
    pairs = list(combinations(members, 2))
    if data.across == "rules":
        pairs += [(name, ALL) for name in members]
        members[ALL] = np.ones(len(data.groups), dtype=bool)
    top, rows = data.model.compared, []
    for column, kind in enumerate(KINDS):
        for names in pairs:
            pair = [data.scores[kind][members[name]] for name in names]
            rows.append(
                {
                    "kind": kind,
                    "between": " and ".join(names),
                    "jaccard": agreement(pair, top),
                    "layer-matched null": null_agreement(pair, top, data.model.layers),
                    "split-half ceiling": split_half(pair, top),
                    "paper": PAPER_JACCARD[names][column] if names in PAPER_JACCARD else None,
                }
            )
    if rows:
        finding.table(
            f"across-{data.across}", pd.DataFrame(rows), f"Agreement of the top {top} heads across {data.across}"
        )


BENCHMARK = Benchmark(
    "heads",
    EXPLANATION,
    collect_rules,
    estimate,
    show,
    [_claim("rules", "Jaccard 0.62 against 0.30")],
    "mechanism",
    title="How consistent the heads are",
    paper="Paper A, table 4",
    cap=lambda study: study.sample.internals_cap(),
    order=61,
    presets=("quick", "full", "paper"),
)
BENCHMARK_ACROSS_TASKS = replace(
    BENCHMARK,
    collect=collect_tasks,
    claims=[_claim("tasks", "Jaccard 0.37 against 0.20")],
    order=62,
    needs_competence=False,
    material="tasks",
)
