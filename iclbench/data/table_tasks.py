"""From a data file, and what the user said about it, to a task in iclbench's own wording."""

from dataclasses import replace
from pathlib import Path

from ..errors import IclError
from ..trials.settings import Settings
from ..trials.task import Task
from ..trials.wording import LABEL_WORDING, Wording, field_names
from . import kinds
from .columns import Wanted
from .examples import Examples, Kind, examples_from
from .table import Table, header, listed
from .tables import read_table
from .taskfile import TaskFile

QUESTION_WORDING = Wording(
    instruction="Answer the last question in the same way as the examples.",
    demonstration="Question: {input}\nAnswer: {answer}",
    separator="\n\n",
    query="Question: {input}\nAnswer:",
    answer_format="End with one of these in the form <answer>…</answer>: {choices}.",
)


def table_task(path: Path, file: TaskFile, shots: int, settings: Settings) -> Task:
    wanted = wanted_columns(file, settings)
    data = examples_of(read_table(path, wanted.names, file.sheet), wanted)
    examples = _fixed_examples(file.examples, wanted) if file.examples else None
    kind = _kind(file, data, examples)

    if kind == "labels" and not data.are_questions:
        if examples:
            examples.unify_labels()
        data.unify_labels(examples.answers.unique().tolist() if examples else ())
        if not file.kind and not file.hide_labels:
            data.offer_listed_options(examples.answers.nunique() if examples else file.classes)
    data.drop_repeats(are_labels=kind == "labels")
    data.require(2, "a test")
    if kind != "rules":
        check_answers_differ(data)
    labelled = kind == "labels" and not data.are_questions
    if file.hide_labels and (examples or not labelled):
        raise IclError(f"{path}: hide_labels needs labelled rows, and no fixed examples. Remove it.")

    task: Task
    if examples:
        task = kinds.Fixed(data, examples, labelled, settings.seed)
    elif data.are_questions:
        task = kinds.Questions(data, shots)
    elif labelled:
        task = kinds.Labels(data, shots, file.classes, file.hide_labels)
    elif kind == "rules":
        task = kinds.Rules(data, shots)
    else:
        task = kinds.Mapping(data, shots)
    task.wording = wording_of(data, labelled)
    return task


def check_answers_differ(data: Examples) -> None:
    if data.answers.nunique() < 2:
        raise data.table.refusal(
            f"{data.table.path} has the answer {listed([data.answers.iloc[0]])} in every row. "
            "Add rows with other answers."
        )


def are_labels(data: Examples, example_answers: list[str]) -> bool:
    """A few test rows may not show that their answers are classes. The examples then do."""
    shown = {answer.casefold() for answer in example_answers}
    is_among_classes = len(shown) <= len(example_answers) / 2 and data.answers.str.casefold().isin(shown).all()
    return data.kind == "labels" or bool(is_among_classes)


def wanted_columns(file: TaskFile, settings: Settings) -> Wanted:
    wording = Wording().reworded(file.wording)
    return Wanted(
        inputs=file.input,
        outputs=file.output,
        query_fields=[name for name in field_names(wording.query) if name != "input"],
        example_fields=[name for name in field_names(wording.demonstration) if name not in ("input", "answer")],
        needs_input="input" in field_names(wording.query) + field_names(wording.demonstration),
        rules=file.kind == "rules",
        scorer=settings.scorer or file.scorer,
    )


def examples_of(table: Table, wanted: Wanted) -> Examples:
    for name in (*wanted.query_fields, *wanted.example_fields):
        if header(name) not in table.rows:
            raise IclError(
                f"The task file's templates name {{{name}}}, which is no column of {table.path}. Use {{input}}, or one "
                f"of {listed(list(table.rows), 30)}, and write a literal brace twice."
            )
    return examples_from(table, wanted)


def for_other_file(table: Table, wanted: Wanted) -> Wanted:
    """A file of examples may have the test file's columns, or plain ones of its own."""
    if any(header(name) in table.rows for name in (*wanted.inputs, *wanted.outputs)):
        return wanted
    return replace(wanted, inputs=(), outputs=())


def _fixed_examples(path: Path, wanted: Wanted) -> Examples:
    table = read_table(path, wanted.names)
    return examples_of(table, for_other_file(table, wanted))


def _kind(file: TaskFile, data: Examples, examples: Examples | None) -> Kind:
    kind = file.kind or data.kind
    if (kind == "rules") != (len(data.outputs) > 1):
        raise IclError(
            f"{file.data}: kind {kind!r} doesn't fit {len(data.outputs)} answer columns. Only rules has several."
        )
    if examples and kind == "rules":
        raise IclError(f"{file.data} has several answer columns. With fixed examples, name one.")
    if examples and not file.kind and are_labels(data, examples.answers.tolist()):
        return "labels"
    return kind


def wording_of(data: Examples, labelled: bool) -> Wording:
    wording = Wording()
    if data.are_questions:
        wording = QUESTION_WORDING
    elif labelled:
        wording = LABEL_WORDING
    if data.has_headings:  # the input's lines begin with their columns' names
        last_line = wording.demonstration.rpartition("\n")[2]
        wording = wording.reworded({"demonstration": "{input}\n" + last_line, "separator": "\n\n"})
    if data.table.system_message:
        wording = wording.reworded({"instruction": data.table.system_message})
    return wording
