"""When the wrong example flips an answer, does the model follow that example's rule, or merely err? The share of flips
that give the corrupting rule's answer is set against the share that give a decoy, an equally available wrong answer."""

from collections.abc import Callable

import pandas as pd
import pytest

from iclbench.runs.finding import Finding, plotted
from iclbench.stats.intervals import difference, proportion
from iclbench.stats.verdicts import above
from iclbench.trials.accuracy import against_clean
from iclbench.trials.study import Study

pytestmark = pytest.mark.icl_behaviour


def measure(study: Study) -> Finding:
    found, trials = Finding(study.incompetence()), against_clean(study.sweep())
    if trials.corrupt_answer.isna().all():
        return Finding("The wrong examples of this task follow no rule, so there is none to adopt.")
    flips = trials[trials["drop"] == 1]
    agree = (
        (flips.corrupt_answer == flips.answer) | (flips.decoy == flips.answer) | (flips.decoy == flips.corrupt_answer)
    )
    flips = flips[~agree]
    found.notes.append(f"{len(flips)} flips. Left out, because two rules agree on the query: {agree.sum()}.")
    adopted, decoyed = (flips.prediction == flips[name] for name in ("corrupt_answer", "decoy"))
    shares = {"corrupting rule": found.add("adoption", proportion(adopted, flips.query_id), paper=0.803)}
    if trials.decoy.isna().all():
        found.unmeasured["over_decoy"] = (
            f"This task has no decoy. The share that adopts is {shares['corrupting rule']}."
        )
    else:
        shares["decoy"] = found.add("decoy", proportion(decoyed, flips.query_id))
        found.add("over_decoy", difference(adopted.astype(int) - decoyed.astype(int), flips.query_id))
        # Only queries with a flip count, so the task has fewer to offer.
        found.available = (
            len(study.task.queries) * flips.query_id.nunique() // trials.query_id.nunique(),
            "flipped queries",
        )
    shares["other"] = proportion(~adopted & ~decoyed, flips.query_id)
    table = pd.DataFrame([{"answer": name, **plotted(share, "share")} for name, share in shares.items() if len(flips)])
    found.figure(
        "bars", "flips", table, "What flipped answers follow", x="answer", y="share", reference=("paper", 0.803)
    )
    return found


def test_follows_wrong_rule(icl_claim: Callable[..., None]) -> None:
    """Flipped answers follow the wrong example's rule."""
    icl_claim(measure, above("adoption", 0), above("over_decoy"), paper="0.803")
