"""Multiple choice: the columns that hold a row's options, and which option its answer means."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from string import ascii_uppercase as LETTERS

import pandas as pd

from ..errors import IclError
from .table import Table

OPTION_LIST = re.compile(r"(?P<object>(.+\.)?(choices|options|endings|candidates))(\.text)?")
OPTION_COLUMN = re.compile(r"(?P<stem>((choices?|options?|opt?|answer|ans|ending|sol)[ _.-]?)?)(?P<key>[a-z]|\d)")
LETTER = re.compile(r"\(?([A-Z])[).]?")
MARKER = re.compile(r"(?:^|\s)\(?([A-Z])[).:]\s")  # as in "(A) red (B) blue", or "A. red" on a line of its own

Texts = tuple[str, ...]


@dataclass(frozen=True)
class OptionColumns:
    texts: Texts  # a column for each option, or one column of lists
    keys: str | None = None  # a column of lists that names each option, such as choices.label

    @property
    def names(self) -> Texts:
        return (*self.texts, self.keys) if self.keys else self.texts


@dataclass(frozen=True)
class Choices:
    """For each row of a table."""

    options: list[Texts]
    keys: list[Texts]  # what the file's answers call each option
    places: list[int | None]  # of the right option
    answers_are: str  # for the note


def find_option_columns(table: Table) -> OptionColumns | None:
    """Columns that look like options. They are options only if `read_choices` finds that the answers mean them."""
    names: list[str] = list(table.rows)
    if not table.has_header:
        return _unnamed_options(table, names)
    for name in names:
        match = OPTION_LIST.fullmatch(name)
        if match and (name in table.lists or _parse_lists(table, name)):
            keys = f"{match['object']}.label"
            return OptionColumns((name,), keys if keys in table.lists else None)

    by_stem: dict[str, dict[str, str]] = {}
    for name in names:
        match = OPTION_COLUMN.fullmatch(name)
        if match and name not in table.lists:
            by_stem.setdefault(match["stem"], {})[match["key"]] = name
    for by_key in by_stem.values():
        for series in (LETTERS.lower(), "0123456789", "123456789"):
            consecutive = []
            for key in series:
                if key not in by_key:
                    break
                consecutive.append(by_key[key])
            if len(consecutive) > 1:
                return OptionColumns(tuple(consecutive))
    return None


def _unnamed_options(table: Table, names: list[str]) -> OptionColumns | None:
    """MMLU's own files: a question, its options and a letter. The letters must account for every column."""
    count = len(names) - 2
    letters = set(table.rows[names[-1]]) - {""}
    are_questions = table.rows[names[0]].str.contains(" ").mean() > 0.5
    if not are_questions or not 2 <= count <= len(LETTERS):
        return None
    if LETTERS[count - 1] in letters and letters <= set(LETTERS[:count]):
        return OptionColumns(tuple(names[1:-1]))
    return None


def _parse_lists(table: Table, name: str) -> bool:
    """A CSV file holds a list as text, such as ['red', 'blue']. If every cell does, make it a column of lists."""
    lists = []
    for cell in table.rows[name]:
        items = None
        if cell.startswith("["):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                items = ast.literal_eval(cell)
        if not isinstance(items, list) or len(items) < 2:
            return False
        lists.append(tuple(str(item).strip() for item in items))
    table.rows = table.rows.assign(**{name: pd.Series(lists, index=table.rows.index, dtype=object)})
    table.lists.add(name)
    return True


def read_choices(table: Table, columns: OptionColumns, output: str) -> Choices | None:
    """Try each way in which an answer can name an option. None if none fits most rows."""
    if output in table.lists:
        return None
    if len(columns.texts) == 1:
        options = table.rows[columns.texts[0]].tolist()
    else:
        options = [_without_empty_end(row) for row in table.rows[list(columns.texts)].itertuples(index=False)]
    answers = table.rows[output].tolist()
    readings = []
    for answers_are, keys in _namings(table, columns, options).items():
        places = [_place(answer, row_keys) for answer, row_keys in zip(answers, keys, strict=True)]
        readings.append(Choices(options, keys, places, answers_are))
    best = min(readings, key=lambda reading: reading.places.count(None))
    placed, answered = len(answers) - best.places.count(None), sum(map(bool, answers))
    if placed <= answered / 2:
        return None
    unplaced = Counter(answer for answer, place in zip(answers, best.places, strict=True) if place is None)
    if any(answer.isalpha() and count > max(2, len(answers) / 10) for answer, count in unplaced.items()):
        return None  # such as `tie`: the answers are classes, and setting one aside would change the task
    for other in readings:
        is_rival = other.places.count(None) == best.places.count(None) and other.places != best.places
        if is_rival and not (columns.keys and best is readings[0]):
            raise IclError(
                f"{table.path}: the answers in {output!r} could be {best.answers_are} or {other.answers_are}, "
                "which mean different options. Write them as letters: A for the first option."
            )
    return best


def _namings(table: Table, columns: OptionColumns, options: list[Texts]) -> dict[str, list[Texts]]:
    """Each way to name options, with each row's names under it. The file's own keys come first."""
    namings = {}
    if columns.keys:
        namings[f"the keys in {columns.keys!r}"] = table.rows[columns.keys].tolist()
    series = {
        "letters": tuple(LETTERS),
        "numbers from 0": tuple(map(str, range(len(LETTERS)))),
        "numbers from 1": tuple(map(str, range(1, len(LETTERS) + 1))),
    }
    for description, names in series.items():
        namings[description] = [names[: len(texts)] for texts in options]
    namings["the options' texts"] = options
    if not columns.keys and len(columns.texts) > 1 and len(columns.texts[0]) > 1:
        namings["column names"] = [columns.texts[: len(texts)] for texts in options]
    return namings


def _without_empty_end(cells: Sequence[str]) -> Texts:
    texts = list(cells)
    while texts and not texts[-1]:
        texts.pop()
    return tuple(texts)


def _place(answer: str, keys: Texts) -> int | None:
    if answer in keys:
        return keys.index(answer)
    plain = answer.strip("().").casefold().removesuffix(".0")
    plain_keys = [key.casefold() for key in keys]
    return plain_keys.index(plain) if plain and plain in plain_keys else None


def lettered(options: Texts) -> str:
    """Options that all begin with their own letters, as in `A) red`, keep them."""
    if all(re.match(rf"\(?{letter}([):]|\.\s)", text) for letter, text in zip(LETTERS, options, strict=False)):
        return "\n".join(options)
    return "\n".join(f"{letter}. {text}" for letter, text in zip(LETTERS, options, strict=False))


def options_in_inputs(inputs: Sequence[str], answers: Sequence[str]) -> list[Texts] | None:
    """Where each input lists its own options and the answers are their letters: each row's possible answers."""
    spelling = re.sub("[A-Z]", "{}", answers[0])
    offered = []
    for text in inputs:
        count = 0
        for letter in MARKER.findall(text):
            if LETTERS[count : count + 1] == letter:
                count += 1
        offered.append(tuple(spelling.format(letter) for letter in LETTERS[:count]))
    fits = [answer in keys and len(keys) > 1 for answer, keys in zip(answers, offered, strict=True)]
    if sum(fits) <= len(answers) / 2:
        return None
    every = tuple(sorted(set(answers)))  # for the odd row that marks its options in another way
    return [keys if row_fits else every for keys, row_fits in zip(offered, fits, strict=True)]
