"""What passes from the process that holds the models to the one that writes the run folder."""

import hashlib
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from ..runs.results import Produced
from ..trials.record import Record
from .setup import Job


class Selection(BaseModel):
    """The jobs of a run, in order."""

    models: dict[str, str | None]  # each job's id → its model
    findings: list[str]
    digest: str  # tells whether an unfinished run had the same jobs

    @classmethod
    def of(cls, jobs: Mapping[str, Job]) -> Selection:
        """`jobs` are by an id that ends in the job's name, after `::`. What comes before depends on the folder."""
        findings = [job.benchmark.name for job in jobs.values() if job.benchmark and job.benchmark.presets is not None]
        names = sorted(job_id.partition("::")[2] for job_id in jobs)
        return cls(
            models={job_id: job.model for job_id, job in jobs.items()},
            findings=list(dict.fromkeys(findings)),
            digest=hashlib.sha256(repr(names).encode()).hexdigest()[:16],
        )


class Output(Produced):
    """What one job produced."""

    records: list[Record] = []
    models: dict[str, dict[str, Any]] = {}  # the provenance of those that it was the first to use
    reused: dict[str, int] = {}  # for each server, how many of its earlier answers the run has reused so far
    tally: dict[str, int] = {}  # in a dry run, the requests and tokens that it asked for
    computed: bool = False  # whether any model has answered anything so far
