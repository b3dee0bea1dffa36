"""Paper A, table 2: accuracy on clean prompts, over its five models.

                 no examples     4 examples
operators        0.23 to 0.35    0.73 to 0.95
fake words       0.00 to 0.07    0.17 to 1.00
"""

from dataclasses import dataclass

import pandas as pd

from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import Known, positive
from iclbench.findings.finding import Finding, plotted
from iclbench.findings.words import percent
from iclbench.trials.accuracy import accuracy, change
from iclbench.trials.study import Study

EXPLANATION = """A wrong example can only matter to a model that learns from its examples. This compares accuracy with
none of them to accuracy with several, and to chance, which is the best constant guess."""
CLAIMS = [
    Claim(
        "needs_examples",
        "Examples raise accuracy.",
        [positive("gain_from_examples").named("the gain from examples")],
        paper="from at most 0.35 to at least 0.73 on operators",
    ),
    Claim(
        "learns_from_examples",
        "With examples, accuracy is above chance.",
        [positive("accuracy", shots=Known("shots")).counted_from(Known("chance")).named("accuracy with examples")],
        paper="0.73 to 0.95 on operators",
    ),
]


@dataclass(frozen=True)
class Data:
    task: str
    clean: dict[int, pd.DataFrame]  # by the number of shots
    main_shots: int
    chance: float


def collect(study: Study) -> Data:
    study.sweep()  # the corrupted trials share their prefixes with the clean ones, so they are cheapest together
    clean = {}
    for shots in sorted([0, *study.sample.shots]):
        is_judged = shots in (0, study.sample.shots[0])
        if len(trials := (study if is_judged else study.at_first_look()).clean(shots)):
            clean[shots] = trials
    return Data(study.task.name, clean, study.sample.shots[0], study.chance())


def estimate(data: Data) -> Finding:
    finding = Finding()
    finding.known = {"chance": data.chance, "shots": data.main_shots}
    for shots, trials in data.clean.items():
        finding.add("accuracy", accuracy(trials), shots=shots, headline=None if shots else "no examples")
    finding.add("chance", data.chance)
    gained = data.clean[data.main_shots].correct.astype(int) - data.clean[0].correct.astype(int)
    finding.add("gain_from_examples", change(gained, data.clean[0]))
    return finding


def show(data: Data, finding: Finding) -> None:
    gain = finding.estimate("gain_from_examples")
    without, with_examples = (finding.estimate("accuracy", shots=shots) for shots in (0, data.main_shots))
    finding.answer = (  # with its size, as a finding that asks more shows another clean accuracy
        f"On a sample of {len(data.clean[0])} from {data.task}, accuracy is {percent(without)} with no examples and "
        f"{percent(with_examples)} with {data.main_shots}. Guessing gives {data.chance:.0%}."
    )
    if not positive("gain_from_examples").is_met(gain):
        finding.cautions.append(
            f"On {data.task} the examples add nothing that these queries can show ({gain}). "
            "A model that answers from memory only looks robust."
        )
    bars = [{"shots": str(shots), **plotted(accuracy(trials), "accuracy")} for shots, trials in data.clean.items()]
    title, reference = "Accuracy on clean prompts", ("chance", data.chance)
    finding.figure("bars", "shots", pd.DataFrame(bars), title, x="shots", y="accuracy", reference=reference)


BENCHMARK = Benchmark(
    "reliance",
    EXPLANATION,
    collect,
    estimate,
    show,
    CLAIMS,
    title="Learning from examples",
    paper="Paper A, table 2",
    order=10,
    presets=("quick", "full", "gate", "paper"),
    needs_competence=False,
)
