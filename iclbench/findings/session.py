"""Does a run's jobs, one model at a time."""

from collections import Counter
from typing import Any

from ..errors import IclError, NotRun
from ..gate.limits import check_limits
from ..gate.matching import Checked
from ..models.dry_run import DryRun
from ..models.model import Model
from ..reports.blocks import Block
from ..reports.gate import gate_blocks, limit_blocks
from ..reports.progress import Progress
from ..runs.gate_results import Comparison
from ..runs.results import ClaimResult
from ..trials.episode import sweep
from ..trials.record import Key, Record
from ..trials.study import Study
from .benchmark import Benchmark
from .evaluate import Evaluation
from .output import Output
from .setup import Job, Setup


class Session:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._output = Output()
        self._records: dict[Key, Record] = {}
        self._evaluations: dict[tuple[Benchmark[Any], str | None], Evaluation] = {}  # of the present model
        self._checked: dict[str, Checked] = {}  # the present model's gate, by task
        self._failures: dict[tuple[str | None, str | None], str] = {}  # by model, and by task unless it hits all
        self._present: str | None = None  # the model that may be in memory
        self._described: set[str] = set()
        self._progress: Progress | None = None
        self._tally = Counter[str]()
        self.is_started = False

    def start(self, run_id: str, progress: Progress | None = None) -> None:
        self._progress, self.is_started = progress, True
        for model in self.setup.handles:
            model.run_id = run_id
            if progress:
                model.on_progress = progress.update
            if self.setup.options.plan:
                model.executor = DryRun(model.backend, self._tally)

    def study(self, model_name: str | None, task_name: str | None) -> Study:
        assert model_name and task_name
        setup = self.setup
        model, task, tasks = setup.models[model_name], setup.tasks[task_name], list(setup.tasks.values())
        study = Study(model, task, setup.settings, setup.judge, tasks, self._records, dry_run=setup.options.plan)
        return setup.gate.prepared(study) if setup.gate else study

    def begin(self, job: Job) -> None:
        """Free the previous model, and check the next before its weights load."""
        if failure := self._failures.get((job.model, None)) or self._failures.get((job.model, job.task)):
            raise IclError(failure)
        is_stopped = any(checked.comparison.stopped_early for checked in self._checked.values())
        if job.benchmark and job.model == self._present and is_stopped:
            raise NotRun("The gate failed early. To measure this model anyway, give --icl-compare=none.")
        if self._progress and job.is_gate and self.setup.gate:
            self._progress.begin(f"gate on {job.model}")
        elif self._progress:
            doing = job.benchmark.name if job.benchmark else "gate" if job.is_gate else "test"
            self._progress.begin(f"{doing} on {(job.benchmark and job.benchmark.material) or job.task or job.model}")
        if not job.model or job.model == self._present:
            return
        if self._present:
            self.setup.models[self._present].release()
            self._evaluations.clear()
            self._checked = {}
        self._present = job.model
        for handle in self._handles(job.model):
            self._output.models[handle.name] = handle.backend.describe()
        self._described.add(job.model)

    def is_evaluated(self, job: Job) -> bool:
        return (job.benchmark, job.task) in self._evaluations

    def evaluate(self, job: Job) -> Evaluation:
        assert job.benchmark
        if not self.is_evaluated(job):
            evaluation = Evaluation(job.benchmark, self.study(job.model, job.task))
            self._evaluations[job.benchmark, job.task] = evaluation
            self._output.measurements += evaluation.measurements
            self._output.sections.append(evaluation.section)
        return self._evaluations[job.benchmark, job.task]

    def judge(self, job: Job) -> ClaimResult | None:
        """The verdict on the job's claim, if it has one."""
        evaluation = self.evaluate(job)
        if not job.claim:
            return None
        self._output.claims.append(evaluation.judge(job.claim))
        return self._output.claims[-1]

    def gate(self, job: Job) -> tuple[Comparison | None, list[Block]]:
        """Compare with the baseline, and check the limits. The blocks are the evidence of whatever didn't pass."""
        assert job.task
        study, gate = self.study(job.model, job.task), self.setup.gate
        comparison, problems = None, []
        if study.dry_run:
            study.answer(sweep(gate.episodes(study) if gate else study.episodes()))
            return None, []
        if gate:
            if not self._checked:  # a model's first gate job asks for all its tasks
                self._checked = gate.check([self.study(job.model, task) for task in self.setup.tasks])
            comparison = self._checked[job.task].comparison
            self._output.gate.append(comparison)
            if comparison.outcome != "pass":
                problems += gate_blocks([comparison], flips=2)
        if self.setup.options.limits:
            stopped_early = comparison is not None and comparison.stopped_early
            trials = self._checked[job.task].trials if stopped_early else study.sweep()
            limits = check_limits(trials, self.setup.options.limits, stopped_early)
            self._output.limits += limits
            if missed := [limit for limit in limits if limit.outcome != "pass"]:
                problems += limit_blocks(missed)
        return comparison, problems

    def note_failure(self, job: Job, error: IclError) -> bool:
        """Leave out the later jobs that would fail in the same way. Returns whether this failure is news."""
        message = str(error)
        is_news = not any(model == job.model and said == message for (model, _), said in self._failures.items())
        self._failures[job.model, job.task if job.model in self._described else None] = message
        self.note_error(message)
        return is_news

    def note_error(self, message: str) -> None:
        """Anything that leaves the run incomplete."""
        self._output.errors.append(message)

    def take_output(self) -> Output:
        """All that was produced since the last call."""
        if self._progress:
            self._progress.end()
        output, self._output = self._output, Output()
        output.records = list(self._records.values())
        self._records.clear()
        output.tally = dict(self._tally)
        self._tally.clear()
        output.computed = self.counts()["computed"] > 0
        if self.setup.options.resume and self._present and self._present in self._described:
            for handle in self._handles(self._present):
                if not handle.backend.fingerprint():  # a server: any other model's results are always reused
                    output.reused[handle.name] = handle.reused
        return output

    def counts(self) -> Counter[str]:
        """Requests so far: computed, shared within this process, and read from the cache."""
        return sum((handle.counts for handle in self.setup.handles), Counter[str]())

    def close(self) -> None:
        if self._progress:
            self._progress.close()
        for handle in self.setup.handles:
            handle.release()

    def _handles(self, model: str) -> list[Model]:
        """A model, and its judge if there is one."""
        return [self.setup.models[model], *([self.setup.judge] if self.setup.judge else [])]
