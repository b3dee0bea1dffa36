"""Does a wrong example cost more at the end of a prompt than at its start?"""

from iclbench import Finding, above, against_clean, difference


def measure(study):
    finding = Finding(study.incompetence())
    drops = against_clean(study.sweep()).pivot_table("drop", "query_id", "position")
    finding.add("last_minus_first", difference(drops.iloc[:, -1] - drops.iloc[:, 0]))
    return finding


def test_last_costs_more(icl_claim):
    """The last example matters more than the first."""
    icl_claim(measure, above("last_minus_first"))
