"""Paper A, section 5, tables 1 and 3: masking the top heads raises corrupted accuracy, and evens out positions.

PAPER_GAIN and PAPER_BIAS_FALL are its relative changes, in percent, by the number of heads: (Qwen3-4B, Qwen3-8B).
Its random masks gave −5.43 to +0.83.
"""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from iclbench.benchmarks.controls import add_race, beats_random_masks
from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import SMALLEST_EFFECT, Criterion, above, positive
from iclbench.findings.finding import Finding, plotted
from iclbench.findings.words import points
from iclbench.mech.ablation import Masking, Masks, Race, ablate, masked_trials, race
from iclbench.mech.heads import KINDS, Kind, attention_layers, susceptibility_under
from iclbench.mech.treated import TreatedTrials, answer_together
from iclbench.models.requests import HeadMask
from iclbench.stats.intervals import Estimate
from iclbench.trials.episode import Episode
from iclbench.trials.study import Study

PAPER_GAIN = {
    "vulnerability": {2: (2.69, 6.24), 3: (2.69, 10.69), 5: (3.52, 6.48), 10: (0.35, 3.34)},
    "susceptibility": {2: (1.24, 4.49), 3: (1.76, 5.52), 5: (1.03, 4.07), 10: (1.76, 3.52)},
}
PAPER_BIAS_FALL = {2: (18.45, 25.67), 3: (22.50, 31.60), 5: (19.73, 22.24)}
HEADLINE_HEADS = 3
EXPLANATION = """Does masking the top heads restore accuracy? Heads are chosen on some queries and tested on others. A
mask must beat no mask, and then every one of the random masks that take as many heads from the same layers. The paper
has a mask for each position of the wrong example. A user doesn't know that position, and needs one mask for all."""


def _helps(kind: str) -> list[Criterion]:
    return [positive("gain", kind=kind).named("the gain in accuracy"), *beats_random_masks(SMALLEST_EFFECT, kind=kind)]


CLAIMS = [
    Claim(
        "headline_mask",
        "Masking three vulnerability heads for each position restores accuracy.",
        _helps("headline"),
        paper="relative gain 0.027 and 0.107",
    ),
    Claim(
        "vulnerability_mask",
        "One mask of vulnerability heads restores accuracy.",
        _helps("vulnerability"),
        paper="relative gain 0.004 to 0.107",
    ),
    Claim(
        "susceptibility_mask",
        "One mask of susceptible heads restores accuracy.",
        _helps("susceptibility"),
        paper="relative gain 0.010 to 0.055",
    ),
    Claim(
        "evens_positions",
        "Masking vulnerability heads lowers position bias.",
        [
            positive("bias_fall", SMALLEST_EFFECT**2).named("the fall in position bias"),
            # A model that is always wrong has no bias either.
            above("gain", -SMALLEST_EFFECT, kind="evening").named("the gain in accuracy"),
            *beats_random_masks(SMALLEST_EFFECT**2, kind="evening"),
        ],
        paper="relative fall 0.18 to 0.32",
    ),
]
KIND_OF_CLAIM = {
    "headline_mask": "headline",
    "vulnerability_mask": "vulnerability",
    "susceptibility_mask": "susceptibility",
    "evens_positions": "evening",
}


class Way(NamedTuple):
    kind: Kind
    heads: int
    per_position: bool = False

    def masking(self, masks: Masks) -> HeadMask | list[HeadMask]:
        return masks.per_position(self.kind, self.heads) if self.per_position else masks.top(self.kind, self.heads)

    def __str__(self) -> str:
        return f"{self.kind}, {'per position' if self.per_position else 'one mask'}"


@dataclass(frozen=True)
class Comparison:
    """The same held-out trials without a mask, under one, and under the random one that it failed to beat."""

    way: Way
    unmasked: TreatedTrials
    masked: TreatedTrials
    race: Race | None = None
    rival: TreatedTrials | None = None


@dataclass(frozen=True)
class Data:
    judged: dict[str, Comparison]  # by the values of KIND_OF_CLAIM
    shown: list[Comparison]
    heads: dict[Kind, str]


def effect(kind: str, masked: TreatedTrials, over: TreatedTrials) -> Estimate:
    return masked.bias_fall(over) if kind == "evening" else masked.gain(over.hits)


def collect(study: Study) -> Data:
    attention_layers(study)
    study.require_competence()
    masks, count = Masks(study), study.settings.verdict_heads
    ways = {
        "headline": Way("vulnerability", min(HEADLINE_HEADS, count), per_position=True),
        "vulnerability": Way("vulnerability", count),
        "susceptibility": Way("susceptibility", count),
        "evening": Way("vulnerability", count),
    }
    episodes = {kind: study.serving(claim).sample.held_out() for claim, kind in KIND_OF_CLAIM.items()}
    first = study.at_first_look().sample.held_out()
    if study.mode == "choice" and study.settings.readout == "answer":
        susceptibility_under(study, first, [None, masks.top("vulnerability")])  # synergy's passes score these too
    # In one call, because masks share the layers below their first head.
    answer_together(study, [masked_trials(episodes[kind], way.masking(masks)) for kind, way in ways.items()])
    judged = {kind: _test(masks, claim, ways[kind], episodes[kind]) for claim, kind in KIND_OF_CLAIM.items()}

    others = [
        Way(kind, heads, each) for kind in KINDS for heads in study.settings.head_counts for each in (False, True)
    ]
    others = [way for way in others if way not in ways.values()]
    unmasked, *masked = ablate(study, [None, *(way.masking(masks) for way in others)], episodes=first)
    shown = [Comparison(way, unmasked, trials) for way, trials in zip(others, masked, strict=True)]
    return Data(judged, shown, {kind: str(masks.top(kind)) for kind in KINDS})


