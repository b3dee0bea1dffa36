"""Paper A, section 5.3 and figure 12: masking vulnerability heads lowers the scores of the top susceptible heads."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from iclbench.benchmarks.controls import add_race, beats_random_masks
from iclbench.errors import NotApplicable
from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import positive
from iclbench.findings.finding import Finding, plotted
from iclbench.mech.ablation import Masking, Masks, Race, race
from iclbench.mech.heads import attention_layers, susceptibility_under
from iclbench.models.requests import Head, HeadMask
from iclbench.stats.intervals import Estimate, fieller, mean
from iclbench.trials.episode import Episode
from iclbench.trials.study import Study

SMALLEST_FALL = 0.05  # as a share of the susceptibility without a mask
EXPLANATION = """If early heads pass the conflict on to late ones, masking the vulnerability heads should calm the
susceptible heads, and more than random masks do. Heads that are masked themselves are not counted."""
FALLS = positive("relative_fall", SMALLEST_FALL).named("the share by which susceptibility falls")
CLAIMS = [
    Claim(
        "calms_late_layers",
        "Masking vulnerability heads lowers susceptibility.",
        [FALLS, *beats_random_masks(SMALLEST_FALL)],
        paper="falls beyond random",
    )
]


@dataclass(frozen=True)
class Data:
    """The watched heads' susceptibility on held-out queries, as [cluster, head]."""

    watched: list[Head]
    unmasked: np.ndarray
    masked: np.ndarray
    race: Race | None = None
    rival: np.ndarray | None = None  # under the random mask that did as well


def collect(study: Study) -> Data:
    attention_layers(study)
    study.require_competence()
    masks, held_out = Masks(study), study.sample.held_out()
    scores, chosen = masks.scores, masks.top("vulnerability")
    ranked = scores.top("susceptibility", len(scores.heads))
    watched = [head for head in ranked if head not in chosen.heads][: study.settings.verdict_heads]
    if not watched:
        raise NotApplicable("Every head is masked, so none is left to watch. Lower verdict_heads.")
    columns = [scores.heads.index(head) for head in watched]

    def under(mask: Masking, episodes: list[Episode]) -> np.ndarray:
        assert isinstance(mask, HeadMask)
        return susceptibility_under(study, episodes, [mask])[0][:, columns]

    unmasked, masked = susceptibility_under(study, held_out, [None, chosen])[:, :, columns]
    raced = study.look.previous.race if study.look.previous else None
    if not raced and (study.dry_run or FALLS.is_met(_fall(unmasked, masked, unmasked))):
        raced = race(masks, chosen, lambda mask, episodes: -under(mask, episodes).mean())
    return Data(watched, unmasked, masked, raced, under(raced.rival, held_out) if raced and raced.rival else None)


def _fall(before: np.ndarray, after: np.ndarray, unmasked: np.ndarray) -> Estimate:
    return fieller((before - after).mean(1), unmasked.mean(1))


def estimate(data: Data) -> Finding:
    finding = Finding()
    finding.add("susceptibility", mean(data.unmasked.mean(1)))
    finding.add("relative_fall", _fall(data.unmasked, data.masked, data.unmasked))
    add_race(finding, data.race, None if data.rival is None else _fall(data.rival, data.masked, data.unmasked))
    return finding


def show(data: Data, finding: Finding) -> None:
    before, after = data.unmasked.mean(), data.masked.mean()
    finding.answer = f"The mask takes the top heads' susceptibility from {before:.3f} to {after:.3f} logits."
    by_mask = {"none": data.unmasked, "vulnerability heads": data.masked}
    if data.rival is not None:
        by_mask["random heads"] = data.rival
    bars = []
    for column, head in enumerate(data.watched):
        for mask, values in by_mask.items():
            bars.append({"head": str(head), "mask": mask, **plotted(mean(values[:, column]), "susceptibility")})
    title = "The top susceptible heads under each mask"
    finding.figure("bars", "masked", pd.DataFrame(bars), title, x="head", y="susceptibility", hue="mask")


BENCHMARK = Benchmark(
    "synergy",
    EXPLANATION,
    collect,
    estimate,
    show,
    CLAIMS,
    "mechanism",
    title="How the two kinds of heads interact",
    paper="Paper A, section 5.3",
    cap=lambda study: study.sample.held_out_cap(),
    order=80,
    presets=("quick", "full", "paper"),
)
