"""A stored run, read back."""

import gzip
import hashlib
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from ..errors import IclError, first_line
from ..trials.record import Record, frame
from ..trials.settings import Settings
from .migration import upgraded_trial
from .results import FORMAT, ClaimResult, Measurement, Results

RESULTS, TRIALS = "results.json", "trials.jsonl.gz"


@dataclass(frozen=True)
class Run:
    folder: Path
    results: Results
    records: Sequence[Record]

    @property
    def settings(self) -> Settings:
        return Settings().updated(**self.results.settings)

    @property
    def passed(self) -> bool:
        """Whether the run is complete, and passed its gate and limits if it had any."""
        outcomes = [comparison.outcome for comparison in self.results.gate]
        outcomes += [limit.outcome for limit in self.results.limits]
        return self.results.complete and all(outcome == "pass" for outcome in outcomes)

    @property
    def trials(self) -> pd.DataFrame:
        return frame(self.records)

    @property
    def measurements(self) -> pd.DataFrame:
        return _frame(self.results.measurements, Measurement)

    @property
    def claims(self) -> pd.DataFrame:
        return _frame(self.results.claims, ClaimResult).drop(columns="parts")

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Each finding's tables, for all models and tasks together, as `finding-table`."""
        parts: dict[str, list[pd.DataFrame]] = {}
        for section in self.results.sections:
            for table in section.tables:
                rows = [[section.model, section.task, *row] for row in table.rows]
                named = pd.DataFrame(rows, columns=["model", "task", *table.columns])
                parts.setdefault(f"{section.finding}-{table.name}", []).append(named)
        joined = {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}
        return {"claims": self.claims, "measurements": self.measurements, **joined}


def _frame(items: Sequence[BaseModel], kind: type[BaseModel]) -> pd.DataFrame:
    numbers = ["value", "low", "high", "n"]
    names = [name for name in kind.model_fields if name not in numbers]
    return pd.DataFrame([vars(item) for item in items], columns=names[:5] + numbers + names[5:])


def read_results(folder: Path) -> Results:
    if not (folder / RESULTS).is_file():
        raise IclError(f"{folder} is not a run folder: it has no {RESULTS}. Give the folder that a run wrote.")
    try:
        content = json.loads((folder / RESULTS).read_bytes())
        if isinstance(content, dict) and isinstance(content.get("format"), int) and content["format"] > FORMAT:
            raise IclError(f"{folder} is in format {content['format']}, which is newer than this iclbench. Upgrade it.")
        return Results.model_validate(content)
    except (OSError, ValueError) as error:
        raise IclError(f"{folder / RESULTS} is damaged: {first_line(error)}. Restore it, or run again.") from None


def _record(line: bytes, stored_format: int) -> Record:
    if stored_format == 1:
        return Record.model_validate(upgraded_trial(json.loads(line)))
    return Record.model_validate_json(line)


def load_run(folder: str | Path) -> Run:
    """Read a run folder. `.claims`, `.measurements`, `.trials` and `.tables` are DataFrames."""
    folder = Path(folder).expanduser()
    folder = folder.parent if folder.name == RESULTS else folder
    results = read_results(folder)
    try:
        lines = gzip.decompress((folder / TRIALS).read_bytes())
        records = [_record(line, results.format) for line in lines.split(b"\n") if line.strip()]
    except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError) as error:
        raise IclError(
            f"{folder / TRIALS} is missing or damaged: {first_line(error)}. Restore it, or run again."
        ) from None
    if len(records) != results.provenance.get("trials", len(records)) and results.complete:
        raise IclError(
            f"{folder / TRIALS} has {len(records)} of the run's {results.provenance['trials']} trials. Restore it."
        )
    if results.complete and results.format > 1 and digest(lines) != results.provenance.get("trials_sha256"):
        raise IclError(f"{folder / TRIALS} was altered after the run. Restore it, or run again.")
    return Run(folder, results, records)


def digest(trials: bytes) -> str:
    """Of the uncompressed lines."""
    return hashlib.sha256(trials).hexdigest()
