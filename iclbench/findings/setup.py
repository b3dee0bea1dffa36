"""A run's settings, tasks, models and gate. Everything that can be checked without a model is checked here."""

from dataclasses import dataclass
from typing import Any

from ..data.loading import load_tasks
from ..errors import IclError
from ..gate.inheriting import inherited_settings
from ..gate.matching import Gate
from ..mech.remedies import chosen_remedies
from ..models.backend import open_backend
from ..models.cache import Cache
from ..models.cluster import OnRay
from ..models.model import Model
from ..models.spec import Spec
from ..runs.run import load_run
from ..trials.answers.scorers import generates, scorer_for
from ..trials.sample import Sample
from ..trials.settings import Settings, preset
from .benchmark import Benchmark, Claim, installed_benchmarks
from .options import Options

MOST_TRIALS = 2_000_000  # in one task's sweep. Each takes a few kilobytes until the run is saved.


@dataclass(frozen=True)
class Job:
    """One step of a run: a claim to judge, a benchmark that has no claims, a gate, or a user's own test."""

    model: str | None
    task: str | None
    benchmark: Benchmark[Any] | None = None
    claim: Claim | None = None
    is_gate: bool = False

    @property
    def name(self) -> str:
        if not self.benchmark:
            return f"gate[{self.model}-{self.task}]"
        tested = self.claim.name if self.claim else self.benchmark.name
        return f"test_{tested}[{self.model}-{self.benchmark.material or self.task}]"


class Setup:
    def __init__(self, options: Options) -> None:
        self.options = options
        if options.resume and not options.cache:
            raise IclError("A run resumes from the cache. Drop --icl-no-cache, or --icl-resume.")
        baseline = load_run(options.baseline) if options.baseline else None
        if baseline:
            asked = inherited_settings(baseline, options.preset, options.settings)
        else:
            asked = preset(options.preset or "quick").updated(**options.settings)
        if "findings" in options.settings:
            _check_findings(asked)
        if "remedies" in options.settings:
            chosen_remedies(asked)
        self.tasks = {task.name: task for task in load_tasks(asked)}
        self._scorers = {name: scorer_for(task, asked) for name, task in self.tasks.items() if generates(task, asked)}
        self.models = {model.name: model for model in map(self._open, asked.models)}
        if len(self.models) < len(asked.models):
            raise IclError("Two models differ only in their credentials. Give one of them.")
        self.judge = self._open(asked.judge) if asked.judge else None
        # From here on the settings hold no credentials, and can be stored.
        self.settings = asked.updated(models=tuple(self.models), judge=self.judge and self.judge.name)
        self.samples = {name: Sample(task, self.settings) for name, task in self.tasks.items()}
        for sample in self.samples.values():
            _check_size(sample)
        self.gate = Gate(baseline, self.settings, self.samples) if baseline else None
        if self.gate:
            self.samples = self.gate.samples

    @property
    def handles(self) -> list[Model]:
        """The models and the judge."""
        return [*self.models.values(), *([self.judge] if self.judge else [])]

    def how_files_were_read(self) -> list[str]:
        notes: list[str] = []
        for name, task in self.tasks.items():
            if task.is_sample or task.base_name:
                notes += task.notes
            if task.is_sample and name in self._scorers:
                notes.append(f"{name}: answers are generated, and read by the {self._scorers[name].name} scorer.")
        return notes

    def task_names(self, mechanism: bool = False, once: bool = False) -> list[str]:
        names = list(self.tasks)
        if once:
            return names[:1]
        return names[: self.settings.mechanism_tasks] if mechanism else names

    def jobs_of(self, benchmark: Benchmark[Any]) -> list[Job]:
        tasks = self.task_names(benchmark.kind == "mechanism", once=bool(benchmark.material))
        if benchmark.applies_to:
            tasks = [name for name in tasks if benchmark.applies_to(self.tasks[name])]
        claims: list[Claim | None] = list(benchmark.claims) or [None]
        return [Job(model, task, benchmark, claim) for claim in claims for model in self.models for task in tasks]

    def gate_jobs(self) -> list[Job]:
        if not self.gate and not self.options.limits:
            return []
        return [Job(model, task, is_gate=True) for model in self.models for task in self.tasks]

    def place(self, job: Job) -> tuple[int, bool, float]:
        """A sort key that keeps each model's jobs together, so that it loads once, and puts its gates first.

        A model that fails its gate early is then asked nothing more.
        """
        order = job.benchmark.order if job.benchmark else float("inf")
        return [None, *self.models].index(job.model), not job.is_gate, order

    def _open(self, spec: str) -> Model:
        options = self.options
        backend: Any = open_backend(Spec.parse(spec))
        if options.plan or options.show:
            return Model(backend)
        if options.ray and backend.spec.backend != "openai":
            backend = OnRay(backend, options.ray, options.replicas)
        return Model(backend, Cache(options.cache) if options.cache else None)


def _check_findings(settings: Settings) -> None:
    known = list(dict.fromkeys(benchmark.name for benchmark in installed_benchmarks()))
    for name in settings.findings or ():
        if name not in known:
            raise IclError(f"Unknown finding {name!r}. Choose from: {', '.join(known)}.")


def _check_size(sample: Sample) -> None:
    """By arithmetic, before a single episode is drawn."""
    settings, task = sample.settings, sample.task
    episodes = sample.count() * (settings.rollouts if settings.sampling == "queries" else 1)
    trials = episodes * (max(sample.shots) + 1)
    if trials > MOST_TRIALS:
        raise IclError(
            f"These settings ask for {trials:,} trials on {task.name}, over the limit of {MOST_TRIALS:,}. "
            "Use fewer queries, rollouts or shots."
        )
