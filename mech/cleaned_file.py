"""Writes a pool's file again, as the `pool` remedy cleans it."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from iclbench.data.columns import Wanted
from iclbench.data.examples import examples_from
from iclbench.data.tables import read_table
from iclbench.errors import IclError
from iclbench.retrieval.pool import Pool
from iclbench.runs.folder import writing

from .remedies.pool import clean_pool


@dataclass(frozen=True)
class Cleaned:
    kept: int
    corrected: list[int]  # the rows' numbers in the original file
    removed: list[int]
    notes: list[str]  # how that was read


def write_cleaned_pool(source: Path, target: Path, wanted: Wanted, retriever: str) -> Cleaned:
    """Every column is kept, as text."""
    _check_target(source, target)
    table = read_table(source, wanted.names)
    as_read = table.rows.copy()
    examples = examples_from(table, wanted)
    if examples.kind != "labels" or examples.are_questions or examples.outputs[0] in table.lists:
        raise IclError(f"Cleaning needs one label for each row, and {source} has other answers. Use iclbench audit.")
    examples.unify_labels()

    pool = Pool.of(examples.inputs.tolist(), examples.answers.tolist(), retriever)
    cleaned = clean_pool(pool)
    labels = pd.Series(cleaned.labels, index=examples.answers.index)
    corrected = labels.index[labels != examples.answers].tolist()
    as_read.loc[corrected, examples.outputs[0]] = labels[corrected]
    removed = examples.answers.index[sorted(cleaned.removed)].tolist()
    kept = as_read.drop(index=removed)
    with writing(target), target.open("x", encoding="utf-8", newline="") as file:
        file.write(_as_text(kept, target, table.has_header))
    return Cleaned(len(kept), corrected, removed, table.notes)


def _check_target(source: Path, target: Path) -> None:
    if target.exists():
        raise IclError(f"{target} exists already, and is never written over. Choose a new name.")
    # Text from another format could become a formula in a spreadsheet that opens it as CSV.
    suffixes = [".csv", ".jsonl"] if source.suffix.lower() == ".csv" else [".jsonl"]
    if target.suffix.lower() not in suffixes:
        raise IclError(f"The cleaned copy of {source.name} needs a name that ends in {' or '.join(suffixes)}.")


def _as_text(rows: pd.DataFrame, target: Path, has_header: bool) -> str:
    if target.suffix.lower() == ".csv":
        return rows.to_csv(index=False, header=has_header)
    return rows.to_json(orient="records", lines=True, force_ascii=False)
