"""Remedies side by side. The mark to beat is paper A's table 1: masking heads gains at most 10.69%, relatively."""

from dataclasses import dataclass

import pandas as pd

from iclbench.errors import NotApplicable
from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import below, not_ruled_out, positive
from iclbench.findings.finding import Finding, plotted
from iclbench.mech.comparison import ORACLE, Comparison, clean_change, gap_closed, noise_share
from iclbench.mech.remedies import NOTHING, Arm, Remedy, chosen_remedies
from iclbench.mech.repair import held_out, perplexity_change, reporting_and_picking
from iclbench.mech.treated import TreatedTrials
from iclbench.stats.intervals import Estimate
from iclbench.trials.accuracy import chance, incompetence
from iclbench.trials.look import Cap
from iclbench.trials.study import Study

PAPER = "0.107 at best, by masking"
PICKED, GAINS, FILTER = "picked", "learned gains", "audit filter"
MEASURES = ("gap_closed", "robustness_gain", "clean_change")
CLEAN_LOSS = 0.02  # the most that a remedy may cost when no example is wrong
EXPLANATION = """What helps against a wrong example? One remedy is picked on some queries, and all are reported on
others. Gap closed is the share of the lost accuracy that a remedy wins back. It can pass 1, as a remedy may also make
the model better at the task. Robustness gain leaves that out: it is the relative gain in corrupted accuracy over a
control that gets the same help and trusts every example. The oracle knows the planted errors, and drops them."""
CLAIMS = [
    Claim(
        "picked_resists",
        "The remedy that was picked on other queries beats its control, and isn't shown to cost 2 points when clean.",
        [
            positive("robustness_gain", remedy=PICKED).named("the picked remedy's robustness gain"),
            not_ruled_out("clean_change", -CLEAN_LOSS, remedy=PICKED).named("its change in clean accuracy"),
        ],
        PAPER,
    ),
    Claim(
        "picked_closes_gap",
        "That remedy wins back most of the accuracy that wrong examples cost.",
        # Met above a half, and refuted below 0.7.
        [positive("gap_closed", 0.2, remedy=PICKED).counted_from(0.5).named("the share of the gap that it closes")],
    ),
    Claim(
        "gains_resist",
        "Learned gains resist a wrong example, beyond learning the task.",
        [positive("robustness_gain", remedy=GAINS), below("perplexity_change", 0.02, remedy=GAINS)],
        PAPER,
    ),
    Claim(
        "audit_filters",
        "Dropping the example that the audit flags restores accuracy.",
        [positive("robustness_gain", remedy=FILTER)],
        PAPER,
    ),
]
REMEDY_OF_ARM = {GAINS: "gains", FILTER: "audit"}  # for those that have a claim


@dataclass(frozen=True)
class Tried:
    cost: str
    control: str
    use: str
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
    picked: str
    picking_queries: int  # 0 if there was only one remedy
    left_out: dict[str, str]  # by remedy: why it couldn't be tried
    transfers: list[Transfer]
    noise: float | None  # where examples are retrieved: the share of wrong labels in the pool


def cap(study: Study) -> Cap:
    size = len(reporting_and_picking(study)[0])
    wanted = study.settings.repair_queries * study.settings.factor("repair_queries")
    return Cap(size, "repair_queries", study.sample.cap().first, is_all=size < wanted)


