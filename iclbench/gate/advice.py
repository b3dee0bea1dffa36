"""A baseline that is likely to decide an inconclusive comparison."""

from math import ceil

from ..runs.gate_results import Advice, Comparison
from ..runs.provenance import command
from ..runs.run import Run
from ..trials.settings import preset
from .inheriting import SUBJECT

MOST_QUERIES = 100_000  # beyond this, a larger margin is the only practical advice
# What is asked and how it is answered. The sizes and findings are the `gate` preset's.
_KEPT = SUBJECT | {"seed", "mode", "layout", "max_tokens", "reasoning", "thinking", "judge"}


def advise(
    comparison: Comparison, baseline: Run, share_used: float, asked: int, available: int | None
) -> Advice | None:
    """The baseline asked `asked` of the `available` rows, and the candidate could be asked `share_used` of those."""
    if comparison.outcome != "inconclusive" or comparison.stopped_early:
        return None
    sizes = [check.needed or 0 for check in comparison.checks]
    sizes += [collapse.needed or 0 for collapse in comparison.collapses]
    queries = 100 * ceil(max(sizes) / share_used / 100)
    if queries > MOST_QUERIES:
        return Advice(queries=queries, available=available, command="")
    before = baseline.settings
    settings = preset("gate").updated(**before.model_dump(include=_KEPT), queries=queries)
    if before.shots[:1] != settings.shots:
        settings = settings.updated(shots=before.shots[:1])
    folder = baseline.folder.resolve().name
    return Advice(
        queries=queries,
        available=available,
        command=command(settings, [f"--icl-out={folder}-{queries}"]),
        has_unasked_rows=available is not None and asked < available,
    )
