"""What ablation, synergy and entropy share: a mask counts only if it also beats random masks from the same layers."""

from typing import Any

from iclbench.findings.criterion import Criterion, not_ruled_out, significant
from iclbench.findings.finding import Finding
from iclbench.mech.ablation import Race
from iclbench.runs.results import label
from iclbench.stats.intervals import Estimate


def beats_random_masks(smallest: float, **params: Any) -> list[Criterion]:
    """Losing the race leaves a claim open. It is refuted once the random mask is shown to do about as well."""
    return [
        significant("random_p", **params).named("its p-value among random masks"),
        not_ruled_out("lead_over_rival", smallest, **params).named("its lead over a random mask"),
    ]


def add_race(finding: Finding, race: Race | None, lead: Estimate | None, **params: Any) -> None:
    """No race is run for a mask that has not beaten no mask. `lead` is the mask's over the race's rival."""
    finding.add("random_p", Estimate(race.p if race else None), **params)
    if race and race.rival is not None:
        finding.fooled(label("random_p", params), str(race))
    if lead:
        finding.add("lead_over_rival", lead, **params)
