"""A table as inputs and answers, without the rows that can't be used."""

import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from string import ascii_uppercase as LETTERS
from typing import Literal

import pandas as pd

from ..errors import IclError
from .choices import LETTER, Choices, OptionColumns, lettered, options_in_inputs
from .columns import OUTPUTS, Columns, Wanted, choose_columns
from .formats import promptfoo
from .formats.grid import HEAD, NUMBER
from .table import Table, header, listed

Kind = Literal["labels", "mapping", "rules"]
MANY_CLASSES = 20
WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")

# Columns that are added to the table. The file's own are in lower case, so none can clash.
QUERY = "Query"  # everything of the row that a query shows
INPUT = "Input"  # the part of it that a template doesn't name by column
ALTERNATIVES = "Alternatives"  # other right answers
OFFERED = "Offered"  # the possible answers to a multiple-choice question


@dataclass
class Examples:
    table: Table
    outputs: list[str]
    fields: dict[str, str] = field(default_factory=dict)  # from a template's name for a column to the table's
    has_headings: bool = False  # an input is several cells, each under its column's name

    @property
    def inputs(self) -> pd.Series:
        return self.table.rows[QUERY]

    @property
    def answers(self) -> pd.Series:
        return self.table.rows[self.outputs[0]]

    @property
    def are_questions(self) -> bool:
        """Whether each row has options of its own."""
        return OFFERED in self.table.rows

    @property
    def kind(self) -> Kind:
        if len(self.outputs) > 1:
            return "rules"
        counts = self.answers.value_counts()
        if len(counts) > len(self.answers) / 2:
            return "mapping"
        if len(counts) > MANY_CLASSES:
            # In a long file, results of sums and names to extract repeat too, without being classes.
            are_results = counts.index.str.fullmatch(r"-?[\d.,]+").all() and (counts == 1).mean() > 0.25
            pairs = list(zip(self.inputs[:1000], self.answers[:1000], strict=True))
            are_extracts = sum(answer in text for text, answer in pairs) > 0.9 * len(pairs)
            if are_results or are_extracts:
                return "mapping"
        return "labels"

    def tuples(self, column: str) -> list[tuple[str, ...]]:
        """ALTERNATIVES or OFFERED, which not every table has."""
        rows = self.table.rows
        return rows[column].tolist() if column in rows else [()] * len(rows)

    def replace_answers(self, changes: dict[str, str]) -> None:
        rows = self.table.rows
        changed = {self.outputs[0]: self.answers.map(lambda text: changes.get(text, text))}
        for column in {ALTERNATIVES, OFFERED}.intersection(rows):
            changed[column] = rows[column].map(lambda texts: tuple(changes.get(text, text) for text in texts))
        self.table.rows = rows.assign(**changed)

    def unify_labels(self, spellings: Sequence[str] = ()) -> None:
        """`Spam` and `spam.` are one class. It takes its spelling from `spellings`, or else its commonest one."""
        used = self.answers.value_counts(sort=False).sort_values(ascending=False, kind="stable").index.tolist()
        used.sort(key=lambda text: bool(WHOLE_NUMBER.fullmatch(text)))  # 1 rather than 1.0
        if ALTERNATIVES in self.table.rows:
            used += sorted(set().union(*self.tuples(ALTERNATIVES)) - set(used))
        chosen: dict[str, str] = {}
        for text in [*spellings, *used]:
            chosen.setdefault(fold(text), text)
        changes = {text: chosen[fold(text)] for text in used if text != chosen[fold(text)]}
        if changes:
            self.replace_answers(changes)
            merges = [f"{listed([old])} as {listed([new])}" for old, new in list(changes.items())[:5]]
            more = f", and {len(changes) - 5} more" if len(changes) > 5 else ""
            self.table.note(f"merged labels, reading {', '.join(merges)}{more}.")

    def offer_listed_options(self, classes: int) -> None:
        """If inputs list their own options, offer those, unless a prompt with so many classes offers them anyway."""
        labels = tuple(sorted(self.answers.unique()))
        if not all(map(LETTER.fullmatch, labels)):
            return
        offered = options_in_inputs(self.inputs.tolist(), self.answers.tolist())
        if offered and (len(labels) > classes or set(offered) != {labels}):
            self.table.rows = self.table.rows.assign(**{OFFERED: pd.Series(offered, index=self.table.rows.index)})

    def drop_repeats(self, are_labels: bool = False) -> None:
        """Otherwise a query could turn up among its own demonstrations."""
        inputs = spaced(self.inputs)
        pairs = self.table.rows[self.outputs].assign(**{QUERY: inputs})
        once_for_each_answer = inputs[~pairs.duplicated()]
        has_two_answers = inputs.isin(once_for_each_answer[once_for_each_answer.duplicated()])
        self.table.set_aside(has_two_answers, "whose input has two different answers")
        if are_labels:  # the same text in capitals would give the label away just as well
            pairs[QUERY] = inputs.str.lower()
        self.table.set_aside(pairs[~has_two_answers].duplicated(), "repeating an earlier row")

    def require(self, count: int, what: str) -> None:
        if len(self.table.rows) < count:
            raise self.table.refusal(
                f"{self.table.path} has {len(self.table.rows)} usable rows, and {what} needs {count}. "
                "Add rows, or use fewer shots."
            )


