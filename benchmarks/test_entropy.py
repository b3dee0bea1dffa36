"""Paper A, section 5.2 and table 5: the mean entropy of the next token while Qwen3-8B reasons, in nats.

PAPER has it for clean prompts, for corrupted ones, and for those with the top 5 heads of each kind masked.
"""

from dataclasses import dataclass, replace

import pandas as pd

from iclbench.benchmarks.controls import add_race, beats_random_masks
from iclbench.errors import NotApplicable
from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import Criterion, positive
from iclbench.findings.finding import Finding, plotted
from iclbench.mech.ablation import Masking, Masks, Race, ablate, race
from iclbench.mech.heads import KINDS, Kind, attention_layers
from iclbench.stats.intervals import Estimate, mean
from iclbench.trials.episode import Episode
from iclbench.trials.study import Study

PAPER = {"clean": 0.0952, "corrupted": 0.1161, "vulnerability": 0.1148, "susceptibility": 0.1120}
SMALLEST_RISE, SMALLEST_FALL = 0.005, 0.001
MOST_CUT_OFF = 0.5  # beyond this share, the whole replies are only the unusually short ones
EXPLANATION = """Is the model less sure of itself while it reasons about a conflict? This is the mean entropy of the
next token over a generated reply, in nats, on held-out queries. Replies are generated whatever the run's mode, and
those that are cut off don't count."""


def _falls(kind: Kind) -> Criterion:
    return positive("fall", SMALLEST_FALL, kind=kind).named(f"the fall under the {kind} mask")


CLAIMS = [
    Claim(
        "rises",
        "A wrong example raises entropy while reasoning.",
        [positive("rise", SMALLEST_RISE).named("the rise in entropy")],
        paper="0.0209 nats",
    ),
    Claim(
        "falls_when_masked",
        "Masking either kind of heads lowers entropy again.",
        [part for kind in KINDS for part in (_falls(kind), *beats_random_masks(SMALLEST_FALL, kind=kind))],
        paper="0.0013 and 0.0041 nats",
    ),
]


@dataclass(frozen=True)
class Data:
    replies: dict[str, pd.DataFrame]  # trials, under the keys of PAPER
    races: dict[Kind, Race]
    rivals: dict[Kind, pd.DataFrame]  # under the random mask that did as well
    max_tokens: int


def collect(study: Study) -> Data:
    attention_layers(study)
    if not study.model.uses_chat("generate"):
        raise NotApplicable("Without a chat template the model can't be asked to reason.")
    study.require_competence()
    masks, writing = Masks(study), study
    if study.mode != "generate":
        writing = replace(study, settings=study.settings.updated(mode="generate"), label="generated")
    [unmasked] = ablate(writing, [None])
    replies = {"clean": unmasked.clean, "corrupted": unmasked.corrupted}
    data = Data(replies, dict(study.look.previous.races) if study.look.previous else {}, {}, study.settings.max_tokens)
    if _share_cut_off(data) > MOST_CUT_OFF:
        return data

    def under(mask: Masking, episodes: list[Episode]) -> pd.DataFrame:
        return ablate(writing, [mask], clean=False, episodes=episodes)[0].trials

    episodes = study.serving("falls_when_masked").sample.held_out()
    replies |= {kind: under(masks.top(kind), episodes) for kind in KINDS}
    survives = all(_falls(kind).is_met(_excess(replies["corrupted"], replies[kind])) for kind in KINDS)
    for kind in KINDS:
        if kind not in data.races and (study.dry_run or (survives and study.look.is_open("falls_when_masked"))):
            data.races[kind] = race(masks, masks.top(kind), lambda *asked: -_entropy(under(*asked)).mean())
        if kind in data.races and data.races[kind].rival:
            data.rivals[kind] = under(data.races[kind].rival, episodes)
    return data


def _entropy(trials: pd.DataFrame) -> pd.Series:
    """For each cluster, over its whole replies."""
    whole = trials[trials.status != "cut_off"]
    return whole.entropy.astype(float).groupby(whole.cluster).mean().dropna()


def _excess(trials: pd.DataFrame, others: pd.DataFrame) -> Estimate:
    return mean((_entropy(trials) - _entropy(others)).dropna())


def _share_cut_off(data: Data) -> float:
    return (pd.concat([data.replies["clean"], data.replies["corrupted"]]).status == "cut_off").mean()


def estimate(data: Data) -> Finding:
    finding, replies = Finding(), data.replies
    if (share := _share_cut_off(data)) > MOST_CUT_OFF:
        reason = f"{share:.0%} of the replies were cut off. Add --icl-max-tokens={4 * data.max_tokens}."
        finding.not_run("rise", "fall", "random_p", because=reason)
        return finding
    for name, trials in replies.items():
        finding.add("entropy", mean(_entropy(trials)), prompt=_label(name), paper=PAPER[name])
    paper_rise = round(PAPER["corrupted"] - PAPER["clean"], 4)
    finding.add("rise", _excess(replies["corrupted"], replies["clean"]), paper=paper_rise)
    for kind in KINDS:
        paper_fall = round(PAPER["corrupted"] - PAPER[kind], 4)
        finding.add("fall", _excess(replies["corrupted"], replies[kind]), kind=kind, paper=paper_fall)
        lead = _excess(data.rivals[kind], replies[kind]) if kind in data.rivals else None
        add_race(finding, data.races.get(kind), lead, kind=kind)
    return finding


def show(data: Data, finding: Finding) -> None:
    finding.notes.append(f"Without a mask, {_share_cut_off(data):.0%} of the replies were cut off, and are left out.")
    if not finding.find("rise"):
        return
    finding.answer = f"A wrong example changes the entropy by {finding.estimate('rise')} nats."
    bars = []
    for label in map(_label, data.replies):
        bars.append({"prompt": label, **plotted(finding.estimate("entropy", prompt=label), "nats")})
    finding.figure("bars", "means", pd.DataFrame(bars), "Entropy while reasoning", x="prompt", y="nats")


def _label(name: str) -> str:
    return f"corrupted, {name} heads masked" if name in KINDS else name


BENCHMARK = Benchmark(
    "entropy",
    EXPLANATION,
    collect,
    estimate,
    show,
    CLAIMS,
    "mechanism",
    title="Uncertainty while reasoning",
    paper="Paper A, table 5",
    cap=lambda study: study.sample.held_out_cap(),
    order=100,
    presets=("paper",),
)
