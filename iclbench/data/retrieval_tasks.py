"""From a file of test rows, and perhaps a pool, to a task that retrieves its examples."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from ..errors import IclError
from ..retrieval.pool import Pool
from ..retrieval.task import Retrieved
from ..trials.episode import Demo, Episode
from ..trials.settings import Settings
from ..trials.template import Template
from ..trials.turns import PLACEHOLDER
from .columns import Wanted
from .examples import ALTERNATIVES, Examples
from .kinds import Rows, invented_words
from .neighbours import ID, RowNames, read_neighbours
from .prompts.prompt_task import check_nothing_is_added
from .prompts.retrieval_prompt import RetrievalPrompt, read_retrieval_prompt
from .table import Table, header, listed
from .table_tasks import check_answers_differ, examples_of, for_other_file, wanted_columns, wording_of
from .tables import read_table
from .taskfile import TaskFile


class RetrievedRows(Retrieved):
    """Queries and examples carry their rows' cells, for templates that name columns."""

    def __init__(
        self, queries: Rows, pool_rows: Rows, pool: Pool, settings: Settings, prompt: RetrievalPrompt | None
    ) -> None:
        wrong_label = settings.wrong_label or "confusable"
        super().__init__(queries.inputs, queries.answers, pool, wrong_label, settings.seed, settings.candidates)
        self._query_rows, self._pool_rows, self._prompt = queries, pool_rows, prompt
        self.prompt_parts = prompt.parts if prompt else {}

    def template(self, layout: str) -> Template:
        return self._prompt.template if self._prompt else super().template(layout)

    def _retrieved(self, index: int, shots: int) -> Episode:
        return replace(super()._retrieved(index, shots), columns=self._query_rows.columns(index))

    def _demo(self, pool: Pool, row: int) -> Demo:
        return replace(super()._demo(pool, row), columns=self._pool_rows.columns(row))


def retrieval_task(path: Path, file: TaskFile, shots: int, settings: Settings) -> RetrievedRows:
    _check_keys(path, file)
    prompt, wanted = None, wanted_columns(file, settings)
    if file.prompt:
        check_nothing_is_added(file.prompt, file)
        prompt = read_retrieval_prompt(file.prompt)
        wanted = _wanted_by(prompt, wanted)

    table = read_table(path, wanted.names, file.sheet)
    query_ids = _ids(table)
    queries = _examples(table, wanted, prompt)
    if file.pool:
        table = read_table(file.pool, wanted.names)
        pool_ids = _ids(table)
        pool = _examples(table, for_other_file(table, wanted), prompt)
    else:  # a copy, since the queries lose their repeats, and a retriever sees every row
        pool, pool_ids = replace(queries, table=replace(queries.table, notes=[])), query_ids
    _check_labelled(pool, queries, file, shots)
    _unify_labels(pool, queries, file)

    neighbours = None
    if file.neighbours:
        neighbours = read_neighbours(file.neighbours, RowNames(queries, query_ids), RowNames(pool, pool_ids))
        has_none = ~queries.inputs.isin(neighbours)
        queries.table.set_aside(has_none, f"for which {file.neighbours.name} names no neighbours")
    queries.drop_repeats(are_labels=True)
    queries.require(2, "a test")

    pool_rows = Rows(pool)
    searchable = Pool.of(pool_rows.inputs, pool_rows.answers, settings.retriever, neighbours)
    task = RetrievedRows(Rows(queries), pool_rows, searchable, settings, prompt)
    _check_enough_rows(task, shots, file.neighbours or pool.table.path)
    task.wording = wording_of(queries, labelled=True)
    pool_notes = pool.table.notes if file.pool else []
    task.notes = [*queries.table.notes, *pool_notes, *(prompt.file.notes if prompt else ()), *_notes(task, file)]
    return task


def _check_keys(path: Path, file: TaskFile) -> None:
    if file.examples:
        raise IclError(
            f"Examples are either fixed or retrieved. To retrieve from {file.examples}, give it as --icl-pool, "
            "and drop --icl-examples."
        )
    if "classes" in file.model_fields_set:
        raise IclError(f"{path}: retrieved examples decide which classes a prompt shows. Remove `classes`.")