def collect(study: Study) -> Data:
    reporting, picking = reporting_and_picking(study)
    queries = reporting[: study.look.size(len(reporting))]
    comparison = Comparison.of(study, study.sample.of(queries))
    _require_competence(study, [queries, reporting])

    arms, remedies, left_out = {NOTHING: Arm(NOTHING, "1 call a query", comparison.trials)}, [], {}
    for remedy in chosen_remedies(study.settings):
        try:
            arms |= {arm.name: arm for arm in remedy.arms(study, comparison.trials)}
            remedies.append(remedy)
        except NotApplicable as reason:
            left_out[remedy.name] = f"Not tried: {remedy.name}. {reason}"
    contenders = [name for name, arm in arms.items() if not arm.is_control]
    if not contenders:
        raise NotApplicable(" ".join(["No remedy could be tried.", *left_out.values()]))
    if len(contenders) == 1:
        picked, picking = contenders[0], []
    else:
        picked = _pick(Comparison.of(study, study.sample.of(picking)), remedies)

    arms[ORACLE] = Arm(ORACLE, "", comparison.without_errors())
    tried = {}
    for name, arm in arms.items():
        perplexity = perplexity_change(study.model, arm.mask) if arm.mask else None
        tried[name] = Tried(arm.cost, arm.control, arm.use, comparison.answer(arm.trials, arm.scores), perplexity)
    transfers = []
    if GAINS in arms and study.settings.side_queries != 0:
        transfers = _collect_transfers(study, arms[GAINS], arms[arms[GAINS].control])
    noise = noise_share(study.settings) if study.task.retrieval else None
    return Data(tried, picked, len(picking), left_out, transfers, noise)


def _require_competence(study: Study, samples: list[list[int]]) -> None:
    """Before any remedy is paid for. A later sample is asked only if the one before doesn't beat chance."""
    for queries in samples:
        episodes = study.sample.of(queries)
        comparison = Comparison.of(study, episodes)
        guessing = chance(episodes, among_candidates=not study.task.open_answers or study.mode == "choice")
        reason = incompetence(comparison.answer(comparison.trials).trials, guessing)
        if not reason or study.dry_run:
            return
    raise NotApplicable(reason)


def _pick(comparison: Comparison, remedies: list[Remedy]) -> str:
    """Clean and corrupted accuracy count alike. The earlier remedy wins a tie."""
    merits = {}
    for remedy in remedies:
        for arm in remedy.arms(comparison.study, comparison.trials):
            if not arm.is_control:
                answered = comparison.answer(arm.trials, arm.scores)
                merits[arm.name] = answered.clean.correct.mean() + answered.corrupted.correct.mean()
    return max(merits, key=lambda name: merits[name])


def _collect_transfers(study: Study, gains: Arm, control: Arm) -> list[Transfer]:
    """No claim rests on these, so they stay at the first look's size."""
    settings = study.settings
    count = min(settings.side_queries or settings.repair_queries, settings.repair_queries)
    if "repair_queries" in settings.caps:
        count = study.at_first_look().look.size(count)
    cases = [(study.on(task), study.on(task).sample.shots[0]) for task in study.tasks if task is not study.task]
    if not study.task.fixed_shots:
        main_shots, *more_shots = study.sample.shots
        cases += [(study, shots) for shots in more_shots or [2 * main_shots]]
    transfers = []
    for other, shots in cases:
        comparison = Comparison.of(other, other.sample.of(held_out(other)[:count], shots))
        answered = []
        for mask in (None, gains.mask, control.mask):
            answered.append(comparison.answer([trial.masked(mask) for trial in comparison.trials]))
        transfers.append(Transfer(other.task.name, shots, *answered))
    return transfers


def estimate(data: Data) -> Finding:
    finding, untreated = Finding(), data.tried[NOTHING].answered
    for name, tried in {PICKED: data.tried[data.picked], **data.tried}.items():
        treated, control = tried.answered, data.tried[tried.control].answered
        if tried.control != name:
            finding.add("gap_closed", gap_closed(treated, untreated), remedy=name)
            finding.add("robustness_gain", treated.relative_gain(control.hits), remedy=name)
            finding.add("clean_change", clean_change(treated, untreated), remedy=name)
        if tried.control not in (name, NOTHING):
            finding.add("task_learning", control.relative_gain(untreated.hits), remedy=name)
        if tried.perplexity_change:
            finding.add("perplexity_change", tried.perplexity_change, remedy=name)
    for transfer in data.transfers:
        gain = transfer.gains.relative_gain(transfer.control.hits)
        finding.add("transfer_gain", gain, to=transfer.task, shots=transfer.shots)

    if finding.estimate("gap_closed", remedy=PICKED).value is None:
        finding.cannot_measure("gap_closed", because="Wrong examples cost no accuracy here.", yet=True)
    for metric in MEASURES:
        finding.remarks[f"{metric}[remedy={PICKED}]"] = f"The pick is {data.picked}."
    for name, remedy in REMEDY_OF_ARM.items():
        labels = [f"robustness_gain[remedy={name}]", f"perplexity_change[remedy={name}]"]
        if remedy in data.left_out:
            finding.cannot_measure(*labels, because=data.left_out[remedy])
        elif name not in data.tried:
            finding.not_run(*labels, because=f"--icl-set=remedies={remedy} would try it.")
    return finding


