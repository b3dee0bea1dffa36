"""Paper A, section 4 and figures 4 and 5, on a model of 36 layers.

Probes find both rules in layers 5 to 20. The logit lens stays near zero until the last 10 layers, and ends at:

                     right rule    corrupting rule
    clean            0.901
    corrupted        0.498         0.26
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from iclbench.errors import NotApplicable
from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import positive
from iclbench.findings.finding import Finding, group_means
from iclbench.mech.internals import inspect_lens_with_heads, readout_kind
from iclbench.mech.lens import logit_lens, mean_rise_depth, rise_depth, without_overshoot
from iclbench.mech.probes import Probes, train_probes
from iclbench.stats.intervals import Estimate, difference, fieller, jackknife, mean
from iclbench.trials.study import Study

PAPER_LENS = {("clean", "right"): 0.901, ("corrupted", "right"): 0.498, ("corrupted", "corrupting"): 0.26}
PAPER_PROBE_DEPTH = 0.56  # layer 20 of 36
SMALLEST_DEPTH = 0.05
CONTROLS = ("shuffled labels", "token counts")
EXPLANATION = """Probes show at which depth the model represents a rule, and the logit lens shows at which depth it
commits to an answer. Depth runs from 0 to 1. Paper A finds both rules represented early, and the decision made late.
A probe that only counts the prompt's tokens is the control: it knows nothing of the model."""
RISES = positive("probe_rise").named("the probe's rise")
CLAIMS = [
    Claim(
        "wrong_rule_encoded",
        "The corrupting rule's probe rises with one wrong example.",
        [RISES, positive("rise_beyond_tokens").named("its rise beyond that of a probe on token counts")],
        paper="rises in layers 5–20 of 36",
    ),
    Claim(
        "decided_late",
        "Confidence comes late, split between both rules.",
        [
            positive("lens_depth", SMALLEST_DEPTH).counted_from(0.5).named("the depth at which confidence comes"),
            positive("lens_corrupting_rise").named("the rise in the corrupting rule's probability"),
            positive("last_layer", prompt="corrupted", rule="right").named("the probability that the right rule keeps"),
        ],
        paper="last 10 of 36 layers",
    ),
    Claim(
        "encoded_before_decided",
        "Probes rise at a smaller depth than the lens.",
        [positive("separation", SMALLEST_DEPTH).named("the depth between the two rises")],
        paper="depth gap about 0.3",
    ),
]


@dataclass(frozen=True)
class Data:
    lens: pd.DataFrame
    readout: str
    probes: Probes | None
    why_no_probes: str = ""


def collect(study: Study) -> Data:
    has_heads = study.model.backend.shape().attention_layers  # a backend without internals is refused before any trial
    study.require_competence()
    first = study.at_first_look().sample.for_internals()
    if has_heads:
        inspect_lens_with_heads(study, first)
    probes, why_no_probes = None, ""
    try:
        probes = train_probes(study.serving("wrong_rule_encoded", "encoded_before_decided"))
    except NotApplicable as reason:
        why_no_probes = str(reason)
    claims = ["decided_late"]
    if probes and all(positive("lead").is_met(_lead(probes, control)) for control in CONTROLS):
        claims.append("encoded_before_decided")
    return Data(logit_lens(study.serving(*claims)), readout_kind(study, first[0]), probes, why_no_probes)


def estimate(data: Data) -> Finding:
    finding, lens = Finding(), data.lens
    for (prompt, rule), paper in PAPER_LENS.items():
        finding.add("last_layer", mean(_curves(lens, prompt, rule)[:, -1]), prompt=prompt, rule=rule, paper=paper)
    right, corrupting = _curves(lens, "clean", "right"), _curves(lens, "clean", "corrupting")
    finding.add("lens_depth", _depth(without_overshoot(right)))
    finding.add("lens_depth_at_90", rise_depth(right.mean(0), 0.9))
    finding.add("lens_corrupting_rise", mean((_curves(lens, "corrupted", "corrupting") - corrupting)[:, -1]))
    preference = finding.add("lens_prefers_right", mean(right[:, -1] - corrupting[:, -1]))
    if not data.probes:
        finding.cannot_measure("probe_rise", "rise_beyond_tokens", "separation", because=data.why_no_probes)
        return finding
    _estimate_rise(finding, data.probes)
    _estimate_separation(finding, data.probes, without_overshoot(right))
    needed = {"The last layer's lens doesn't beat chance": preference}
    for control in CONTROLS:
        lead = finding.add("probe_lead", _lead(data.probes, control), over=control)
        needed[f"The probes don't beat their control on {control}"] = lead
    criterion = positive("lead")
    for lack, lead in sorted(needed.items(), key=lambda item: not criterion.is_refuted(item[1])):
        if not criterion.is_met(lead):
            finding.cannot_measure(
                "separation", because=f"{lack}: the lead is {lead}.", yet=not criterion.is_refuted(lead)
            )
    return finding