def _wanted_by(prompt: RetrievalPrompt, wanted: Wanted) -> Wanted:
    names = list(dict.fromkeys([*prompt.file.placeholders, *PLACEHOLDER.findall(prompt.template.question)]))
    if unplaced := [name for name in wanted.inputs if header(name) not in map(header, names)]:
        raise IclError(
            f"{prompt.file.path} has no placeholder for the input {listed(unplaced)}. Add one, or drop the input."
        )
    outputs = wanted.outputs
    if prompt.answer_column:
        if outputs and header(outputs[0]) != header(prompt.answer_column):
            raise IclError(
                f"{prompt.file.path} takes the examples' labels from {prompt.answer_column!r}, and the output is "
                f"{outputs[0]!r}. Make them agree."
            )
        outputs = [prompt.answer_column]
    return Wanted(outputs=outputs, query_fields=names, needs_input=False, scorer=wanted.scorer)


def _ids(table: Table) -> pd.Series | None:
    return table.rows[ID] if ID in table.rows and ID not in table.lists else None


def _examples(table: Table, wanted: Wanted, prompt: RetrievalPrompt | None) -> Examples:
    missing = [name for name in wanted.query_fields if header(name) not in table.rows]
    if prompt and missing:
        raise IclError(
            f"{prompt.file.path}: {{{{{missing[0]}}}}} names no column of {table.path}. "
            f"Use one of {listed(list(table.rows), 30)}."
        )
    return examples_of(table, wanted)


def _check_labelled(pool: Examples, queries: Examples, file: TaskFile, shots: int) -> None:
    for examples in (queries, pool):
        if examples.are_questions or ALTERNATIVES in examples.table.rows or len(examples.outputs) > 1:
            raise IclError(
                f"Retrieval needs one label for each row, and {examples.table.path} has options, lists of answers or "
                "rules. Run it without retrieval."
            )
    pool.require(shots + 1, f"retrieving {shots} examples")
    check_answers_differ(pool)
    if (file.kind or pool.kind) != "labels":
        raise IclError(
            f"Retrieval needs labels, and {pool.table.path} has {pool.answers.nunique():,} different answers in "
            f'{len(pool.answers):,} rows. If they are classes, say kind = "labels" in a task file.'
        )


def _unify_labels(pool: Examples, queries: Examples, file: TaskFile) -> None:
    """Labels take their spelling from the pool, which is what the model sees."""
    pool.unify_labels()
    classes = pool.answers.unique().tolist()
    queries.unify_labels(classes)
    unknown = sorted(set(queries.answers) - set(classes))
    if not queries.answers.isin(classes).any():
        raise queries.table.refusal(
            f"{pool.table.path} has the labels {listed(sorted(classes))}, and {queries.table.path} has "
            f"{listed(unknown) or 'none'}. Use the same labels in both, or name their column with --icl-output."
        )
    if unknown:
        queries.table.note(f"labels that the pool lacks: {listed(unknown)}. Their rows are asked all the same.")
    if file.hide_labels:
        words = invented_words(sorted([*classes, *unknown]))
        pool.replace_answers(words)
        queries.replace_answers(words)
        queries.table.note("labels are hidden behind invented words.")


def _check_enough_rows(task: Retrieved, shots: int, source: Path) -> None:
    """For every query, and without a search, so that no run fails halfway."""
    for query in task.queries:
        if (count := task.pool.available(query)) < shots:
            raise IclError(
                f"{source} has {count} rows to show for {listed([query])}, besides the query and its duplicates, "
                f"and {shots} shots need {shots}. Add rows, or use fewer shots."
            )


def _notes(task: Retrieved, file: TaskFile) -> list[str]:
    pool = task.pool
    source = f"the {len(pool):,} rows of {file.pool.name}" if file.pool else "the task's other rows"
    chooser = file.neighbours.name if file.neighbours else task.retrieval["retriever"]
    notes = [
        f"{len(task.queries):,} test rows. Their examples are retrieved by {chooser} from {source}, in "
        f"{len(pool.classes):,} classes. The nearest stands last, and is never the query or a duplicate of it."
    ]
    if task.wrong_label == "confusable":
        label = pool.classes[0]
        notes.append(
            f"A wrong example gets the most confusable other label, such as {listed([pool.confusable[label]])} "
            f"for {listed([label])}."
        )
    else:
        notes.append("A wrong example gets a random other label.")
    if len(task.labels) > task.candidates:
        notes.append(
            f"Under choice, a query's candidates are a shortlist of {task.candidates} or more of the "
            f"{len(task.labels):,} labels, with the right one among them. --icl-set=candidates=none scores all."
        )
    return notes
