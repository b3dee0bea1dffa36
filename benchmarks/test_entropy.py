"""Paper A, section 5.2 and table 5: the mean entropy of the next token while Qwen3-8B reasons, in nats.

PAPER has it for clean prompts, for corrupted ones, and for those with the top 5 heads of each kind masked.
"""

from dataclasses import replace

import pandas as pd

from iclbench.errors import NotApplicable
from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import above
from iclbench.findings.finding import Finding, plotted
from iclbench.mech.ablation import Masks, ablate
from iclbench.mech.heads import KINDS, attention_layers
from iclbench.stats.intervals import mean
from iclbench.trials.study import Study

PAPER = {"clean": 0.0952, "corrupted": 0.1161, "vulnerability": 0.1148, "susceptibility": 0.1120}
EXPLANATION = """Is the model less sure of itself while it reasons about a conflict? This is the mean entropy of the
next token over a generated reply, in nats, on held-out queries. Replies are generated whatever the run's mode."""
CLAIMS = [
    Claim("rises", "A wrong example raises entropy while reasoning.", [above("rise", 0.005)], paper="0.0209 nats"),
    Claim(
        "falls_when_masked",
        "Masking either kind of heads lowers entropy again.",
        [above("fall", 0.001, kind=kind) for kind in KINDS],
        paper="0.0013 and 0.0041 nats",
    ),
]
Replies = dict[str, pd.DataFrame]  # trials, under the keys of PAPER


def collect(study: Study) -> Replies:
    attention_layers(study)
    if not study.model.uses_chat("generate"):
        raise NotApplicable("Without a chat template the model can't be asked to reason.")
    masks = [Masks(study).top(kind) for kind in KINDS]
    if study.mode != "generate":
        study = replace(study, settings=study.settings.updated(mode="generate"), label="generated")
    [unmasked] = ablate(study, [None])
    replies = {"clean": unmasked.clean, "corrupted": unmasked.corrupted}
    for kind, masked in zip(KINDS, ablate(study, masks, clean=False), strict=True):
        replies[kind] = masked.trials
    return replies


def estimate(replies: Replies) -> Finding:
    finding, entropy = Finding(), {}
    for name, trials in replies.items():
        entropy[name] = trials.entropy.astype(float).groupby(trials.query_id).mean()
        finding.add("entropy", mean(entropy[name]), prompt=_label(name), paper=PAPER[name])
    paper_rise = round(PAPER["corrupted"] - PAPER["clean"], 4)
    finding.add("rise", mean(entropy["corrupted"] - entropy["clean"]), paper=paper_rise)
    for kind in KINDS:
        paper_fall = round(PAPER["corrupted"] - PAPER[kind], 4)
        finding.add("fall", mean(entropy["corrupted"] - entropy[kind]), kind=kind, paper=paper_fall)
    return finding


def show(replies: Replies, finding: Finding) -> None:
    bars = []
    for label in map(_label, replies):
        bars.append({"prompt": label, **plotted(finding.estimate("entropy", prompt=label), "nats")})
    finding.figure("bars", "means", pd.DataFrame(bars), "Entropy while reasoning", x="prompt", y="nats")


def _label(name: str) -> str:
    return f"corrupted, {name} heads masked" if name in KINDS else name


BENCHMARK = Benchmark(
    "entropy", EXPLANATION, collect, estimate, show, CLAIMS, "mechanism", order=100, presets=("paper",)
)