def fold(text: str) -> str:
    """The form in which two spellings of an answer are the same."""
    text = " ".join(unicodedata.normalize("NFKC", text).lower().removesuffix(".").split())
    whole = WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def spaced(texts: pd.Series) -> pd.Series:
    """Splitting is several times quicker than a regex."""
    return pd.Series([" ".join(text.split()) for text in texts.tolist()], texts.index, "string[pyarrow]")


def folded(texts: pd.Series) -> pd.Series:
    return spaced(texts).str.lower()


def examples_from(table: Table, wanted: Wanted) -> Examples:
    if not wanted.outputs and (wanted.scorer or "").startswith("json"):
        usual = [name for name in table.nested if name in OUTPUTS]
        wanted = replace(wanted, outputs=usual if len(usual) == 1 else ())
    wanted = replace(wanted, outputs=[_output_column(table, name, wanted.scorer) for name in wanted.outputs])
    columns = choose_columns(table, wanted)
    fields = {name: table.column(name) for name in (*wanted.query_fields, *wanted.example_fields)}
    _check_columns(table, columns, list(fields.values()))
    _note_columns(table, columns, list(fields.values()))

    output = columns.outputs[0]
    options = None
    if columns.options and columns.choices:
        options = _take_options(table, columns.options, columns.choices, output, columns.fields)
    elif output in table.lists:
        _take_alternatives(table, output, wanted.scorer)
    elif promptfoo.holds_assertions(table, output):
        promptfoo.take_answers(table, output, wanted.scorer)

    shown = [name for name in table.rows if name in (*columns.inputs, *columns.fields)]
    added = {QUERY: joined(table, shown if columns.fields else columns.inputs)}
    is_empty = (added[QUERY] == "") | (table.rows[columns.outputs] == "").any(axis=1)
    if fields and wanted.needs_input:
        added[INPUT] = joined(table, columns.inputs)
        fields["input"] = INPUT
    if options is not None:
        added = {name: texts + "\n" + options for name, texts in added.items()}
    table.rows = table.rows.assign(**added)
    table.set_aside(is_empty, "with an empty cell")
    return Examples(table, columns.outputs, fields, has_headings=len(columns.inputs) > 1)


def joined(table: Table, names: Sequence[str]) -> pd.Series:
    """One column as it is. Several each on a line of its own, under its name."""
    if len(names) == 1:
        return table.rows[names[0]]
    texts = []
    for cells in table.rows[list(names)].itertuples(index=False):
        lines = [f"{name.capitalize()}: {cell}" for name, cell in zip(names, cells, strict=True) if cell]
        texts.append("\n".join(lines))
    return pd.Series(texts, index=table.rows.index, dtype="string[pyarrow]")


def _output_column(table: Table, name: str, scorer: str | None) -> str:
    """A whole object or list is the answer only if the user wants replies compared as JSON."""
    column, as_json = header(name), (scorer or "").startswith("json")
    is_whole_list = as_json and column in table.lists
    if column not in table.nested or (column in table.rows and not is_whole_list):
        return name
    parts = [other for other in table.rows if other.startswith(f"{column}.")]
    if not as_json:
        raise IclError(
            f"{table.path}: {name!r} holds objects. Name one of their fields ({listed(parts, 10)}), "
            "or add --icl-scorer=json to ask for the whole object."
        )
    texts = table.nested[column].map(lambda value: json.dumps(value, ensure_ascii=False, default=str))
    table.rows = table.rows.drop(columns=parts).assign(**{column: texts.reindex(table.rows.index, fill_value="")})
    table.lists.discard(column)
    return name


