"""What the terminal shows when a run ends."""

from ..runs.results import Results
from .blocks import Block, Grid, Items, Text
from .gate import gate_blocks, limit_blocks
from .scorecard import LEGEND, claim_list, headlines


def closing(results: Results) -> list[Block]:
    blocks: list[Block] = []
    for model in dict.fromkeys(claim.model for claim in results.claims):
        costs = headlines([found for found in results.measurements if found.model == model])
        blocks += [Text(model), Grid(claim_list([claim for claim in results.claims if claim.model == model]))]
        blocks += [Grid(costs.drop(columns="model"))] if len(costs) else []
    blocks += [Text(LEGEND)] if blocks else []
    notes = [note for task in results.provenance["tasks"].values() for note in task["notes"] if "set aside" in note]
    notes += [note for section in results.sections for note in section.notes if "add nothing" in note]
    blocks += [Items(notes)] if notes else []
    blocks += gate_blocks(results.gate, flips=0) if results.gate else []
    return blocks + (limit_blocks(results.limits) if results.limits else [])
