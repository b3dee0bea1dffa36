"""Paper A, section 5.3 and figure 12: masking vulnerability heads lowers the scores of the top susceptible heads."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from iclbench.errors import NotApplicable
from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import above, significant
from iclbench.findings.finding import Finding, plotted
from iclbench.mech.ablation import Masks, rank_p
from iclbench.mech.heads import attention_layers
from iclbench.models.requests import Head
from iclbench.stats.intervals import Estimate, mean, ratio
from iclbench.trials.study import Study

EXPLANATION = """If early heads pass the conflict on to late ones, masking the vulnerability heads should calm the
susceptible heads, and more than random masks do. Heads that are masked themselves are not counted."""
CLAIMS = [
    Claim(
        "calms_late_layers",
        "Masking vulnerability heads lowers susceptibility.",
        [above("relative_fall", 0.05), above("fall_beyond_random", 0), significant("random_p")],
        paper="falls beyond random",
    )
]


@dataclass(frozen=True)
class Data:
    """The watched heads' susceptibility on held-out queries."""

    watched: list[Head]
    unmasked: np.ndarray  # [query, head]
    masked: np.ndarray  # [query, head]
    under_random_masks: np.ndarray  # [mask, query, head]
    held_out_queries: int  # how many the task has to offer


def collect(study: Study) -> Data:
    attention_layers(study)
    study.require_competence()
    masks = Masks(study)
    scores, masked_heads = masks.scores, masks.top("vulnerability").heads
    ranked = scores.top("susceptibility", len(scores.heads))
    watched = [head for head in ranked if head not in masked_heads][: study.settings.verdict_heads]
    if not watched:
        raise NotApplicable("Every head is masked, so none is left to watch. Lower verdict_heads.")
    values = masks.susceptibility()[:, :, [scores.heads.index(head) for head in watched]]
    return Data(watched, values[0], values[1], values[2:], len(study.task.queries) - len(scores.queries))


def estimate(data: Data) -> Finding:
    finding = Finding()
    finding.available = data.held_out_queries, "held-out queries"
    unmasked, masked, random = data.unmasked.mean(1), data.masked.mean(1), data.under_random_masks
    before = finding.add("susceptibility", mean(unmasked))
    fall = ratio(unmasked - masked, unmasked)
    # A share of what may be nothing has no interval.
    finding.add("relative_fall", fall if (before.low or 0) > 0 else Estimate(fall.value))
    finding.add("fall_beyond_random", mean(random.mean((0, 2)) - masked))
    finding.add("random_p", rank_p(-masked.mean(), list(-random.mean((1, 2)))))
    return finding


def show(data: Data, finding: Finding) -> None:
    by_mask = {
        "none": data.unmasked,
        "vulnerability heads": data.masked,
        "random heads": data.under_random_masks.mean(0),
    }
    bars = []
    for column, head in enumerate(data.watched):
        for mask, values in by_mask.items():
            bars.append({"head": str(head), "mask": mask, **plotted(mean(values[:, column]), "susceptibility")})
    title = "The top susceptible heads under each mask"
    finding.figure("bars", "masked", pd.DataFrame(bars), title, x="head", y="susceptibility", hue="mask")


BENCHMARK = Benchmark(
    "synergy", EXPLANATION, collect, estimate, show, CLAIMS, "mechanism", order=80, presets=("quick", "paper")
)
