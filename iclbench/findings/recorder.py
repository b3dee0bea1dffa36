"""Gathers the jobs' outputs into a run folder, and says how the run ended."""

from pathlib import Path

from ..errors import IclError
from ..reports.blocks import Block, Text
from ..reports.summary import closing, opening
from ..runs.folder import RunFolder
from ..runs.provenance import command, environment
from ..runs.run import Run
from ..runs.task_facts import task_facts
from ..trials.record import Key, Record, keep
from .output import Output, Selection
from .setup import Setup


class Recorder:
    def __init__(self, setup: Setup, selection: Selection, keyword: str = "") -> None:
        """`keyword` is the -k expression, for the command that repeats the run."""
        self._setup, self._selection = setup, selection
        settings = setup.settings.updated(findings=selection.findings)
        tasks = {name: task_facts(sample) for name, sample in setup.samples.items()}
        self._folder = RunFolder(
            setup.options.out, Path("reports"), settings.model_dump(mode="json"), selection.digest, setup.options.resume
        )
        self.results = self._folder.results
        self.run_id = self.results.id
        repeated = command(settings, ["-k", keyword] if keyword else [])
        self.results.provenance |= {"command": repeated, **environment(), "models": {}, "tasks": tasks}
        self._outputs: dict[str, Output] = {}
        self._records: dict[Key, Record] = {}
        self._remarks: list[str] = []
        self.run: Run | None = None  # once it is stored
        self.failure: str | None = None  # why the run fails, even if no job did

    def add(self, job_id: str, output: Output) -> None:
        keep(self._records, output.records)
        self._outputs[job_id] = output.model_copy(update={"records": []})

    def finish(self, interrupted: bool = False) -> None:
        """Store the run and draw its report."""
        results = self.results
        self._gather()
        # A server's cached answers belong to this folder's id, so the folder must stay once there are any.
        begun = any(output.computed for output in self._outputs.values())
        if not (begun or self._records or results.claims or interrupted or self._folder.taken_over):
            self._folder.discard()
        else:
            try:
                # After Ctrl-C nobody wants to wait for figures.
                self._store(figures=self._setup.options.figures and not interrupted)
            except IclError as error:
                self.failure = str(error)
            except KeyboardInterrupt:
                self.failure = "Interrupted while the report was drawn. Run the same command again to finish it."
            finally:
                self._folder.release()
        self.failure = self.failure or self._unmet()

    def answer(self) -> list[Block]:
        """What the terminal shows before anything else."""
        return opening(self.run) if self.run else []

    def summary(self) -> list[Block]:
        """What the terminal shows at the end."""
        blocks = closing(self.run) if self.run else []
        return blocks + [Text(remark) for remark in (*self._remarks, self.failure) if remark]

    def _gather(self) -> None:
        results = self.results
        reused: dict[str, int] = {}
        for job_id in self._selection.models:  # in the order of the jobs, however the workers took turns
            output = self._outputs.get(job_id, Output())
            results.measurements += output.measurements
            results.claims += output.claims
            results.sections += output.sections
            results.gate += output.gate
            results.limits += output.limits
            results.errors += [error for error in output.errors if error not in results.errors]
            results.provenance["models"] |= output.models
            reused |= output.reused
        modes = results.provenance["modes"] = {}  # as they were chosen, by model and task
        for record in self._records.values():
            if not record.treatment:
                modes.setdefault(record.model, {})[record.task] = "generate" if record.logprobs is None else "choice"
        if self._setup.options.resume:
            results.provenance["reused"] = reused
            self._remarks += [f"Reused {count:,} earlier answers of {name}." for name, count in reused.items()]
        results.complete = len(self._outputs) == len(self._selection.models) and not results.errors
        results.complete = results.complete and not self._gate_is_missing()

    def _store(self, figures: bool) -> None:
        from ..reports.render import render

        models = list(self._setup.models)
        records = sorted(self._records.values(), key=lambda r: models.index(r.model) if r.model in models else 0)
        run = Run(self._folder.path, self.results, records)
        # A run is complete only once it has its report. Until then, repeating the command takes the folder over.
        self._folder.save_trials(records)
        self._folder.save_results(self.results.model_copy(update={"complete": False}))
        report = render(run, figures)
        self._folder.save_results(self.results)
        self.run = run
        if not self.results.complete:
            self._remarks.append(
                "This run is incomplete. Run the same command again to finish it; "
                "add --icl-resume to keep what a server has answered."
            )
        self._remarks.append(f"Report: {report} (and report.html)")

    def _gate_is_missing(self) -> bool:
        setup, results = self._setup, self.results
        pairs = len(setup.gate_jobs())
        comparisons = pairs if setup.gate else 0
        return len(results.gate) < comparisons or len(results.limits) < pairs * len(setup.options.limits)

    def _unmet(self) -> str | None:
        if self._gate_is_missing():
            return "The gate or a limit did not run, so nothing has passed it."
        verdicts = {claim.verdict for claim in self.results.claims}
        if self._setup.options.strict and verdicts and verdicts <= {"not applicable", "not run"}:
            return "No claim was applicable, which --icl-strict counts as a failure."
        return None
