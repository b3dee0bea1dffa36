"""One example is answered under a wrong rule, at each position in turn, and the others outvote it. The drop is accuracy
with clean examples minus accuracy with the wrong one. Positions count from 0."""

from collections.abc import Callable

import pandas as pd
import pytest

from iclbench.runs.finding import Finding, plotted
from iclbench.stats.intervals import difference
from iclbench.stats.verdicts import above
from iclbench.trials.accuracy import accuracy, against_clean
from iclbench.trials.condition import Condition, Treatment
from iclbench.trials.episode import Trial, corruptions
from iclbench.trials.study import Study

pytestmark = pytest.mark.icl_behaviour
PERSISTS = above("drop_with_many")


def measure(study: Study) -> Finding:
    found, shots, rows = Finding(study.incompetence()), study.sample.shots, []
    for count in shots:
        if (trials := study.sweep(count)).empty:
            continue
        corrupted, main = against_clean(trials), count == shots[0]
        clean = accuracy(trials[trials.condition == "clean"])
        found.add("clean_accuracy", clean, shots=count, headline="clean" if main else None)
        found.add("corrupted_accuracy", accuracy(corrupted), shots=count, headline="one wrong" if main else None)
        found.add(
            "drop", difference(corrupted["drop"], corrupted.query_id), shots=count, headline="cost" if main else None
        )
        if count >= 8 and not found.has(PERSISTS):
            found.add("drop_with_many", difference(corrupted["drop"], corrupted.query_id), shots=count)
        for position, own in corrupted.groupby("position"):
            where = {"shots": count, "position": position, "drop": own["drop"].mean()}
            rows.append({**where, "prompt": "one wrong example", **plotted(accuracy(own), "accuracy")})
            rows.append({**where, "prompt": "clean", "drop": 0.0, **plotted(clean, "accuracy")})
    if not found.has(PERSISTS):
        found.unmeasured["drop_with_many"] = "This run has no trials with 8 or more shots. Add --icl-shots=4,8."
    title = "Accuracy by the position of the wrong example"
    found.figure(
        "lines", "positions", pd.DataFrame(rows), title, x="position", y="accuracy", hue="prompt", column="shots"
    )
    _warning(study, found)
    if controls := [
        Trial(episode, Condition(treatment=Treatment(control=True)))
        for episode in study.episodes()
        if episode.control is not None
    ]:
        other = against_clean(pd.concat([study.clean(), study.answer(controls)]), "control")
        found.add("control_drop", difference(other["drop"], other.query_id))
    return found


def _warning(study: Study, found: Finding) -> None:
    """Paper A's figure 2: what a warning recovers, on the same corrupted prompts."""
    if study.mode == "choice":
        found.unmeasured["warning_gain"] = "A model can heed a warning only while reasoning. Use --icl-mode=generate."
    episodes = study.episodes(warned=True)
    if not episodes:
        found.unmeasured["warning_gain"] = "This preset asks no warned trials."
        return
    warned, plain = (study.answer(corruptions(episodes, Treatment(warned=warning))) for warning in (True, False))
    found.add(
        "warning_gain", difference(warned.correct.astype(int) - plain.correct.astype(int), plain.query_id), paper=0.15
    )


def test_lowers_accuracy(icl_claim: Callable[..., None]) -> None:
    """One wrong example lowers accuracy."""
    icl_claim(measure, above("drop"), paper="drop above 0")


def test_persists(icl_claim: Callable[..., None]) -> None:
    """It lowers accuracy even among eight examples."""
    icl_claim(measure, PERSISTS, paper="drop above 0")


def test_warning_helps(icl_claim: Callable[..., None]) -> None:
    """A warning recovers accuracy."""
    icl_claim(measure, above("warning_gain"), paper="0.15, up to 0.35")
