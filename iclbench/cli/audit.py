"""`iclbench audit`. Exits 1 if an example is suspect."""

import re
import sys
from argparse import Namespace
from pathlib import Path

from ..data.columns import Wanted
from ..data.examples import Examples, examples_from
from ..data.loading import describe
from ..data.table_tasks import LABEL_WORDING
from ..data.tables import read_table
from ..data.taskfile import TaskFile
from ..errors import IclError, printable
from ..mech.auditing import are_labels, audit
from ..reports.export import formatted
from ..trials.settings import preset
from ..trials.wording import Wording
from .models import working_with

# Files and models are shared with `iclbench run`, and so is their advice. This is the same advice for an audit.
ADVICE = (
    (r"--icl-mode[ =]generate\b", "another --model: an audit needs one that scores answers"),
    (r"--icl-mode[ =]choice\b", "another --model: an audit of open answers needs one that generates too"),
    (r"pass --icl-no-cache", "set XDG_CACHE_HOME to another folder"),
    (r" ?To keep the answers so far, [^.]*--icl-resume[^.]*\.", ""),
    (r"Give it as --icl-prompt=.*", "Give its examples as a table of inputs and answers."),
    (r",? or add --icl-scorer=json[^.]*", ""),
    (r" ?Give them as --icl-prompt\.", ""),
)


def main(arguments: Namespace) -> int:
    try:
        return _audit(arguments)
    except IclError as error:
        raise IclError(_for_audit(str(error))) from None


def _audit(arguments: Namespace) -> int:
    file = describe(Path(arguments.examples).expanduser())
    path = file.examples or file.data
    if not path:
        raise IclError(f"{arguments.examples} names no examples. Give a data file, or a task file with `examples`.")
    wanted = _wanted(file, arguments)
    examples = _read(path, wanted, None if file.examples else file.sheet)
    trusted = _read(Path(arguments.calibrate).expanduser(), wanted) if arguments.calibrate else None

    labelled = file.kind == "labels" if file.kind else are_labels(examples.answers.str.lower().tolist())
    if labelled:
        examples.unify_labels()
        if trusted:
            trusted.unify_labels(examples.answers.unique().tolist())
    with working_with(arguments.model, "auditing") as model:
        table = audit(
            model,
            _pairs(examples),
            threshold=arguments.threshold,
            trusted=_pairs(trusted) if trusted else None,
            wording=_wording(file, labelled),
            labelled=labelled,
        )
    table.insert(0, "row", examples.table.rows.index[table.index])
    table.insert(0, "example", table.index + 1)  # as a run and the gate number them
    print(formatted(table, arguments.format), end="")

    suspects = int((table.status == "suspect").sum())
    notes = [_for_audit(note) for note in examples.table.notes]
    notes.append(f"Suspect: {suspects} of {len(table)}, at a threshold of {table.attrs['threshold']:.1f} nats.")
    agreed = int((table.expected == table.answer).sum())
    if labelled and 2 * agreed <= len(table):
        notes.append(
            f"The model expected only {agreed} of the labels, so it is a poor judge here. Try a larger --model."
        )
    print(printable("\n".join(["", *notes])), file=sys.stderr)
    return int(suspects > 0)


def _wanted(file: TaskFile, arguments: Namespace) -> Wanted:
    """Options fill in what a task file leaves open. Columns that its templates name are inputs too."""
    inputs = file.input or preset().updated(input=arguments.input or "").input
    outputs = file.output or ([arguments.output] if arguments.output else [])
    inputs = list(dict.fromkeys([*inputs, *Wording().reworded(file.wording).columns]))
    # An audit compares no replies, so it takes an answer of any kind, as a named scorer does.
    return Wanted(inputs, outputs, scorer=file.scorer or "exact")


def _read(path: Path, wanted: Wanted, sheet: str | None = None) -> Examples:
    examples = examples_from(read_table(path, wanted.names, sheet), wanted)
    if len(examples.outputs) > 1:
        raise IclError(f"{path} has several answer columns. Name just one in the task file, as `output`.")
    return examples


def _wording(file: TaskFile, labelled: bool) -> Wording:
    """An audit has only inputs and answers, so templates that name columns give way to the usual ones."""
    usual = LABEL_WORDING if labelled else Wording()
    wording = usual.reworded(file.wording)
    return usual.reworded({"instruction": wording.instruction}) if wording.columns else wording


def _pairs(examples: Examples) -> list[tuple[str, str]]:
    return list(zip(examples.inputs, examples.answers, strict=True))


def _for_audit(message: str) -> str:
    for advice, replacement in ADVICE:
        message = re.sub(advice, replacement, message)
    return message
