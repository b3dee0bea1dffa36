"""What the terminal shows when a run ends."""

from ..runs.results import Results
from ..runs.run import Run
from ..runs.tally import readable
from .blocks import Block, Grid, Items, Text
from .gate import gate_blocks, limit_blocks
from .scorecard import LEGEND, claim_list, headlines
from .tables import titled_tables

WIDEST_CELL = 48


def opening(results: Results) -> list[Block]:
    """The answer on a user's own data, which comes before everything else."""
    blocks: list[Block] = []
    for section in results.sections:
        if section.summary:
            blocks += [Text(f"{section.model} on {section.task}"), Items(section.summary)]
            blocks += titled_tables(section, WIDEST_CELL)
    return blocks


def closing(run: Run) -> list[Block]:
    results = run.results
    blocks: list[Block] = []
    for model in dict.fromkeys(claim.model for claim in results.claims):
        blocks += [Text(model), Grid(claim_list([claim for claim in results.claims if claim.model == model]))]
        costs = headlines([measured for measured in results.measurements if measured.model == model])
        if len(costs):
            blocks.append(Grid(costs.drop(columns="model")))
    if results.claims:
        blocks.append(Text(LEGEND))
    notes = [caution for section in results.sections for caution in section.cautions]
    notes += readable(run.trials)
    if notes:
        blocks.append(Items(notes))
    if results.gate:
        blocks += gate_blocks(results.gate, flips=0, limits=results.limits)
    if results.limits:
        blocks += limit_blocks(results.limits)
    return blocks
