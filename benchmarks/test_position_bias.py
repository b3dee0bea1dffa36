"""Paper A, section 5.4 and figure 2: a wrong example costs more at some positions than at others.

The paper measures that as the variance of the drop over positions, and gives no value for it.
"""

from dataclasses import replace

import pandas as pd

from iclbench.errors import NotApplicable
from iclbench.findings.benchmark import Benchmark, Claim
from iclbench.findings.criterion import SMALLEST_EFFECT, positive, significant
from iclbench.findings.finding import Finding, plotted
from iclbench.stats.intervals import difference
from iclbench.stats.position import drop_matrix, excess_variance, permutation_p
from iclbench.trials.accuracy import against_clean
from iclbench.trials.look import Cap, Look
from iclbench.trials.study import Study

EXPLANATION = """All examples carry equal evidence, so the wrong one should cost the same wherever it stands. The bias
is the variance of the drop over positions, less what shuffling the positions gives."""
CLAIMS = [
    Claim(
        "position_matters",
        "The cost depends on where the wrong example stands.",
        [
            positive("position_bias", SMALLEST_EFFECT**2).named("the position bias"),
            significant("permutation_p").named("the permutation test's p"),
        ],
        paper="variance above 0",
    )
]


def cap(study: Study) -> Cap:
    """A small bias takes far more queries than the other findings need, so it has a cap of its own."""
    whole, settings = study.sample.cap(), study.settings
    size = settings.position_queries and settings.position_queries * settings.factor("position_queries")
    return Cap(size, "position_queries", whole.first) if size and size < whole.size else whole


def collect(study: Study) -> pd.DataFrame:
    if study.task.fixed_shots:
        raise NotApplicable("Your examples never move, so their places can't be told from what they say.")
    if study.task.retrieval:
        raise NotApplicable("The nearest example always stands last, so its place can't be told from its nearness.")
    size = study.look.size(cap(study).size)
    return replace(study, look=Look(size / study.sample.cap().size)).sweep()


def estimate(sweep: pd.DataFrame) -> Finding:
    finding = Finding()
    drops, clusters = drop_matrix(against_clean(sweep))
    finding.add("position_bias", excess_variance(drops, clusters))
    finding.add("permutation_p", permutation_p(drops))
    return finding


def show(sweep: pd.DataFrame, finding: Finding) -> None:
    drops, clusters = drop_matrix(against_clean(sweep))
    bars = []
    for position in range(drops.shape[1]):
        bars.append({"position": position, **plotted(difference(drops[:, position], clusters), "drop")})
    means = drops.mean(0)
    finding.answer = (
        f"The wrong example costs from {means.min() * 100:.0f} points at position {means.argmin()} "
        f"to {means.max() * 100:.0f} at position {means.argmax()}, where the first is 0."
    )
    finding.figure("bars", "drops", pd.DataFrame(bars), "The drop at each position", x="position", y="drop")


BENCHMARK = Benchmark(
    "position_bias",
    EXPLANATION,
    collect,
    estimate,
    show,
    CLAIMS,
    title="Position bias",
    paper="Paper A, section 5.4",
    cap=cap,
    order=40,
    presets=("quick", "full", "gate", "paper"),
)
