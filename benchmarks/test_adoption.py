"""Paper A, figure 3: on operators, 80.3% of the answers that a wrong example flips follow that example's rule."""

from dataclasses import dataclass

import pandas as pd

from iclbench.errors import NotApplicable
from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import positive
from iclbench.findings.finding import Finding, plotted
from iclbench.findings.words import percent
from iclbench.stats.intervals import difference, proportion
from iclbench.trials.accuracy import against_clean
from iclbench.trials.study import Study

PAPER_ADOPTION = 0.803
EXPLANATION = """When the wrong example flips an answer, does the model follow that example's rule, or merely err? The
share of flips that give the corrupting rule's answer is set against the share that give a decoy, an equally available
wrong answer."""
CLAIMS = [
    Claim(
        "follows_wrong_rule",
        "Flipped answers follow the wrong example's rule.",
        [positive("over_decoy").named("the wrong rule's lead over the decoy")],
        paper="0.803",
    )
]


@dataclass(frozen=True)
class Data:
    sweep: pd.DataFrame

    def flips(self) -> pd.DataFrame:
        """Trials that are wrong although their episode was right when clean."""
        corrupted = against_clean(self.sweep)
        flips = corrupted[corrupted["drop"] == 1]
        return flips.assign(
            adopted=flips.prediction == flips.corrupt_answer,
            decoyed=flips.prediction == flips.decoy,
            rules_agree=(flips.corrupt_answer == flips.answer)
            | (flips.decoy == flips.answer)
            | (flips.decoy == flips.corrupt_answer),
        )


def collect(study: Study) -> Data:
    sweep = study.sweep()
    if sweep.corrupt_answer.isna().all():
        raise NotApplicable("The wrong examples of this task follow no rule, so there is none to adopt.")
    return Data(sweep)


def estimate(data: Data) -> Finding:
    finding, flips = Finding(), data.flips()
    flips = flips[~flips.rules_agree]
    finding.add("adoption", proportion(flips.adopted, flips.cluster), paper=PAPER_ADOPTION)
    if data.sweep.decoy.isna().all():
        finding.cannot_measure("over_decoy", because="This task has no decoy: a third answer to compare with.")
        return finding
    finding.add("decoy", proportion(flips.decoyed, flips.cluster))
    finding.add("over_decoy", difference(flips.adopted.astype(int) - flips.decoyed.astype(int), flips.cluster))
    if flips.empty:
        finding.cannot_measure("over_decoy", because="The wrong example flips no answer.", yet=True)
    return finding


def show(data: Data, finding: Finding) -> None:
    every_flip = data.flips()
    flips = every_flip[~every_flip.rules_agree]
    left_out = len(every_flip) - len(flips)
    finding.notes.append(f"{len(flips)} flips. Left out, because two rules agree on the query: {left_out}.")
    if flips.empty:
        return
    finding.answer = f"Of {len(flips)} flipped answers, {percent(finding.estimate('adoption'))} follow the wrong rule."
    shares = {"corrupting rule": finding.estimate("adoption")}
    if finding.find("decoy"):
        shares["decoy"] = finding.estimate("decoy")
    shares["other"] = proportion(~flips.adopted & ~flips.decoyed, flips.cluster)
    bars = pd.DataFrame([{"answer": name, **plotted(share, "share")} for name, share in shares.items()])
    title = "What flipped answers follow"
    finding.figure("bars", "flips", bars, title, x="answer", y="share", reference=("paper", PAPER_ADOPTION))


BENCHMARK = Benchmark(
    "adoption",
    EXPLANATION,
    collect,
    estimate,
    show,
    CLAIMS,
    title="Adopting the wrong rule",
    paper="Paper A, figure 3",
    order=30,
    presets=("quick", "full", "gate", "paper"),
)
