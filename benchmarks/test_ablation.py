"""Paper A, section 5, tables 1 and 3: masking the top heads raises corrupted accuracy, and evens out positions.

PAPER_GAIN and PAPER_BIAS_FALL are its relative changes, in percent, by the number of heads: (Qwen3-4B, Qwen3-8B).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import SMALLEST_EFFECT, Criterion, above, significant
from iclbench.findings.finding import Finding, plotted
from iclbench.mech.ablation import Masking, Masks, ablate, rank_p
from iclbench.mech.heads import KINDS, Kind, attention_layers
from iclbench.mech.treated import TreatedTrials
from iclbench.trials.study import Study

PAPER_GAIN = {
    "vulnerability": {2: (2.69, 6.24), 3: (2.69, 10.69), 5: (3.52, 6.48), 10: (0.35, 3.34)},
    "susceptibility": {2: (1.24, 4.49), 3: (1.76, 5.52), 5: (1.03, 4.07), 10: (1.76, 3.52)},
    "random": {2: (0.83, 0.14), 3: (-0.24, 0.58), 5: (-2.07, -2.15), 10: (-4.24, -5.43)},
}
PAPER_BIAS_FALL = {2: (18.45, 25.67), 3: (22.50, 31.60), 5: (19.73, 22.24)}
DRAWS_ONLY_SHOWN = 3  # random masks of a size that no verdict rests on
EXPLANATION = """Does masking the top heads restore accuracy? Heads are chosen on some queries and tested on others. A
mask must beat no mask, and every one of the random masks that take as many heads from the same layers."""


def _helps(kind: Kind) -> list[Criterion]:
    beats_no_mask = [above("relative_gain", 0, kind=kind), above("gain", kind=kind)]
    return [*beats_no_mask, above("gain_over_random", 0, kind=kind), significant("random_p", kind=kind)]


CLAIMS = [
    Claim(
        "vulnerability_mask",
        "Masking vulnerability heads restores accuracy.",
        _helps("vulnerability"),
        paper="0.004 to 0.107",
    ),
    Claim(
        "susceptibility_mask",
        "Masking susceptible heads restores accuracy.",
        _helps("susceptibility"),
        paper="0.010 to 0.055",
    ),
    Claim(
        "evens_positions",
        "Masking vulnerability heads lowers position bias.",
        [
            above("bias_fall", 0.05),
            above("gain", -SMALLEST_EFFECT, kind="vulnerability"),  # a model that is always wrong has no bias either
            significant("bias_random_p"),
        ],
        paper="0.18 to 0.32",
    ),
]


class Way(NamedTuple):
    kind: str
    heads: int
    scope: str  # one mask, or a mask per position


@dataclass(frozen=True)
class Data:
    unmasked: TreatedTrials
    masked: dict[Way, TreatedTrials]
    controls: dict[Kind, list[TreatedTrials]]  # the random masks for each kind's judged mask
    judged_heads: int
    judged_masks: dict[Kind, str]
    held_out_queries: int  # how many the task has to offer


def collect(study: Study) -> Data:
    attention_layers(study)
    study.require_competence()
    masks, settings = Masks(study), study.settings
    counts, positions = sorted({*settings.head_counts, settings.verdict_heads}), masks.scores.allocation.shape[1]
    ways: dict[Way, Masking] = {}
    for kind in KINDS:
        for count in counts:
            ways[Way(kind, count, "one mask")] = masks.top(kind, count)
            ways[Way(kind, count, "per position")] = [masks.top(kind, count, position) for position in range(positions)]
    if study.mode == "choice" and settings.readout == "answer":
        masks.susceptibility()  # the synergy finding's passes, which score these trials on the way
    unmasked, *under_each_way = ablate(study, [None, *ways.values()])
    masked = dict(zip(ways, under_each_way, strict=True))
    controls = {kind: ablate(study, masks.random(kind), clean=False) for kind in KINDS}
    for count in counts:
        drawn = masks.random("vulnerability", count, None if count == settings.verdict_heads else DRAWS_ONLY_SHOWN)
        pooled = pd.concat([treated.trials for treated in ablate(study, drawn, clean=False)])
        masked[Way("random", count, f"mean of {len(drawn)}")] = TreatedTrials(pooled)
    judged_masks = {kind: str(masks.top(kind)) for kind in KINDS}
    held_out = len(study.task.queries) - len(masks.scores.queries)
    return Data(unmasked, masked, controls, settings.verdict_heads, judged_masks, held_out)


def estimate(data: Data) -> Finding:
    finding, unmasked, count = Finding(), data.unmasked, data.judged_heads
    finding.available = data.held_out_queries, "held-out queries"
    for kind in KINDS:
        masked, controls = data.masked[Way(kind, count, "one mask")], data.controls[kind]
        paper_gain = _papers(PAPER_GAIN[kind], count)[1]
        finding.add("relative_gain", masked.relative_gain(unmasked.hits), kind=kind, paper=paper_gain)
        finding.add("gain", masked.gain(unmasked.hits), kind=kind)
        finding.add("gain_over_random", masked.gain(np.mean([control.hits for control in controls], 0)), kind=kind)
        finding.add("random_p", rank_p(masked.hits.mean(), [control.hits.mean() for control in controls]), kind=kind)
        if kind == "vulnerability":
            fall = finding.add("bias_fall", masked.bias_fall(unmasked), paper=_papers(PAPER_BIAS_FALL, count)[1])
            random_falls = [control.relative_fall_in_bias(unmasked) for control in controls]
            finding.add("bias_random_p", rank_p(fall.value or 0, random_falls))
    return finding


def _papers(percents: dict[int, tuple[float, float]], heads: int) -> tuple[float | None, float | None]:
    """The paper's values for its 4B and its 8B model, as shares."""
    return (percents[heads][0] / 100, percents[heads][1] / 100) if heads in percents else (None, None)


