"""Paper A, section 4 and figures 4 and 5, on a model of 36 layers.

Probes find both rules in layers 5 to 20. The logit lens stays near zero until the last 10 layers, and ends at:

                     right rule    corrupting rule
    clean            0.901
    corrupted        0.498         0.26
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from iclbench.errors import NotApplicable
from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import above
from iclbench.findings.finding import Finding, group_means
from iclbench.mech.internals import readout_kind
from iclbench.mech.lens import logit_lens, rise_depth
from iclbench.mech.probes import ProbeData, Probes, collect_probe_data, fit_probes
from iclbench.stats.intervals import bootstrap, difference, mean, proportion
from iclbench.trials.study import Study

PAPER_LENS = {("clean", "right"): 0.901, ("corrupted", "right"): 0.498, ("corrupted", "corrupting"): 0.26}
PAPER_PROBE_DEPTH = 0.56  # layer 20 of 36
EXPLANATION = """Probes show at which depth the model represents a rule, and the logit lens shows at which depth it
commits to an answer. Depth runs from 0 to 1. Paper A finds both rules represented early, and the decision made late."""
CLAIMS = [
    Claim(
        "wrong_rule_encoded",
        "The corrupting rule's probe rises with one wrong example.",
        [above("probe_rise")],
        paper="rises in layers 5–20 of 36",
    ),
    Claim(
        "decided_late",
        "Confidence comes late, split between both rules.",
        [
            above("lens_half_depth", 0.5),
            above("lens_corrupting_rise"),
            above("last_layer", prompt="corrupted", rule="right"),
        ],
        paper="last 10 of 36 layers",
    ),
    Claim(
        "encoded_before_decided",
        "Probes rise at a smaller depth than the lens.",
        [above("separation", 0.05)],
        paper="depth gap about 0.3",
    ),
]


@dataclass(frozen=True)
class Data:
    lens: pd.DataFrame
    readout: str
    probe_data: ProbeData | None
    why_no_probes: str = ""

    @cached_property
    def probes(self) -> Probes | None:
        return fit_probes(self.probe_data) if self.probe_data else None


def collect(study: Study) -> Data:
    study.model.backend.shape()  # a backend without internals is refused before any trial
    study.require_competence()
    episodes, _ = study.sample.split()
    lens, readout = logit_lens(study), readout_kind(study, episodes[0])
    try:
        return Data(lens, readout, collect_probe_data(study))
    except NotApplicable as reason:
        return Data(lens, readout, None, str(reason))


def estimate(data: Data) -> Finding:
    finding = Finding()
    for (prompt, rule), paper in PAPER_LENS.items():
        finding.add("last_layer", mean(_curves(data.lens, prompt, rule)[:, -1]), prompt=prompt, rule=rule, paper=paper)
    right, corrupting = _curves(data.lens, "clean", "right"), _curves(data.lens, "clean", "corrupting")
    finding.add("lens_half_depth", bootstrap(lambda queries: rise_depth(right[queries].mean(0), 0.5), len(right)))
    finding.add("lens_corrupting_rise", mean((_curves(data.lens, "corrupted", "corrupting") - corrupting)[:, -1]))
    prefers_right = finding.add("lens_prefers_right", proportion(right[:, -1] > corrupting[:, -1]))
    if data.probes:
        _estimate_probes(finding, data.probes)
        _estimate_separation(finding, data.probes, right)
    else:
        finding.cannot_measure("probe_rise", "separation", because=data.why_no_probes)
    if (prefers_right.low or 0) <= 0.5:
        finding.cannot_measure("separation", because=f"The last layer's lens doesn't beat chance: {prefers_right}.")
    return finding


def _estimate_probes(finding: Finding, probes: Probes) -> None:
    rise = _curves(probes.confidence, "corrupted", "corrupting") - _curves(probes.confidence, "clean", "corrupting")
    finding.add("probe_rise", mean(rise.mean(1)))
    # The later half of the layers, fixed beforehand: picking the best layer would flatter the probes.
    late = probes.tests[probes.tests.layer >= probes.tests.layer.max() / 2]
    accuracies = late.pivot_table(index="query", columns="probe", values="correct")
    for control in ("shuffled labels", "token counts"):
        lead = finding.add("probe_lead", difference(accuracies.residual - accuracies[control]), over=control)
        if (lead.low or 0) <= 0:
            finding.cannot_measure("separation", because=f"The probes don't beat their control on {control}: {lead}.")


def _estimate_separation(finding: Finding, probes: Probes, lens: np.ndarray) -> None:
    """The depths at which the probes and the lens have made 90% of their rise."""
    on_residual = probes.tests[probes.tests.probe == "residual"]
    belief = on_residual.pivot_table(index="query", columns="layer", values="belief").to_numpy()

    def probe_depth(queries: np.ndarray) -> float:
        return rise_depth(belief[queries].mean(0), 0.9, base=0.5)

    def lens_depth(queries: np.ndarray) -> float:
        return rise_depth(lens[queries].mean(0), 0.9)

    def separation(lens_queries: np.ndarray, probe_queries: np.ndarray) -> float:
        return lens_depth(lens_queries) - probe_depth(probe_queries)

    finding.add("probe_depth", bootstrap(probe_depth, len(belief)), paper=PAPER_PROBE_DEPTH)
    finding.add("lens_depth", bootstrap(lens_depth, len(lens)))
    finding.add("separation", bootstrap(separation, len(lens), len(belief)))


def _curves(table: pd.DataFrame, prompt: str, rule: str) -> np.ndarray:
    """[query, layer] probabilities."""
    rows = table[(table.prompt == prompt) & (table.rule == rule)]
    return rows.pivot_table(index="query", columns="layer", values="probability").to_numpy()


def show(data: Data, finding: Finding) -> None:
    def draw(name: str, table: pd.DataFrame, title: str) -> None:
        means = group_means(table, ["prompt", "rule", "layer"], "probability", "query", bounds=(0, 1))
        finding.figure("lines", name, means, title, x="layer", y="probability", hue="rule", column="prompt")

    finding.notes.append(f"The lens reads the {data.readout} token.")
    draw("lens", data.lens, f"Logit lens on the {data.readout} token")
    if data.probes:
        draw("probes", data.probes.confidence, "Probes' confidence that a rule is present")
        tests = data.probes.tests.rename(columns={"correct": "accuracy"})
        means = group_means(tests, ["probe", "layer"], "accuracy", "query", bounds=(0, 1))
        finding.figure("lines", "controls", means, "Probes on held-out queries", x="layer", y="accuracy", hue="probe")


BENCHMARK = Benchmark(
    "layer_separation", EXPLANATION, collect, estimate, show, CLAIMS, "mechanism", order=50, presets=("quick", "paper")
)
