"""Remedies side by side. The mark to beat is paper A's table 1: masking heads gains at most 10.69%, relatively."""

from dataclasses import dataclass

import pandas as pd

from iclbench.errors import NotApplicable
from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import above, below
from iclbench.findings.finding import Finding, plotted
from iclbench.mech.remedies import Arm, chosen_remedies
from iclbench.mech.repair import held_out, perplexity_change
from iclbench.mech.treated import TreatedTrials, answer_together
from iclbench.stats.intervals import Estimate, difference
from iclbench.trials.accuracy import against_clean
from iclbench.trials.episode import sweep
from iclbench.trials.study import Study

PAPER = "0.107 at best, by masking"
NOTHING, GAINS, FILTER = "nothing", "learned gains", "audit filter"
EXPLANATION = """What helps against a wrong example, on held-out queries? Robustness gain is the relative gain in
corrupted accuracy over a remedy's control: the same training on clean trials only, or no remedy where nothing is
trained. The rest of a trained remedy's gain is the model learning the task."""
CLAIMS = [
    Claim(
        "gains_resist",
        "Learned gains resist a wrong example, beyond learning the task.",
        [above("robustness_gain", 0, remedy=GAINS), below("perplexity_change", 0.02, remedy=GAINS)],
        PAPER,
    ),
    Claim(
        "audit_filters",
        "Dropping the example that the audit flags restores accuracy.",
        [above("robustness_gain", 0, remedy=FILTER)],
        PAPER,
    ),
]


@dataclass(frozen=True)
class Tried:
    cost: str
    control: str
    answered: TreatedTrials
    perplexity_change: Estimate | None


@dataclass(frozen=True)
class Transfer:
    """The learned gains on another task, or with more examples."""

    task: str
    shots: int
    untreated: TreatedTrials
    gains: TreatedTrials
    control: TreatedTrials


@dataclass(frozen=True)
class Data:
    tried: dict[str, Tried]  # by the arm's name
    left_out: list[str]  # why a remedy couldn't be tried
    transfers: list[Transfer]
    held_out_queries: int


def collect(study: Study) -> Data:
    study.require_competence()
    trials = sweep(study.sample.of(held_out(study)[: study.settings.repair_queries]))
    arms, left_out = {NOTHING: Arm(NOTHING, "none", trials)}, []
    for remedy in chosen_remedies(study.settings):
        try:
            arms |= {arm.name: arm for arm in remedy.arms(study, trials)}
        except NotApplicable as reason:
            left_out.append(f"Not tried: {remedy.name}. {reason}")
    tried = {}
    for name, arm in arms.items():
        perplexity = perplexity_change(study.model, arm.mask) if arm.mask else None
        tried[name] = Tried(arm.cost, arm.control, TreatedTrials(study.answer(arm.trials)), perplexity)
    transfers = []
    if GAINS in arms and study.settings.side_queries != 0:
        transfers = _collect_transfers(study, arms[GAINS], arms[arms[GAINS].control])
    return Data(tried, left_out, transfers, len(held_out(study)))


def _collect_transfers(study: Study, gains: Arm, control: Arm) -> list[Transfer]:
    settings = study.settings
    count = min(settings.side_queries or settings.repair_queries, settings.repair_queries)
    cases = [(study.on(task), study.on(task).sample.shots[0]) for task in study.tasks if task is not study.task]
    if not study.task.fixed_shots:
        main_shots, *more_shots = study.sample.shots
        cases += [(study, shots) for shots in more_shots or [2 * main_shots]]
    transfers = []
    for other, shots in cases:
        trials = sweep(other.sample.of(held_out(other)[:count], shots))
        groups = [[trial.masked(mask) for trial in trials] for mask in (None, gains.mask, control.mask)]
        transfers.append(Transfer(other.task.name, shots, *answer_together(other, groups)))
    return transfers


def estimate(data: Data) -> Finding:
    finding, untreated = Finding(), data.tried[NOTHING].answered
    for name, tried in data.tried.items():
        treated, control = tried.answered, data.tried[tried.control].answered
        if tried.control != name:
            finding.add("robustness_gain", treated.relative_gain(control.hits), remedy=name)
            changes = treated.clean.correct.astype(int) - untreated.clean.correct.astype(int)
            finding.add("clean_change", difference(changes, treated.clean.query_id), remedy=name)
        if tried.control not in (name, NOTHING):
            finding.add("task_learning", control.relative_gain(untreated.hits), remedy=name)
        if tried.perplexity_change:
            finding.add("perplexity_change", tried.perplexity_change, remedy=name)
    for name in (GAINS, FILTER):
        if name not in data.tried:
            reason = f"Not tried: {name}. {' '.join(data.left_out)}"
            finding.cannot_measure(f"robustness_gain[remedy={name}]", because=reason)
    for transfer in data.transfers:
        gain = transfer.gains.relative_gain(transfer.control.hits)
        finding.add("transfer_gain", gain, to=transfer.task, shots=transfer.shots)
    return finding


def show(data: Data, finding: Finding) -> None:
    finding.notes += data.left_out
    rows, bars = [], []
    for name, tried in data.tried.items():
        accuracies = {condition: tried.answered.accuracy(condition) for condition in ("clean", "corrupted")}
        paired = against_clean(tried.answered.trials)
        row = {"remedy": name, **accuracies, "gap": difference(paired["drop"], paired.query_id)}
        for metric in ("robustness_gain", "task_learning", "perplexity_change"):
            row[metric.replace("_", " ")] = finding.estimate(metric, remedy=name)
        rows.append({**row, "cost": tried.cost})
        for condition, accuracy in accuracies.items():
            bars.append({"remedy": name, "prompt": condition, **plotted(accuracy, "accuracy")})
    finding.table("remedies", pd.DataFrame(rows), "Each remedy, on the same held-out trials")
    title = "Accuracy under each remedy"
    finding.figure("bars", "accuracy", pd.DataFrame(bars), title, x="remedy", y="accuracy", hue="prompt")
    if data.transfers:
        rows = [_transfer_row(transfer, finding) for transfer in data.transfers]
        finding.table("transfer", pd.DataFrame(rows), "Transfer: accuracy with one wrong example")


def _transfer_row(transfer: Transfer, finding: Finding) -> dict[str, object]:
    return {
        "tested on": transfer.task,
        "shots": transfer.shots,
        "no remedy": transfer.untreated.accuracy("corrupted"),
        "control": transfer.control.accuracy("corrupted"),
        "learned gains": transfer.gains.accuracy("corrupted"),
        "robustness gain": finding.estimate("transfer_gain", to=transfer.task, shots=transfer.shots),
    }


BENCHMARK = Benchmark("repair", EXPLANATION, collect, estimate, show, CLAIMS, "mechanism", order=110, presets=())
