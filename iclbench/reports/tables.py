"""A finding's tables as people read them."""

import pandas as pd

from ..runs.results import Section, Table
from ..stats.intervals import Estimate
from .blocks import Block, Grid, Text


def readable_table(table: Table) -> pd.DataFrame:
    """Each estimate and its interval share one cell."""
    cells = pd.DataFrame(table.rows, columns=table.columns, dtype=object)
    for name in table.intervals:
        triples = zip(cells[name], cells.pop(f"{name} low"), cells.pop(f"{name} high"), strict=True)
        cells[name] = [str(Estimate(*triple)) for triple in triples]
    return cells


def titled_tables(section: Section, widest_cell: int | None = None) -> list[Block]:
    blocks: list[Block] = []
    for table in section.tables:
        if table.title:
            blocks += [Text(table.title, strong=True), Grid(readable_table(table), widest_cell)]
    return blocks