def show(data: Data, finding: Finding) -> None:
    finding.answer = _answer(data, finding)
    finding.summary.append(finding.answer)
    if data.noise:
        finding.notes.append(f"Corrupted prompts are retrieved from one pool with {data.noise:.0%} of wrong labels.")
    finding.notes += data.left_out.values()

    rows, bars = [], []
    for name, tried in data.tried.items():
        accuracies = {condition: tried.answered.accuracy(condition) for condition in ("clean", "corrupted")}
        row: dict[str, object] = {"remedy": name, **accuracies}
        for metric in (*MEASURES, "task_learning", "perplexity_change"):
            if finding.find(metric):
                row[metric.replace("_", " ")] = finding.estimate(metric, remedy=name)
        rows.append({**row, "cost": tried.cost})
        for condition, accuracy in accuracies.items():
            bars.append({"remedy": name, "prompt": condition, **plotted(accuracy, "accuracy")})
    finding.table("remedies", pd.DataFrame(rows), "Each remedy, on the same held-out trials")
    title = "Accuracy under each remedy"
    finding.figure("bars", "accuracy", pd.DataFrame(bars), title, x="remedy", y="accuracy", hue="prompt")
    if data.transfers:
        rows = [_transfer_row(transfer, finding) for transfer in data.transfers]
        finding.table("transfer", pd.DataFrame(rows), "Transfer: accuracy with wrong examples")


def _answer(data: Data, finding: Finding) -> str:
    picked, untreated = data.tried[data.picked], data.tried[NOTHING].answered
    treated = picked.answered
    sentences = [f"The only remedy tried is {data.picked}."]
    if data.picking_queries:
        sentences = [f"The best remedy on {data.picking_queries} other queries is {data.picked}."]
    sentences.append(
        f"With wrong examples it scores {treated.hits.mean():.0%}, against {untreated.hits.mean():.0%} without it; "
        f"with none, {treated.clean.correct.mean():.0%} against {untreated.clean.correct.mean():.0%}."
    )
    if picked.control != NOTHING:
        control = data.tried[picked.control].answered
        sentences.append(f"Its control, which trusts every example, scores {control.hits.mean():.0%} with wrong ones.")
    if not positive("gain", 0).is_met(treated.gain(untreated.hits)):
        sentences.append("That is not a clear gain.")
    elif not_ruled_out("clean_change", -CLEAN_LOSS).is_refuted(finding.estimate("clean_change", remedy=PICKED)):
        sentences.append("It clearly costs accuracy when no example is wrong.")
    else:
        sentences += [f"Its cost is {picked.cost}.", picked.use]
    return " ".join(sentences).strip()


def _transfer_row(transfer: Transfer, finding: Finding) -> dict[str, object]:
    return {
        "tested on": transfer.task,
        "shots": transfer.shots,
        "no remedy": transfer.untreated.accuracy("corrupted"),
        "control": transfer.control.accuracy("corrupted"),
        "learned gains": transfer.gains.accuracy("corrupted"),
        "robustness gain": finding.estimate("transfer_gain", to=transfer.task, shots=transfer.shots),
    }


BENCHMARK = Benchmark(
    "repair",
    EXPLANATION,
    collect,
    estimate,
    show,
    CLAIMS,
    "mechanism",
    title="Remedies",
    paper="Beyond paper A's table 1",
    cap=cap,
    order=110,
    presets=(),
    needs_competence=False,  # `collect` checks it on trials that it needs anyway
)