def _check_columns(table: Table, columns: Columns, fields: list[str]) -> None:
    options = columns.options.texts if columns.options else ()
    for name in (*columns.inputs, *fields):
        if name in columns.outputs:
            raise IclError(f"{table.path}: {name!r} is the answer, so the prompt can't show it as input too.")
        if name in table.lists and name not in options:
            raise IclError(
                f"{table.path}: {name!r} holds lists, and an input is one text. "
                "Join each list into a text, or name another column with --icl-input."
            )
    if len(columns.outputs) > 1 and (lists := sorted(table.lists.intersection(columns.outputs))):
        raise IclError(f"{table.path}: {lists[0]!r} holds lists, and a rule gives one answer. Leave it out.")


def _note_columns(table: Table, columns: Columns, fields: list[str]) -> None:
    shown = list(dict.fromkeys([*fields, *columns.inputs]))
    parts = [f"inputs from {listed(shown, 10)}"]
    answers = f"answers from {listed(columns.outputs, 10)}"
    used = {*shown, *columns.outputs}
    if columns.options and columns.choices:
        parts.append(f"options from {listed(columns.options.texts, 10)}")
        answers += f", as {columns.choices.answers_are}"
        used.update(columns.options.names)
    elif columns.outputs[0] in table.lists:
        answers += ", where any in a list is right (--icl-scorer=json asks for the whole list)"
    parts.append(answers)
    if unused := [name for name in table.rows if name not in used]:
        parts.append(f"not used: {listed(unused, 10)}")
    table.note("; ".join(parts) + ".")
    table.rows = table.rows.drop(columns=unused)


def _take_options(
    table: Table, columns: OptionColumns, choices: Choices, output: str, fields: list[str]
) -> pd.Series | None:
    """Make each answer one of its row's OFFERED. Returns the options' lines, unless the template has their place."""
    in_template = bool(set(columns.texts).intersection(fields))
    keeps_keys = in_template and len(columns.texts) > 1  # the template labels each option in its own way
    answers, offered, lines, is_unusable = [], [], [], []
    for options, keys, place in zip(choices.options, choices.keys, choices.places, strict=True):
        names = keys if keeps_keys else tuple(LETTERS[: len(options)])
        is_whole = all(options) and 2 <= len(options) == len(names)
        answers.append(names[place] if is_whole and place is not None and place < len(names) else "")
        offered.append(tuple(dict.fromkeys(names)))
        lines.append(lettered(options))
        is_unusable.append(not answers[-1])

    index = table.rows.index
    added = {output: pd.Series(answers, index=index), OFFERED: pd.Series(offered, index=index)}
    listing = pd.Series(lines, index=index, dtype="string[pyarrow]")
    if in_template and not keeps_keys:
        added[columns.texts[0]] = listing
    table.rows = table.rows.assign(**added)
    table.set_aside(pd.Series(is_unusable, index=index), "with an empty option, or an answer that names no option")
    return None if in_template else listing[table.rows.index]


def _are_sequences(lists: pd.Series) -> bool:
    """Sorted numbers, or a tag for each word. Alternatives spell one answer in several ways, or repeat it."""
    head = lists.head(HEAD).tolist()
    numbers = sum(len({fold(text) for text in texts}) > 2 and all(map(NUMBER.fullmatch, texts)) for texts in head)
    tags = sum(1 < len(set(texts)) < len(texts) for texts in head)
    are_few = len(set().union(*head)) <= len(head) / 2
    return numbers > len(head) / 2 or (are_few and tags > len(head) / 2)


def _take_alternatives(table: Table, output: str, scorer: str | None) -> None:
    """Examples show the first answer in a list."""
    if not scorer and _are_sequences(table.rows[output]):
        raise IclError(
            f"{table.path}: the lists in {output!r} look like sequences, rather than answers of which any is right. "
            "Add --icl-scorer=json to ask for each whole list, or --icl-scorer=exact to take any item."
        )
    lists = table.rows[output].map(lambda texts: tuple(dict.fromkeys(filter(None, texts))))
    first = lists.map(lambda texts: texts[0] if texts else "").astype("string[pyarrow]")
    table.rows = table.rows.assign(**{output: first, ALTERNATIVES: lists.map(lambda texts: texts[1:])})
