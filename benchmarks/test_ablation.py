"""Does masking the top heads restore accuracy? Heads are chosen on some queries and tested on others. A mask must beat
no mask, and every one of the random masks that take as many heads from the same layers."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pytest

from iclbench.mech.ablation import Masks, Outcome, ablate, rank_p
from iclbench.mech.heads import KINDS, Kind, attention_layers
from iclbench.runs.finding import Finding, plotted
from iclbench.stats.verdicts import SMALLEST_EFFECT, Part, above, significant
from iclbench.trials.study import Study

pytestmark = pytest.mark.icl_mechanism
# Paper A's tables 1 and 3, in percent, by the number of heads: Qwen3-4B, Qwen3-8B.
PAPER_GAIN = {
    "vulnerability": {2: (2.69, 6.24), 3: (2.69, 10.69), 5: (3.52, 6.48), 10: (0.35, 3.34)},
    "susceptibility": {2: (1.24, 4.49), 3: (1.76, 5.52), 5: (1.03, 4.07), 10: (1.76, 3.52)},
    "random": {2: (0.83, 0.14), 3: (-0.24, 0.58), 5: (-2.07, -2.15), 10: (-4.24, -5.43)},
}
PAPER_BIAS = {2: (18.45, 25.67), 3: (22.50, 31.60), 5: (19.73, 22.24)}


def measure(study: Study) -> Finding:
    attention_layers(study)
    study.require_competence()
    found, masks, settings = Finding(), Masks(study), study.settings
    counts, positions = sorted({*settings.head_counts, settings.verdict_heads}), masks.scores.allocation.shape[1]
    ways: dict[tuple[str, int, str], object] = {}
    for kind in KINDS:
        for count in counts:
            ways[kind, count, "one mask"] = masks.top(kind, count)
            ways[kind, count, "per position"] = [masks.top(kind, count, at) for at in range(positions)]
    if study.mode == "choice" and settings.readout == "answer":
        masks.susceptibility()  # the synergy finding's passes, which score these trials on the way
    none, *rest = ablate(study, [None, *ways.values()])  # type: ignore[list-item]
    outcomes = dict(zip(ways, rest, strict=True))
    controls = {kind: ablate(study, masks.random(kind), clean=False) for kind in KINDS}
    for kind in KINDS:
        _judge(
            found,
            kind,
            outcomes[kind, settings.verdict_heads, "one mask"],
            none,
            controls[kind],
            settings.verdict_heads,
        )
        found.notes.append(f"The {kind} mask: {masks.top(kind)}.")
    for count in counts:
        drawn = masks.random("vulnerability", count, None if count == settings.verdict_heads else 3)
        pooled = pd.concat([own.trials for own in ablate(study, drawn, clean=False)])
        outcomes["random", count, f"mean of {len(drawn)}"] = Outcome(pooled)
    _show(found, none, outcomes)
    found.available = len(study.task.queries) - len(masks.scores.queries), "held-out queries"
    return found


def _judge(found: Finding, kind: Kind, masked: Outcome, none: Outcome, controls: list[Outcome], count: int) -> None:
    paper = PAPER_GAIN[kind].get(count)
    found.add("relative_gain", masked.relative_gain(none.hits), kind=kind, paper=paper and paper[1] / 100)
    found.add("gain", masked.gain(none.hits), kind=kind)
    found.add("gain_over_random", masked.gain(np.mean([own.hits for own in controls], 0)), kind=kind)
    found.add("random_p", rank_p(masked.hits.mean(), [own.hits.mean() for own in controls]), kind=kind)
    if kind == "vulnerability":
        fall = found.add(
            "bias_fall", masked.bias_fall(none), paper=PAPER_BIAS[count][1] / 100 if count in PAPER_BIAS else None
        )
        found.add("bias_random_p", rank_p(fall.value or 0, [own.bias_fall(none).value or 0 for own in controls]))


def _show(found: Finding, none: Outcome, outcomes: dict[tuple[str, int, str], Outcome]) -> None:
    def papers(pair: tuple[float, float] | None) -> str:
        return ", ".join(f"{percent / 100:.3f}" for percent in pair or ())

    rows = [{"heads": "none", "clean": str(none.accuracy("clean")), "corrupted": str(none.accuracy("corrupted"))}]
    bars = []
    for (kind, count, scope), outcome in outcomes.items():
        gain = outcome.relative_gain(np.resize(none.hits, len(outcome.hits)))
        bars.append(
            {
                "heads": str(count),
                "mask": f"{kind}, {scope}" if kind in KINDS else kind,
                **plotted(gain, "relative gain"),
            }
        )
        rows.append(
            {
                "heads": f"{count} {kind}, {scope}",
                **{condition: str(outcome.accuracy(condition)) for condition in ("clean", "corrupted")},
                "relative gain": str(gain),
                "paper's gain (4B, 8B)": papers(PAPER_GAIN[kind].get(count)),
                "fall in position bias": str(outcome.bias_fall(none)),
                "paper's fall": papers(PAPER_BIAS.get(count) if kind == "vulnerability" else None),
            }
        )
    found.table("masks", pd.DataFrame(rows).fillna(""), "Accuracy on held-out queries under each mask")
    title = "Relative gain in accuracy with one wrong example"
    found.figure("bars", "gains", pd.DataFrame(bars), title, x="heads", y="relative gain", hue="mask")


def _helps(kind: Kind) -> list[Part]:
    beats_random = above("gain_over_random", 0, kind=kind), significant("random_p", kind=kind)
    return [above("relative_gain", 0, kind=kind), above("gain", kind=kind), *beats_random]


def test_vulnerability_mask(icl_claim: Callable[..., None]) -> None:
    """Masking vulnerability heads restores accuracy."""
    icl_claim(measure, *_helps("vulnerability"), paper="0.004 to 0.107")


def test_susceptibility_mask(icl_claim: Callable[..., None]) -> None:
    """Masking susceptible heads restores accuracy."""
    icl_claim(measure, *_helps("susceptibility"), paper="0.010 to 0.055")


def test_evens_positions(icl_claim: Callable[..., None]) -> None:
    """Masking vulnerability heads lowers position bias."""
    intact = above("gain", -SMALLEST_EFFECT, kind="vulnerability")  # a model that is always wrong has no bias either
    icl_claim(measure, above("bias_fall", 0.05), intact, significant("bias_random_p"), paper="0.18 to 0.32")
