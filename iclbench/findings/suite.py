"""The whole suite, from Python."""

import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from ..errors import IclError, NotRun
from ..reports.blocks import Items, plain
from ..reports.progress import Progress
from ..runs.run import Run
from .benchmark import installed_benchmarks
from .options import LIMITS, Options, as_path, parse_limits
from .output import Selection
from .recorder import Recorder
from .session import Session
from .setup import Job, Setup

Names = str | Path | Sequence[str | Path]


def run(
    models: Names | None = None,
    tasks: Names | None = None,
    *,
    preset: str | None = None,
    out: str | Path | None = None,
    compare: str | Path | None = None,
    cache: str | Path | None = None,
    resume: bool = False,
    figures: bool = True,
    **settings: Any,
) -> Run:
    """What `iclbench run` does, without pytest. Returns the stored run, whose `passed` is the gate's verdict.

    `settings` are any settings and limits, such as findings=["degradation"], queries=30 or max_degradation=0.1.
    With findings=[] only the gate runs. Results are cached only if `cache` names a folder.
    If a model fails, the run is stored as far as it got, and the failure is raised.
    """
    limits = parse_limits(settings)
    changes = {name: str(v) if isinstance(v, Path) else v for name, v in settings.items() if name not in LIMITS}
    for name, given in (("models", models), ("tasks", tasks)):
        if given is not None:
            changes[name] = (str(given),) if isinstance(given, str | Path) else tuple(dict.fromkeys(map(str, given)))
    options = Options(
        preset, changes, as_path(out), as_path(compare), limits, cache=as_path(cache), resume=resume, figures=figures
    )
    setup = Setup(options)
    jobs = _jobs(setup)
    if notes := setup.how_files_were_read():
        print(plain([Items(notes)]), file=sys.stderr)
    recorder = Recorder(setup, Selection.of(jobs))
    interrupted = True
    try:
        with closing(Session(setup)) as session:
            session.start(recorder.run_id, Progress(sys.stderr, len(jobs)))
            for job_id, job in jobs.items():
                _do(session, job)
                recorder.add(job_id, session.take_output())
        interrupted = False
    finally:
        recorder.finish(interrupted)
    if recorder.results.errors or recorder.failure or not recorder.run:
        raise IclError(" ".join(recorder.results.errors) or recorder.failure)
    return recorder.run


def _jobs(setup: Setup) -> dict[str, Job]:
    jobs = setup.gate_jobs()
    for benchmark in installed_benchmarks():
        if benchmark.is_wanted(setup.settings):
            jobs += setup.jobs_of(benchmark)
    if not jobs:
        raise IclError("There is nothing to run. Name some findings, a baseline or a limit.")
    jobs.sort(key=setup.place)
    return {f"{job.benchmark.name if job.benchmark else 'iclbench'}::{job.name}": job for job in jobs}


def _do(session: Session, job: Job) -> None:
    try:
        session.begin(job)
        if job.is_gate:
            session.gate(job)
        else:
            session.judge(job)
    except NotRun:
        return  # the gate has failed, and says that the findings were left out
    except IclError as error:
        session.note_failure(job, error)
