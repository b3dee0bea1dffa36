"""All examples carry equal evidence, so the wrong one should cost the same wherever it stands. The bias is the variance
of the drop over positions, less what shuffling the positions gives."""

from collections.abc import Callable

import pandas as pd
import pytest

from iclbench.runs.finding import Finding, plotted
from iclbench.stats.intervals import difference
from iclbench.stats.position import drop_matrix, excess_variance, permutation_p
from iclbench.stats.verdicts import SMALLEST_EFFECT, above, significant
from iclbench.trials.accuracy import against_clean
from iclbench.trials.study import Study

pytestmark = pytest.mark.icl_behaviour


def measure(study: Study) -> Finding:
    found = Finding(study.incompetence())
    drops, queries = drop_matrix(against_clean(study.sweep()))
    found.add("position_bias", excess_variance(drops, queries))
    found.add("permutation_p", permutation_p(drops))
    rows = [{"position": at, **plotted(difference(own, queries), "drop")} for at, own in enumerate(drops.T)]
    found.figure("bars", "drops", pd.DataFrame(rows), "The drop at each position", x="position", y="drop")
    return found


def test_position_matters(icl_claim: Callable[..., None]) -> None:
    """The cost depends on where the wrong example stands."""
    icl_claim(
        measure, above("position_bias", SMALLEST_EFFECT**2), significant("permutation_p"), paper="variance above 0"
    )