def show(data: Data, finding: Finding) -> None:
    finding.notes += [f"The {kind} mask: {mask}." for kind, mask in data.judged_masks.items()]
    unmasked, bars = data.unmasked, []
    rows = [{"heads": "none", "clean": unmasked.accuracy("clean"), "corrupted": unmasked.accuracy("corrupted")}]
    for way, masked in data.masked.items():
        gain = masked.relative_gain(np.resize(unmasked.hits, len(masked.hits)))  # pooled masks repeat the trials
        name = f"{way.kind}, {way.scope}" if way.kind in KINDS else way.kind
        bars.append({"heads": str(way.heads), "mask": name, **plotted(gain, "relative gain")})
        paper_gain = _papers(PAPER_GAIN[way.kind], way.heads)
        paper_fall = _papers(PAPER_BIAS_FALL if way.kind == "vulnerability" else {}, way.heads)
        rows.append(
            {
                "heads": f"{way.heads} {way.kind}, {way.scope}",
                "clean": masked.accuracy("clean"),
                "corrupted": masked.accuracy("corrupted"),
                "relative gain": gain,
                "paper's gain, 4B": paper_gain[0],
                "paper's gain, 8B": paper_gain[1],
                "fall in position bias": masked.bias_fall(unmasked),
                "paper's fall, 4B": paper_fall[0],
                "paper's fall, 8B": paper_fall[1],
            }
        )
    finding.table("masks", pd.DataFrame(rows), "Accuracy on held-out queries under each mask")
    title = "Relative gain in accuracy with one wrong example"
    finding.figure("bars", "gains", pd.DataFrame(bars), title, x="heads", y="relative gain", hue="mask")


BENCHMARK = Benchmark(
    "ablation", EXPLANATION, collect, estimate, show, CLAIMS, "mechanism", order=70, presets=("quick", "paper")
)
