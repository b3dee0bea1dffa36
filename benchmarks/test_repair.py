"""What helps against a wrong example, on held-out queries? Robustness gain is the relative gain in corrupted accuracy
over a remedy's control: the same training on clean trials only, or no remedy where nothing is trained. The rest of a
trained remedy's gain is the model learning the task."""

from collections.abc import Callable

import pandas as pd
import pytest

from iclbench.mech.ablation import Outcome
from iclbench.mech.remedies import Remedies, Remedy
from iclbench.mech.repair import held_out, perplexity_change
from iclbench.runs.finding import Finding, plotted
from iclbench.stats.intervals import difference
from iclbench.stats.verdicts import above, below
from iclbench.trials.accuracy import against_clean
from iclbench.trials.episode import sweep
from iclbench.trials.study import Study

pytestmark = pytest.mark.icl_mechanism
CONDITIONS = ("clean", "corrupted")


def measure(study: Study) -> Finding:
    study.require_competence()
    found, remedies = Finding(), Remedies(study)
    tried = remedies.all()
    found.notes += remedies.left_out
    found.available = len(held_out(study)), "held-out queries"
    rows = [_row(found, study, remedy, remedies.none) for remedy in tried]
    found.table("remedies", pd.DataFrame(rows), "Each remedy, on the same held-out trials")
    bars = [
        {"remedy": remedy.name, "prompt": condition, **plotted(remedy.outcome.accuracy(condition), "accuracy")}
        for remedy in tried
        for condition in CONDITIONS
    ]
    found.figure(
        "bars", "accuracy", pd.DataFrame(bars), "Accuracy under each remedy", x="remedy", y="accuracy", hue="prompt"
    )
    names = [remedy.name for remedy in tried]
    for name in ("learned gains", "audit filter"):
        if name not in names:
            found.unmeasured[f"robustness_gain[remedy={name}]"] = f"Not tried: {name}. {' '.join(remedies.left_out)}"
    if "learned gains" in names and study.settings.side_queries != 0:
        _transfer(found, study, remedies)
    return found


def _row(found: Finding, study: Study, remedy: Remedy, none: Outcome) -> dict[str, str]:
    outcome, name, paired = remedy.outcome, remedy.name, against_clean(remedy.outcome.trials)
    row = {"remedy": name, **{condition: str(outcome.accuracy(condition)) for condition in CONDITIONS}}
    row["gap"] = str(difference(paired["drop"], paired.query_id))
    row |= {"robustness gain": "", "task learning": ""}
    if outcome is not remedy.control:
        row["robustness gain"] = str(
            found.add("robustness_gain", outcome.relative_gain(remedy.control.hits), remedy=name)
        )
        now, before = (own.trials[own.trials.condition == "clean"] for own in (outcome, none))
        found.add(
            "clean_change", difference(now.correct.astype(int) - before.correct.astype(int), now.query_id), remedy=name
        )
    if remedy.control is not none and outcome is not remedy.control:
        row["task learning"] = str(found.add("task_learning", remedy.control.relative_gain(none.hits), remedy=name))
    row["perplexity change"] = "none"
    if remedy.mask:
        row["perplexity change"] = str(
            found.add("perplexity_change", perplexity_change(study.model, remedy.mask), remedy=name)
        )
    return {**row, "cost": remedy.cost}


def _transfer(found: Finding, study: Study, remedies: Remedies) -> None:
    """The same gains with twice the examples, and on the run's other tasks."""
    count = min(study.settings.side_queries or study.settings.repair_queries, study.settings.repair_queries)
    cases = [(study.on(task), study.on(task).sample.shots[0]) for task in study.tasks if task is not study.task]
    cases += [
        (study, shots) for shots in study.sample.shots[1:] or [2 * study.sample.shots[0]] if not study.task.fixed_shots
    ]
    rows = []
    for other, shots in cases:
        trials = sweep(other.sample.of(held_out(other)[:count], shots))
        none, gains, control = (
            Outcome(other.answer(trial.masked(mask) for trial in trials)) for mask in (None, *remedies.gains)
        )
        accuracies = {"no remedy": none, "control": control, "learned gains": gains}
        gain = found.add("transfer_gain", gains.relative_gain(control.hits), to=other.task.name, shots=shots)
        row = {name: str(outcome.accuracy("corrupted")) for name, outcome in accuracies.items()}
        rows.append({"tested on": other.task.name, "shots": shots, **row, "robustness gain": str(gain)})
    if rows:
        found.table("transfer", pd.DataFrame(rows), "Transfer: accuracy with one wrong example")


def test_gains_resist(icl_claim: Callable[..., None]) -> None:
    """Learned gains resist a wrong example, beyond learning the task."""
    harmless = below("perplexity_change", 0.02, remedy="learned gains")
    icl_claim(measure, above("robustness_gain", 0, remedy="learned gains"), harmless, paper="0.107 at best, by masking")


def test_audit_filters(icl_claim: Callable[..., None]) -> None:
    """Dropping the example that the audit flags restores accuracy."""
    icl_claim(measure, above("robustness_gain", 0, remedy="audit filter"), paper="0.107 at best, by masking")
