"""The baseline that would decide an inconclusive comparison."""

from math import ceil

from ..runs.gate_results import Advice, Comparison
from ..runs.provenance import command
from ..runs.run import Run
from ..trials.settings import preset

MOST_QUERIES = 1_000_000
# What is asked and how it is answered. The sizes and findings are the `gate` preset's.
_KEPT = {
    *("models", "tasks", "examples", "prompt", "input", "output", "seed"),
    *("mode", "scorer", "layout", "max_tokens", "reasoning", "thinking", "judge"),
}


def advise(comparison: Comparison, baseline: Run, share_used: float, available: int | None) -> Advice | None:
    """`share_used` is how much of the baseline the candidate could be asked."""
    if comparison.outcome != "inconclusive":
        return None
    sizes = [check.needed or 0 for check in comparison.checks]
    sizes += [collapse.needed or 0 for collapse in comparison.collapses]
    queries = min(MOST_QUERIES, 100 * ceil(max(sizes) / share_used / 100))
    before = baseline.settings
    settings = preset("gate").updated(**before.model_dump(include=_KEPT), queries=queries)
    if before.shots[:1] != settings.shots:
        settings = settings.updated(shots=before.shots[:1])
    folder = baseline.folder.resolve().name
    return Advice(queries=queries, available=available, command=command(settings, [f"--icl-out={folder}-{queries}"]))
