"""A file of the pool rows that the user's own retriever chose for each query."""

from collections import Counter
from pathlib import Path

import pandas as pd

from ..errors import IclError
from .examples import Examples, spaced
from .table import Table, listed
from .tables import read_table

QUERY = "query"
NEIGHBOURS = ("neighbours", "neighbors", "neighbour", "neighbor")
ID = "id"


class RowNames:
    """What a file of neighbours may call the rows of a table: their texts, or the cells of its `id` column."""

    def __init__(self, examples: Examples, ids: pd.Series | None) -> None:
        """`ids` are by row number, and include the rows that were set aside."""
        self.path = examples.table.path
        self.texts: list[str] = examples.inputs.tolist()
        self.answers: list[str] = examples.answers.tolist()
        self._by_text: dict[str, list[int]] = {}
        for row, text in enumerate(spaced(examples.inputs).tolist()):
            self._by_text.setdefault(text, []).append(row)
        self._by_id: dict[str, list[int]] = {}
        if ids is not None:
            self._by_id = {name: [] for name in ids.tolist()}
            for row, name in enumerate(ids[examples.table.rows.index].tolist()):
                self._by_id[name].append(row)

    def rows(self, name: str) -> list[int] | None:
        """None if the table has no such row, and empty if it was set aside."""
        by_id, by_text = self._by_id.get(name), self._by_text.get(" ".join(name.split()))
        if by_id is not None and by_text is not None and by_id != by_text:
            raise IclError(f"{self.path}: {listed([name])} is one row's id and another's text. Change the ids.")
        if by_id and len({self.texts[row] for row in by_id}) > 1:
            raise IclError(f"{self.path}: several rows have the id {listed([name])}. Give each an id of its own.")
        return by_text if by_id is None else by_id


def read_neighbours(path: Path, queries: RowNames, pool: RowNames) -> dict[str, list[int]]:
    """From a query's text to rows of the pool, nearest first."""
    table = read_table(path, [QUERY, *NEIGHBOURS])
    chosen: dict[str, list[int]] = {}
    for query, mentions in _mentions(table).items():
        # The file may serve more test rows than this task has.
        if query_rows := queries.rows(query):
            chosen.setdefault(queries.texts[query_rows[0]], _pool_rows(path, mentions, pool))
    if not chosen:
        raise IclError(
            f"{path}: none of its queries, such as {listed([table.rows[QUERY].iloc[0]])}, is a row of {queries.path}. "
            f"Name each by its text, or by its cell in a column called {ID}."
        )
    return chosen


def _mentions(table: Table) -> dict[str, list[tuple[int, str]]]:
    """For each query, its neighbours' names with their row numbers. A row gives a list of them, or the next one."""
    columns = [name for name in NEIGHBOURS if name in table.rows]
    if QUERY not in table.rows or QUERY in table.lists or len(columns) != 1:
        raise IclError(
            f"{table.path} needs the columns query and neighbours, and has {listed(list(table.rows), 30)}. "
            'A line of it could be {"query": "TEXT OR ID", "neighbours": ["NEAREST", "NEXT NEAREST"]}.'
        )
    if others := [name for name in table.rows if name not in (QUERY, *columns)]:
        # A column of ranks or scores may give another order than the rows do.
        raise IclError(f"{table.path}: neighbours are read in order, nearest first. Remove {listed(others)}.")
    mentions: dict[str, list[tuple[int, str]]] = {}
    for number, query, cell in table.rows[[QUERY, columns[0]]].itertuples():
        if columns[0] in table.lists and query in mentions:
            continue  # a test row that repeats is asked once
        names = cell if columns[0] in table.lists else [cell]
        mentions.setdefault(query, []).extend((number, name) for name in names if name)
    return mentions


def _pool_rows(path: Path, mentions: list[tuple[int, str]], pool: RowNames) -> list[int]:
    chosen = []
    times = Counter[str]()
    for number, name in mentions:
        rows = pool.rows(name)
        if rows is None:
            raise IclError(
                f"{path}, row {number}: {listed([name])} is no row of {pool.path}. Name each neighbour by its text, "
                f"or by its cell in a column called {ID}. In a CSV file, give each neighbour a row of its own."
            )
        if len({pool.answers[row] for row in rows}) > 1:
            raise IclError(
                f"{path}, row {number}: {pool.path} has {listed([name])} under several labels. "
                f"Give the pool a column called {ID}, and name the neighbours by that."
            )
        if times[name] < len(rows):  # a text that the pool holds twice may be retrieved twice
            chosen.append(rows[times[name]])
        times[name] += 1
    return list(dict.fromkeys(chosen))