def _estimate_rise(finding: Finding, probes: Probes) -> None:
    """Averaged over all layers: picking the best would flatter the probes."""
    confidence = probes.confidence.assign(cluster=probes.confidence["query"])
    rises = {}
    for column in ("probability", "by_tokens"):
        corrupted, clean = (_curves(confidence, prompt, "corrupting", column) for prompt in ("corrupted", "clean"))
        rises[column] = (corrupted - clean).mean(1)
    finding.add("probe_rise", mean(rises["probability"]))
    by_tokens = finding.add("token_probe_rise", mean(rises["by_tokens"]))
    finding.add("rise_beyond_tokens", mean(rises["probability"] - rises["by_tokens"]))
    if RISES.is_met(by_tokens):
        finding.fooled("rise_beyond_tokens", f"A probe that only counts tokens rises too, by {by_tokens}.")


def _lead(probes: Probes, control: str) -> Estimate:
    """In accuracy, over the later half of the layers."""
    late = probes.tests[probes.tests.layer >= probes.tests.layer.max() / 2]
    accuracies = late.pivot_table(index="query", columns="probe", values="correct")
    return difference(accuracies.residual - accuracies[control])


def _depth(curves: np.ndarray) -> Estimate:
    """`mean_rise_depth` of the mean curve, which is a ratio of two means."""
    depth = fieller((1 + 1 / curves.shape[1]) * curves[:, -1] - curves.mean(1), curves[:, -1])
    if depth.low is None or depth.high is None:
        return depth
    return replace(depth, low=max(depth.low, 0), high=min(depth.high, 1))  # a depth lies within the model


def _estimate_separation(finding: Finding, probes: Probes, lens: np.ndarray) -> None:
    on_residual = probes.tests[probes.tests.probe == "residual"]
    belief = on_residual.pivot_table(index="query", columns="layer", values="belief").to_numpy()

    def probe_depth(clusters: np.ndarray) -> float:
        return mean_rise_depth(belief[clusters].mean(0), base=0.5, top_layers=max(1, belief.shape[1] // 2))

    def separation(lens_clusters: np.ndarray, probe_clusters: np.ndarray) -> float:
        return mean_rise_depth(lens[lens_clusters].mean(0)) - probe_depth(probe_clusters)

    finding.add("probe_depth", jackknife(probe_depth, len(belief)))
    finding.add("probe_depth_at_90", rise_depth(belief.mean(0), 0.9, base=0.5), paper=PAPER_PROBE_DEPTH)
    finding.add("separation", jackknife(separation, len(lens), len(belief)))


def _curves(table: pd.DataFrame, prompt: str, rule: str, column: str = "probability") -> np.ndarray:
    """[cluster, layer]"""
    rows = table[(table.prompt == prompt) & (table.rule == rule)]
    return rows.pivot_table(index="cluster", columns="layer", values=column).to_numpy()


def show(data: Data, finding: Finding) -> None:
    def draw(name: str, table: pd.DataFrame, cluster: str, title: str) -> None:
        means = group_means(table, ["prompt", "rule", "layer"], "probability", cluster, bounds=(0, 1))
        finding.figure("lines", name, means, title, x="layer", y="probability", hue="rule", column="prompt")

    finding.answer = f"The model commits to its answer at a depth of {finding.estimate('lens_depth')}."
    finding.notes.append(f"The lens reads the {data.readout} token.")
    draw("lens", data.lens, "cluster", f"Logit lens on the {data.readout} token")
    if data.probes:
        draw("probes", data.probes.confidence, "query", "Probes' confidence that a rule is present")
        tests = data.probes.tests.rename(columns={"correct": "accuracy"})
        means = group_means(tests, ["probe", "layer"], "accuracy", "query", bounds=(0, 1))
        finding.figure("lines", "controls", means, "Probes on held-out queries", x="layer", y="accuracy", hue="probe")


BENCHMARK = Benchmark(
    "layer_separation",
    EXPLANATION,
    collect,
    estimate,
    show,
    CLAIMS,
    "mechanism",
    title="Where rules are encoded, and where the answer is decided",
    paper="Paper A, section 4",
    cap=lambda study: study.sample.internals_cap(),
    order=50,
    presets=("quick", "full", "paper"),
)
