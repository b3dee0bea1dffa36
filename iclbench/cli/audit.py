"""`iclbench audit`. Exits 1 if an example is suspect."""

import sys
from argparse import Namespace
from pathlib import Path

from ..data.examples import Examples, read_examples
from ..data.loading import LABEL_WORDING, describe
from ..errors import IclError
from ..mech.auditing import are_labels, audit
from ..reports.blocks import printable
from ..reports.export import formatted
from ..trials.wording import Wording
from .models import working_with


def main(arguments: Namespace) -> int:
    file = describe(Path(arguments.examples).expanduser())
    if not (path := file.examples or file.data):
        raise IclError(f"{arguments.examples} names no examples. Give a data file, or a task file with `examples`.")
    examples = read_examples(path, file.input, file.outputs)
    if len(examples.outputs) > 1:
        raise IclError(f"{path} has several answer columns. Name one in a task file, as `output`.")
    labelled = file.kind == "labels" if file.kind else are_labels(examples.answers.str.lower().tolist())
    trusted = read_examples(Path(arguments.calibrate), file.input, file.outputs) if arguments.calibrate else None
    for own in filter(None, [examples, trusted] if labelled else []):
        own.unify_labels(examples.answers.unique().tolist() if own is trusted else ())
    wording = Wording(**(LABEL_WORDING if labelled else Wording()).model_dump() | file.wording)
    with working_with(arguments.model, "auditing") as model:
        options = {"threshold": arguments.threshold, "trusted": trusted and _pairs(trusted)}
        table = audit(model, _pairs(examples), wording=wording, labelled=labelled, **options)
    suspects, threshold = int((table.status == "suspect").sum()), table.attrs["threshold"]
    table.insert(0, "row", examples.table.rows.index[table.index])
    print(formatted(table, arguments.format), end="")
    notes = [*examples.table.notes, f"Suspect: {suspects} of {len(table)}, at a threshold of {threshold:.1f} nats."]
    agreed = int((table.expected == table.answer).sum())
    if labelled and 2 * agreed <= len(table):
        notes.append(
            f"The model expected only {agreed} of the labels, so it is a poor judge here. Try a larger --model."
        )
    print(printable("\n".join(["", *notes])), file=sys.stderr)
    return int(suspects > 0)


def _pairs(examples: Examples) -> list[tuple[str, str]]:
    return list(zip(examples.inputs, examples.answers, strict=True))
