"""`iclbench compare`. Exits 0 only if the gate passes."""

from argparse import Namespace

from ..gate.matching import compare_runs
from ..reports.blocks import markdown, plain
from ..reports.gate import gate_blocks
from ..runs.gate_results import overall
from ..runs.run import load_run


def main(arguments: Namespace) -> int:
    comparisons = compare_runs(load_run(arguments.baseline), load_run(arguments.candidate), arguments.margin)
    print((markdown if arguments.markdown else plain)(gate_blocks(comparisons, flips=3)))
    return int(overall(check.outcome for comparison in comparisons for check in comparison.checks) != "pass")
