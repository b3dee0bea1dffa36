"""A wrong example can only matter to a model that learns from its examples. This compares accuracy with none of them
to accuracy with several, and to the best constant guess."""

from collections.abc import Callable

import pandas as pd
import pytest

from iclbench.runs.finding import Finding, plotted
from iclbench.stats.intervals import difference
from iclbench.stats.verdicts import SMALLEST_EFFECT, above, below
from iclbench.trials.accuracy import accuracy
from iclbench.trials.study import Study

pytestmark = pytest.mark.icl_behaviour


def measure(study: Study) -> Finding:
    found, chance, main = Finding(), study.chance(), study.sample.shots[0]
    study.sweep()  # the corrupted trials share their prefixes with the clean ones, so they are cheapest together
    trials = {shots: own for shots in (0, *study.sample.shots) if len(own := study.clean(shots))}
    rows = []
    for shots, own in sorted(trials.items()):
        estimate = found.add("accuracy", accuracy(own), shots=shots, headline="no examples" if shots == 0 else None)
        rows.append({"shots": str(shots), **plotted(estimate, "accuracy")})
    found.add("chance", chance)
    gained = trials[main].correct.astype(int) - trials[0].correct.astype(int)
    gain = found.add("gain_from_examples", difference(gained, trials[0].query_id))
    if gain.low is None or gain.low <= 0 or gain.value < SMALLEST_EFFECT:  # type: ignore[operator]
        found.notes.append(
            f"On {study.task.name} the examples add nothing that these queries can show ({gain}). "
            "A model that answers from memory only looks robust."
        )
    title = "Accuracy on clean prompts"
    found.figure("bars", "shots", pd.DataFrame(rows), title, x="shots", y="accuracy", reference=("chance", chance))
    return found


def test_needs_examples(icl_claim: Callable[..., None], icl_study: Study) -> None:
    """Without examples, accuracy is at most chance."""
    icl_claim(measure, below("accuracy", icl_study.chance() + 0.1, shots=0), paper="0 to 0.35")


def test_learns_from_examples(icl_claim: Callable[..., None], icl_study: Study) -> None:
    """With examples, accuracy is above chance."""
    icl_claim(
        measure,
        above("accuracy", icl_study.chance() + SMALLEST_EFFECT, shots=icl_study.sample.shots[0]),
        paper="0.73 to 0.95 on operators",
    )
