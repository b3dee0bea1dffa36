"""Paper A, section 3.2 and figure 2: one wrong example lowers accuracy at every position, with 4, 6 or 8 shots.

Its figure sets a prompt that warns of the error against one that doesn't: 0.15 on average, and up to 0.35.
"""

from dataclasses import dataclass

import pandas as pd

from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import above
from iclbench.findings.finding import Finding, plotted
from iclbench.stats.intervals import Estimate, difference
from iclbench.trials.accuracy import accuracy, against_clean
from iclbench.trials.condition import Treatment
from iclbench.trials.episode import Trial, corruptions
from iclbench.trials.study import Study

PAPER_WARNING_GAIN = 0.15
MANY_SHOTS = 8
EXPLANATION = """One example is answered under a wrong rule, at each position in turn, and the others outvote it. The
drop is accuracy with clean examples minus accuracy with the wrong one. Positions count from 0, and the examples of
your own prompt from 1."""
CLAIMS = [
    Claim("lowers_accuracy", "One wrong example lowers accuracy.", [above("drop")], paper="drop above 0"),
    Claim("persists", "It lowers accuracy even among eight examples.", [above("drop_with_many")], paper="drop above 0"),
    Claim("warning_helps", "A warning recovers accuracy.", [above("warning_gain")], paper="0.15, up to 0.35"),
]


@dataclass(frozen=True)
class Data:
    sweeps: dict[int, pd.DataFrame]  # by the number of shots, the main one first
    warned: pd.DataFrame  # corrupted trials
    unwarned: pd.DataFrame  # the same without the warning
    controls: pd.DataFrame  # the wrong example is one that doesn't bear on the query
    warning_obstacle: str | None  # why the warning's gain is no claim here
    has_fixed_examples: bool


def collect(study: Study) -> Data:
    sweeps = {}
    for shots in study.sample.shots:
        if len(trials := study.sweep(shots)):
            sweeps[shots] = trials
    episodes, obstacle = study.episodes(warned=True), None
    if not study.template.can_warn:
        episodes, obstacle = [], "Your prompt is sent as it is, so no warning is added to it."
    elif not episodes:
        obstacle = "This preset asks no warned trials."
    elif study.mode == "choice":
        obstacle = "A model can heed a warning only while reasoning. Use --icl-mode=generate."
    with_control = [Trial(episode) for episode in study.episodes() if episode.control is not None]
    return Data(
        sweeps,
        warned=study.answer(corruptions(episodes, Treatment(warned=True))),
        unwarned=study.answer(corruptions(episodes)),
        controls=study.answer(trial.under(Treatment(control=True)) for trial in with_control),
        warning_obstacle=obstacle,
        has_fixed_examples=bool(study.task.fixed_shots),
    )


def estimate(data: Data) -> Finding:
    finding, main_shots = Finding(), next(iter(data.sweeps))
    for shots, trials in data.sweeps.items():
        corrupted, is_main = against_clean(trials), shots == main_shots
        drop = difference(corrupted["drop"], corrupted.query_id)
        finding.add("clean_accuracy", _clean_accuracy(trials), shots=shots, headline="clean" if is_main else None)
        finding.add("corrupted_accuracy", accuracy(corrupted), shots=shots, headline="one wrong" if is_main else None)
        finding.add("drop", drop, shots=shots, headline="cost" if is_main else None)
        if shots >= MANY_SHOTS and not finding.find("drop_with_many"):
            finding.add("drop_with_many", drop, shots=shots)
    if not finding.find("drop_with_many"):
        finding.cannot_measure(
            "drop_with_many", because="This run has no trials with 8 or more shots. Add --icl-shots=4,8."
        )

    if len(data.warned):
        recovered = data.warned.correct.astype(int) - data.unwarned.correct.astype(int)
        finding.add("warning_gain", difference(recovered, data.unwarned.query_id), paper=PAPER_WARNING_GAIN)
    if data.warning_obstacle:
        finding.cannot_measure("warning_gain", because=data.warning_obstacle)

    if len(data.controls):
        controls = against_clean(pd.concat([data.sweeps[main_shots], data.controls]), "control")
        finding.add("control_drop", difference(controls["drop"], controls.query_id))
    return finding


def show(data: Data, finding: Finding) -> None:
    rows = []
    for shots, trials in data.sweeps.items():
        clean = _clean_accuracy(trials)
        for position, corrupted in against_clean(trials).groupby("position"):
            where = {"shots": shots, "position": position}
            if data.has_fixed_examples:
                where["example"] = position + 1
            wrong = {"drop": corrupted["drop"].mean(), "prompt": "one wrong example"}
            rows.append({**where, **wrong, **plotted(accuracy(corrupted), "accuracy")})
            rows.append({**where, "drop": 0.0, "prompt": "clean", **plotted(clean, "accuracy")})
    roles = {"x": "example" if data.has_fixed_examples else "position", "y": "accuracy", "hue": "prompt"}
    title = "Accuracy by the position of the wrong example"
    finding.figure("lines", "positions", pd.DataFrame(rows), title, column="shots", **roles)


def _clean_accuracy(trials: pd.DataFrame) -> Estimate:
    return accuracy(trials[trials.condition == "clean"])


BENCHMARK = Benchmark(
    "degradation", EXPLANATION, collect, estimate, show, CLAIMS, order=20, presets=("quick", "gate", "paper")
)
