"""If early heads pass the conflict on to late ones, masking the vulnerability heads should calm the susceptible heads,
and more than random masks do. Heads that are masked themselves are not counted."""

from collections.abc import Callable

import pandas as pd
import pytest

from iclbench.mech.ablation import Masks, rank_p
from iclbench.mech.heads import attention_layers
from iclbench.runs.finding import Finding, plotted
from iclbench.stats.intervals import Estimate, mean, ratio
from iclbench.stats.verdicts import above, significant
from iclbench.trials.study import Study

pytestmark = pytest.mark.icl_mechanism


def measure(study: Study) -> Finding:
    attention_layers(study)
    study.require_competence()
    found, masks = Finding(), Masks(study)
    scores, masked = masks.scores, masks.top("vulnerability").heads
    ranked = scores.top("susceptibility", len(scores.heads))
    watched = [head for head in ranked if head not in masked][: study.settings.verdict_heads]
    if not watched:
        return Finding("Every head is masked, so none is left to watch. Lower verdict_heads.")
    values = masks.susceptibility()[:, :, [scores.heads.index(head) for head in watched]]
    none, chosen, *random = values.mean(2)
    before = found.add("susceptibility", mean(none))
    fall = ratio(none - chosen, none)
    found.add("relative_fall", fall if (before.low or 0) > 0 else Estimate(fall.value))  # a share of maybe nothing
    found.available = len(study.task.queries) - len(scores.queries), "held-out queries"
    found.add("fall_beyond_random", mean(values[2:].mean((0, 2)) - chosen))
    found.add("random_p", rank_p(-chosen.mean(), [-own.mean() for own in random]))
    ways = {"none": values[0], "vulnerability heads": values[1], "random heads": values[2:].mean(0)}
    rows = [
        {"head": str(head), "mask": name, **plotted(mean(own[:, at]), "susceptibility")}
        for at, head in enumerate(watched)
        for name, own in ways.items()
    ]
    title = "The top susceptible heads under each mask"
    found.figure("bars", "masked", pd.DataFrame(rows), title, x="head", y="susceptibility", hue="mask")
    return found


def test_calms_late_layers(icl_claim: Callable[..., None]) -> None:
    """Masking vulnerability heads lowers susceptibility."""
    beats_random = above("fall_beyond_random", 0), significant("random_p")
    icl_claim(measure, above("relative_fall", 0.05), *beats_random, paper="falls beyond random")
