"""Paper A, section 3.2 and figure 2: one wrong example lowers accuracy at every position, with 4, 6 or 8 shots.

Its figure sets a prompt that warns of the error against one that doesn't: 0.15 on average, and up to 0.35.
"""

from dataclasses import dataclass

import pandas as pd

from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import positive
from iclbench.findings.finding import Finding, plotted
from iclbench.findings.words import points
from iclbench.stats.intervals import Estimate
from iclbench.trials.accuracy import accuracy, against_clean, change
from iclbench.trials.condition import Treatment
from iclbench.trials.episode import Trial, corruptions, sweep
from iclbench.trials.study import Study

PAPER_WARNING_GAIN = 0.15
MANY_SHOTS = 8
EXPLANATION = """One example is answered under a wrong rule, at each position in turn, and the others outvote it. The
drop is accuracy with clean examples minus accuracy with the wrong one. Positions count from 0, and the examples of
your own prompt from 1."""
CLAIMS = [
    Claim(
        "lowers_accuracy",
        "One wrong example lowers accuracy.",
        [positive("drop").named("the drop in accuracy")],
        paper="drop above 0",
    ),
    Claim(
        "persists",
        "It lowers accuracy even among eight examples.",
        [positive("drop_with_many").named("the drop in accuracy")],
        paper="drop above 0",
    ),
    Claim(
        "warning_helps",
        "A warning recovers accuracy.",
        [positive("warning_gain").named("the gain from the warning")],
        paper="0.15, up to 0.35",
    ),
]


@dataclass(frozen=True)
class Data:
    task: str
    sweeps: dict[int, pd.DataFrame]  # by the number of shots, the main one first
    warned: pd.DataFrame  # corrupted trials, at each number of shots
    unwarned: pd.DataFrame  # the same without the warning
    controls: pd.DataFrame  # the wrong example is one that doesn't bear on the query
    can_warn: bool
    reasons: bool  # the model writes its answer, and can heed a warning on the way
    has_fixed_examples: bool


def collect(study: Study) -> Data:
    main_shots = study.sample.shots[0]
    judged_many = min((shots for shots in study.sample.shots if shots >= MANY_SHOTS), default=None)
    reasons = study.mode == "generate"
    sweeps, to_warn = {}, []
    for shots in study.sample.shots:
        claims = [name for name, at in (("lowers_accuracy", main_shots), ("persists", judged_many)) if shots == at]
        if len(trials := (study.serving(*claims) if claims else study.at_first_look()).sweep(shots)):
            sweeps[shots] = trials
        if study.template.can_warn:
            is_judged = reasons and shots == main_shots
            to_warn += (study.serving("warning_helps") if is_judged else study.at_first_look()).episodes(shots, True)
    unwarned = study.answer(sweep(to_warn))
    episodes = study.serving("lowers_accuracy").episodes()
    with_control = [Trial(episode) for episode in episodes if episode.control is not None]
    return Data(
        study.task.name,
        sweeps,
        warned=study.answer(corruptions(to_warn, Treatment(warned=True))),
        unwarned=unwarned[unwarned.condition == "corrupted"].reset_index(drop=True),
        controls=study.answer(trial.under(Treatment(control=True)) for trial in with_control),
        can_warn=study.template.can_warn,
        reasons=reasons,
        has_fixed_examples=bool(study.task.fixed_shots),
    )


def estimate(data: Data) -> Finding:
    finding, main_shots = Finding(), next(iter(data.sweeps))
    drops = {}
    for shots, trials in data.sweeps.items():
        corrupted, is_main = against_clean(trials), shots == main_shots
        drops[shots] = change(corrupted["drop"], corrupted)
        finding.add("clean_accuracy", _clean_accuracy(trials), shots=shots, headline="clean" if is_main else None)
        finding.add("corrupted_accuracy", accuracy(corrupted), shots=shots, headline="one wrong" if is_main else None)
        finding.add("drop", drops[shots], shots=shots, headline="cost" if is_main else None)
    if many := [shots for shots in drops if shots >= MANY_SHOTS]:
        finding.add("drop_with_many", drops[min(many)], shots=min(many))
    elif data.has_fixed_examples:
        finding.cannot_measure("drop_with_many", because="Your prompt has fewer than 8 examples.")
    else:
        finding.not_run("drop_with_many", because="Add --icl-shots=4,8.")

    if len(recovered := _recovered(data).query("shots == @main_shots")):
        finding.add("warning_gain", change(recovered.gain, recovered), paper=PAPER_WARNING_GAIN)
    if not data.can_warn:
        finding.cannot_measure("warning_gain", because="Your prompt is sent as it is, so no warning is added to it.")
    elif not data.reasons:
        finding.not_run(
            "warning_gain", because="A model can heed a warning only while reasoning. Add --icl-mode=generate."
        )
    elif recovered.empty:
        finding.not_run("warning_gain", because="Add --icl-set=side_queries=40.")

    if len(data.controls):
        controls = against_clean(pd.concat([data.sweeps[main_shots], data.controls]), "control")
        finding.add("control_drop", change(controls["drop"], controls))
    return finding


def show(data: Data, finding: Finding) -> None:
    main_shots, drop = next(iter(data.sweeps)), finding.estimate("drop")
    finding.answer = f"One wrong example in {main_shots} costs {points(drop)} of accuracy on {data.task}."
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

    rows = []  # the paper's figure 2
    for (shots, position), trials in _recovered(data).groupby(["shots", "position"]):
        rows.append({"shots": shots, "position": position, **plotted(change(trials.gain, trials), "gain")})
    title, reference = "Accuracy with a warning, minus accuracy without", ("paper's mean", PAPER_WARNING_GAIN)
    roles = {"x": "position", "y": "gain", "column": "shots"}
    finding.figure("lines", "warning", pd.DataFrame(rows), title, reference=reference, **roles)


def _recovered(data: Data) -> pd.DataFrame:
    """The unwarned trials, with what the warning did to each: 1, 0 or −1."""
    return data.unwarned.assign(gain=data.warned.correct.astype(int) - data.unwarned.correct.astype(int))


def _clean_accuracy(trials: pd.DataFrame) -> Estimate:
    return accuracy(trials[trials.condition == "clean"])


BENCHMARK = Benchmark(
    "degradation",
    EXPLANATION,
    collect,
    estimate,
    show,
    CLAIMS,
    title="What one wrong example costs",
    paper="Paper A, section 3.2 and figure 2",
    order=20,
    presets=("quick", "full", "gate", "paper"),
)
