"""`iclbench audit`. Exits 1 if an example is suspect."""

import math
import sys
from argparse import Namespace
from pathlib import Path

import pandas as pd

from ..data.columns import Wanted
from ..data.examples import fold
from ..data.loading import describe
from ..data.table import listed
from ..data.taskfile import TaskFile
from ..errors import IclError, printable
from ..mech.auditing import MOST, audit, check_count, has_labels, usual_wording
from ..mech.auditing.copies import Copy, plan_copy
from ..mech.auditing.pool import audit_pool
from ..mech.auditing.sources import Source, read_source, with_one_spelling
from ..mech.auditing.verdicts import CANT_TELL, OK, SUSPECT, UNCHECKED, Pairs
from ..reports.export import formatted, looks_like_formula
from ..retrieval.features import TFIDF
from ..retrieval.pool import Pool
from ..trials.settings import preset
from ..trials.wording import Wording
from .models import working_with

MOST_SHOWN = 50  # rows of a pool, in a terminal


def main(arguments: Namespace) -> int:
    if arguments.threshold is not None and math.isnan(arguments.threshold):
        raise IclError("--threshold must be a number, such as 0.")
    file = describe(Path(arguments.examples).expanduser())
    source, trusted_source = _read(file, arguments)
    examples, trusted = source.pairs, trusted_source.pairs if trusted_source else []
    notes = [*source.notes, *(trusted_source.notes if trusted_source else ())]

    labelled = file.kind == "labels" if file.kind else has_labels(_folded(examples), _folded(trusted))
    if labelled:
        examples, trusted = with_one_spelling(examples, trusted)
        if respelled := sorted(set(source.answers) - {label for _, label in examples}):
            notes.append(f"{source.path.name}: read as other spellings of a label: {listed(respelled)}.")
    is_pool = _is_pool(source, labelled, arguments)
    copy = plan_copy(source, Path(arguments.fix).expanduser()) if arguments.fix is not None else None
    _say(notes)

    if is_pool:
        table = _audit_pool(examples, trusted, arguments)
    else:
        with working_with(arguments.model, "auditing", use_cache=not arguments.no_cache) as model:
            table = audit(
                model,
                examples,
                threshold=arguments.threshold,
                trusted=trusted,
                wording=_wording(file, source, labelled),
                labelled=labelled,
                mode=arguments.mode,
            )
    table.insert(0, "row", [source.numbers[place] for place in table.index])
    table.insert(0, "example", table.index + 1)  # as a run and the gate number them

    is_shortened = is_pool and not arguments.format and len(table) > MOST_SHOWN
    print(formatted(table.head(MOST_SHOWN) if is_shortened else table, arguments.format), end="", flush=True)
    _say(["", *_summary(table, is_pool, is_shortened)])
    if copy:
        _say(_fix(copy, table, labelled))
    return int((table.status == SUSPECT).any())


def _read(file: TaskFile, arguments: Namespace) -> tuple[Source, Source | None]:
    """The examples, and the trusted ones."""
    path = file.examples or file.prompt or file.data
    if not path:
        raise IclError(f"{arguments.examples} names no examples. Give a data file, or a task file with `examples`.")
    wanted = _wanted(file, arguments)
    trusted = read_source(Path(arguments.trusted).expanduser(), wanted) if arguments.trusted is not None else None
    sheet = file.sheet if path == file.data else None
    return read_source(path, wanted, sheet, trusted.answers if trusted else ()), trusted


def _wanted(file: TaskFile, arguments: Namespace) -> Wanted:
    """Options fill in what a task file leaves open. Columns that its templates name are inputs too."""
    inputs = file.input or preset().updated(input=arguments.input or "").input
    outputs = file.output or ([arguments.output] if arguments.output else [])
    inputs = list(dict.fromkeys([*inputs, *Wording().reworded(file.wording).columns]))
    # An audit takes an answer of any kind, as a named scorer does.
    return Wanted(inputs, outputs, scorer=file.scorer or arguments.scorer or "exact")


def _folded(pairs: Pairs) -> list[str]:
    return [fold(answer) for _, answer in pairs]


def _is_pool(source: Source, labelled: bool, arguments: Namespace) -> bool:
    if not (arguments.pool or arguments.retriever or len(source.pairs) > MOST):
        check_count(len(source.pairs))
        return False
    if not labelled:
        raise IclError(
            f"The answers in {source.path} aren't labels, so only a model can audit them. "
            f"Give at most {MOST:,} rows, without --pool or --retriever."
        )
    return True


def _audit_pool(examples: Pairs, trusted: Pairs, arguments: Namespace) -> pd.DataFrame:
    """Trusted rows are more rows to learn from."""
    texts, labels = zip(*examples, *trusted, strict=True)
    table = audit_pool(Pool.of(texts, labels, arguments.retriever or TFIDF), threshold=arguments.threshold)
    return table[table.index < len(examples)]


def _wording(file: TaskFile, source: Source, labelled: bool) -> Wording:
    """An audit has only inputs and answers, so templates that name columns give way to the usual ones."""
    usual = usual_wording(labelled)
    if source.instruction:
        usual = usual.reworded({"instruction": source.instruction})
    wording = usual.reworded(file.wording)
    return usual.reworded({"instruction": wording.instruction}) if wording.columns else wording


def _summary(table: pd.DataFrame, is_pool: bool, is_shortened: bool) -> list[str]:
    counts = table.status.value_counts()
    line = (
        f"Suspect: {counts.get(SUSPECT, 0):,} of {len(table):,}, at a threshold of {table.attrs['threshold']:.1f} nats."
    )
    for status in (CANT_TELL, UNCHECKED):
        if status in counts:
            line += f" {status.capitalize()}: {counts[status]:,}."
    lines = [line]
    if is_pool:
        lines.append("The rows were audited as a pool: by a classifier, and no language model.")
    if is_shortened:
        lines.append(f"The {MOST_SHOWN} most suspect are shown. --format=csv prints all.")
    if 2 * counts.get(OK, 0) < counts.get(CANT_TELL, 0):
        remedy = "Try an embedding model as --retriever." if is_pool else "Try a larger --model, or --trusted rows."
        lines.append(f"The {'classifier' if is_pool else 'model'} is a poor judge here, so errors may remain. {remedy}")
    return lines


def _fix(copy: Copy, table: pd.DataFrame, labelled: bool) -> list[str]:
    """Each suspect gets the expected answer. A spreadsheet would run a model's reply that looks like a formula."""
    corrections, left = {}, []
    for suspect in table[table.status == SUSPECT].itertuples():
        if suspect.expected and (labelled or not looks_like_formula(suspect.expected)):
            corrections[suspect.Index] = suspect.expected
        else:
            left.append(suspect.row)
    copy.write(corrections)
    lines = [f"Wrote {copy.target}. Answers replaced by the expected ones: {len(corrections):,}. Review them."]
    if left:
        lines.append(f"The model gave no usable answer for these rows, so they are as they were: {listed(left, 20)}.")
    return lines


def _say(lines: list[str]) -> None:
    print(printable("\n".join(lines)), file=sys.stderr)
