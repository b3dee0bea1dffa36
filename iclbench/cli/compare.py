"""`iclbench compare`. Exits 0 only if the gate passes and the candidate met its limits."""

from argparse import Namespace

from ..gate.stored import compare_runs
from ..reports.blocks import plain
from ..reports.comment import comment
from ..reports.gate import gate_blocks, limit_blocks, verdict
from ..runs.run import load_run


def main(arguments: Namespace) -> int:
    baseline, candidate = load_run(arguments.baseline), load_run(arguments.candidate)
    comparisons, limits = compare_runs(baseline, candidate, arguments.margin), candidate.results.limits
    if arguments.markdown:
        print(comment(comparisons, limits))
    else:
        blocks = gate_blocks(comparisons, flips=3, limits=limits)
        print(plain(blocks + limit_blocks(limits) if limits else blocks))
    return 0 if verdict(comparisons, limits) == "pass" else 1
