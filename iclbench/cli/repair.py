"""`iclbench repair`."""

import shlex
from argparse import Namespace
from pathlib import Path

from ..data.columns import Wanted
from ..data.loading import load_tasks
from ..data.table import listed
from ..errors import IclError, printable
from ..mech.cleaned_file import write_cleaned_pool
from ..mech.export import check_destination, export_checkpoint
from ..mech.repair import as_mask, learn_gains, perplexity_change
from ..runs.folder import writing
from ..trials.settings import Settings, preset
from ..trials.study import Study
from .models import working_with

SHARED_WITH_RUN = ("input", "output", "prompt", "examples", "pool", "retriever", "shots", "seed")


def main(arguments: Namespace) -> None:
    shared = {name: value for name, value in vars(arguments).items() if name in SHARED_WITH_RUN and value is not None}
    options = {"tasks": arguments.task, "repair_steps": arguments.repair_steps}
    settings = preset().updated(**shared, **{name: value for name, value in options.items() if value is not None})
    if arguments.clean is None:
        _learn_gains(arguments, settings, shared)
    else:
        _clean(arguments, settings)


def _clean(arguments: Namespace, settings: Settings) -> None:
    if not settings.pool:
        raise IclError("--clean needs the pool to clean. Give it with --pool.")
    if arguments.export:
        raise IclError("--clean learns no gains, so there is nothing to --export. Give one or the other.")
    wanted = Wanted(list(settings.input), [settings.output] if settings.output else [])
    target = Path(arguments.clean).expanduser()
    cleaned = write_cleaned_pool(Path(settings.pool).expanduser(), target, wanted, settings.retriever)
    counts = f"Rows kept: {cleaned.kept:,}. Corrected: {len(cleaned.corrected):,}. Removed: {len(cleaned.removed):,}."
    lines = [*cleaned.notes, f"Saved {target}. {counts}"]
    if cleaned.corrected:
        lines.append(f"Corrected rows: {listed(cleaned.corrected, 20)}.")
    if cleaned.removed:
        lines.append(f"Removed rows: {listed(cleaned.removed, 20)}.")
    lines.append("Errors may remain. iclbench audit shows which rows could be judged.")
    print(printable("\n".join(lines)))


def _learn_gains(arguments: Namespace, settings: Settings, shared: dict[str, str]) -> None:
    tasks, out = load_tasks(settings), Path(arguments.out).expanduser()
    if out.exists():
        raise IclError(f"{out} exists already. Choose another file with --out.")
    with working_with(arguments.model, "learning gains") as model:
        if "gains" in model.backend.spec.options:
            raise IclError("This model has gains already. Repair the original, on all the tasks together.")
        check_destination(model, out)
        if arguments.export:
            check_destination(model, Path(arguments.export).expanduser())
        gains = learn_gains([Study(model, task, settings) for task in tasks])
        with writing(out):
            out.parent.mkdir(parents=True, exist_ok=True)
            out.write_text(gains.model_dump_json(), encoding="utf-8")
        change = perplexity_change(model, as_mask(model, gains))
        if arguments.export:
            export_checkpoint(model, gains, arguments.export)
    interval = f"[{change.low:+.1%}, {change.high:+.1%}]"
    print(f"Saved {out}. Perplexity on other text changes by {change.value:+.1%} {interval}.")
    if arguments.export:
        print(f"Saved the repaired checkpoint in {arguments.export}.")
    words = ["iclbench", "run", "-k", "degradation"]
    words += [f"--icl-model={model.name}", f"--icl-model={model.name},gains={out}"]
    words += [f"--icl-task={task}" for task in settings.tasks]
    words += [f"--icl-{name}={value}" for name, value in shared.items()]
    print("To see before and after, on held-out queries:\n ", shlex.join(words))