def _test(masks: Masks, claim: str, way: Way, episodes: list[Episode]) -> Comparison:
    study, kind, chosen = masks.study, KIND_OF_CLAIM[claim], way.masking(masks)
    unmasked, masked = ablate(study, [None, chosen], episodes=episodes)

    def merit(masking: Masking, fresh: list[Episode]) -> float:
        [trials] = ablate(study, [masking], clean=False, episodes=fresh)
        return -trials.by_position.mean(0).var() if kind == "evening" else trials.hits.mean()

    raced = study.look.previous.judged[kind].race if study.look.previous else None
    first_criterion = next(each for each in CLAIMS if each.name == claim).criteria[0]
    survives = study.look.is_open(claim) and first_criterion.is_met(effect(kind, masked, unmasked))
    if not raced and (survives or study.dry_run):
        raced = race(masks, chosen, merit)
    rival = ablate(study, [raced.rival], False, episodes)[0] if raced and raced.rival else None
    return Comparison(way, unmasked, masked, raced, rival)


def estimate(data: Data) -> Finding:
    finding = Finding()
    for kind, tested in data.judged.items():
        masked, unmasked, way = tested.masked, tested.unmasked, tested.way
        finding.add("gain", masked.gain(unmasked.hits), kind=kind)
        if kind == "evening":
            finding.add("bias_fall", masked.bias_fall(unmasked))
        else:
            paper_gain = _papers(PAPER_GAIN[way.kind], way.heads)[1]
            finding.add("relative_gain", masked.relative_gain(unmasked.hits), kind=kind, paper=paper_gain)
        add_race(finding, tested.race, effect(kind, masked, tested.rival) if tested.rival else None, kind=kind)
    return finding


def _papers(percents: dict[int, tuple[float, float]], heads: int) -> tuple[float | None, float | None]:
    """The paper's values for its 4B and its 8B model, as shares."""
    return (percents[heads][0] / 100, percents[heads][1] / 100) if heads in percents else (None, None)


def show(data: Data, finding: Finding) -> None:
    gains = {kind: points(finding.estimate("gain", kind=kind)) for kind in data.judged}
    finding.answer = (
        f"With one wrong example, the paper's masks change accuracy by {gains['headline']}, one mask of vulnerability "
        f"heads by {gains['vulnerability']}, and one of susceptible heads by {gains['susceptibility']}."
    )
    finding.notes += [f"The {kind} mask: {heads}." for kind, heads in data.heads.items()]
    rows, bars = [], []
    for tested in [*(tested for kind, tested in data.judged.items() if kind != "evening"), *data.shown]:
        way, masked, unmasked = tested.way, tested.masked, tested.unmasked
        gain = masked.relative_gain(unmasked.hits)
        bars.append({"heads": str(way.heads), "mask": str(way), **plotted(gain, "relative gain")})
        paper_gain = _papers(PAPER_GAIN[way.kind], way.heads)
        paper_fall = _papers(PAPER_BIAS_FALL if way.kind == "vulnerability" else {}, way.heads)
        rows.append(
            {
                "heads": f"{way.heads} {way}",
                "episodes": len(unmasked.clean),
                "clean, no mask": unmasked.accuracy("clean"),
                "clean": masked.accuracy("clean"),
                "corrupted, no mask": unmasked.accuracy("corrupted"),
                "corrupted": masked.accuracy("corrupted"),
                "relative gain": gain,
                "paper's gain, 4B": paper_gain[0],
                "paper's gain, 8B": paper_gain[1],
                "fall in position bias": masked.relative_fall_in_bias(unmasked),
                "paper's fall, 4B": paper_fall[0],
                "paper's fall, 8B": paper_fall[1],
            }
        )
    finding.table("masks", pd.DataFrame(rows), "Accuracy on held-out queries under each mask")
    title = "Relative gain in accuracy with one wrong example"
    finding.figure("bars", "gains", pd.DataFrame(bars), title, x="heads", y="relative gain", hue="mask")


BENCHMARK = Benchmark(
    "ablation",
    EXPLANATION,
    collect,
    estimate,
    show,
    CLAIMS,
    "mechanism",
    title="Masking heads",
    paper="Paper A, tables 1 and 3",
    cap=lambda study: study.sample.held_out_cap(),
    order=70,
    presets=("quick", "full", "paper"),
)
