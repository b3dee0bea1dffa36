"""A user's own prompt, tested on the rows of a data file."""

import json
import re
from dataclasses import replace
from pathlib import Path
from random import Random

import pandas as pd

from ...errors import IclError
from ...trials.answers.marks import final_answer, find_marks
from ...trials.episode import Demo
from ...trials.settings import Settings
from ...trials.template import Template
from ...trials.turns import PLACEHOLDER, AnswerForm, UsersPrompt, filled
from ...trials.wording import LABEL_WORDING
from ..columns import Wanted, content_columns
from ..examples import Examples, examples_from, fold, folded, joined
from ..formats import chats
from ..kinds import Rows, SameExamples, option_labels
from ..table import Table, header, listed
from ..table_tasks import are_labels, check_answers_differ
from ..tables import read_table
from ..taskfile import TaskFile
from .exchanges import example_places
from .forms import NUMBER, Forms, SeveralLabels, find_forms, label_field, open_forms
from .prompt_file import PromptFile, check_example_count, read_prompt


class PromptTask(SameExamples):
    """The prompt is sent as it is, with one example's answer changed at a time."""

    def __init__(
        self, prompt: PromptFile, data: Examples, row_ids: pd.Series, forms: Forms, labelled: bool, seed: int
    ) -> None:
        places = prompt.places
        answers = example_answers(prompt, forms)
        if labelled:
            spellings: dict[str, str] = {}
            answers = [spellings.setdefault(fold(answer), answer) for answer in answers]
            data.unify_labels(answers)
            if not data.are_questions:
                data.offer_listed_options(classes=data.answers.nunique())
        data.drop_repeats(are_labels=labelled)
        data.require(2, "a test")
        check_answers_differ(data)

        all_rows = Rows(data)
        tested = sorted(set(all_rows.answers), key=fold) if labelled else []
        demos = []
        for place, answer in zip(places, answers, strict=True):
            demos.append(Demo(example_input(prompt, place), answer, _wrong_answer(answer, tested, all_rows, seed)))

        _set_aside_examples(prompt, data, all_rows)
        data.require(2, "a test")
        super().__init__(data, f"{len(data.answers):,} test rows.")
        self.queries = row_ids[data.table.rows.index].tolist()
        self.demos, self.fixed_shots, self.prompt_parts = tuple(demos), len(demos), prompt.parts
        self.notes = [*self.notes, *prompt.notes, _note(prompt, forms)]
        if data.are_questions:
            self.labels = option_labels(self.rows.offered)
        elif labelled:
            self.labels = sorted({*tested, *answers})
            self.labelled = True
            self.wording = LABEL_WORDING
            self.notes += _label_notes(prompt, tested, answers)
        self.open_answers = not forms.shared or not (labelled or data.are_questions)
        self.scorer = f"regex:{forms.pattern}" if forms.pattern else None
        self._template = UsersPrompt(
            messages=prompt.messages,
            places=places,
            answers=tuple(answers),
            forms=forms.each,
            reply_form=forms.shared or AnswerForm(),
            has_fixed_form=forms.shared is not None,
            request_fields=json.dumps(prompt.fields, ensure_ascii=False) if prompt.fields else "",
        )

    def template(self, layout: str) -> Template:
        return self._template


def prompt_task(prompt_path: Path, data_path: Path, file: TaskFile, settings: Settings) -> PromptTask:
    check_nothing_is_added(prompt_path, file)
    prompt = read_prompt(prompt_path)
    data, row_ids = _test_rows(prompt, data_path, file, settings.scorer or file.scorer)
    data.require(2, "a test")

    prompt = with_examples_only(prompt, set(data.answers))
    _take_results(prompt, data)
    labelled = file.kind == "labels" if file.kind else are_labels(data, prompt.replies)
    if labelled and not data.are_questions and (form := label_field(prompt.replies, set(data.answers))):
        data.replace_answers({text: form.answer_in(text) or text for text in set(data.answers)})
    forms = _answer_forms(prompt, data, labelled)
    if not file.kind:
        labelled = are_labels(data, example_answers(prompt, forms))
    if labelled:
        _check_one_form(prompt, forms, set(data.answers))
    if not forms.shared and settings.mode == "choice":
        raise IclError(
            f"{prompt.path}: the examples' turns differ in more than their answers, so there is no whole reply to "
            "score. Use --icl-mode=generate."
        )
    return PromptTask(prompt, data, row_ids, forms, labelled, settings.seed)


def _wrong_answer(answer: str, labels: list[str], rows: Rows, seed: int) -> str:
    """It depends only on the example's right answer and on the test rows, so editing the prompt moves no other."""
    random = Random(repr((seed, fold(answer))))
    if labels:
        return random.choice([label for label in labels if label != answer])
    return next(rows.other_answers([answer], random), answer)


def with_examples_only(prompt: PromptFile, answers: set[str]) -> PromptFile:
    places = example_places(prompt, answers)
    notes = list(prompt.notes)
    for place in prompt.places:
        if place not in places:
            reply = listed([prompt.messages[place + 1].content])
            notes.append(f"{prompt.path.name}: messages {place + 1} and {place + 2} ({reply}) are no example.")
    prompt = replace(prompt, places=places, notes=tuple(notes))
    check_example_count(prompt)
    return prompt


def _take_results(prompt: PromptFile, data: Examples) -> None:
    """Worked solutions end in `#### 18`. Only the result goes into a turn, unless it couldn't be found there."""
    results = {text: final_answer(text) for text in set(data.answers)}
    are_numbers = all(re.fullmatch(NUMBER, result) for result in results.values())
    if are_numbers or not any(map(find_marks, prompt.replies)):
        data.replace_answers(results)


def _answer_forms(prompt: PromptFile, data: Examples, labelled: bool) -> Forms:
    turns, answers = prompt.replies, set(data.answers)
    try:
        forms = find_forms(turns, answers, data.outputs[0], labelled)
    except SeveralLabels as error:
        raise IclError(
            f"{prompt.place(prompt.places[0] + 1)}: the label could be the one after {listed(error.args)}. "
            f"Give the column of answers in {data.table.path} the name of the field that holds it."
        ) from None
    if not forms:
        if labelled:
            raise _no_label(prompt, answers)
        forms = open_forms(turns, answers, data.outputs[0])
    if not forms:
        raise IclError(
            f"{prompt.place(prompt.places[0] + 1)}: the examples' turns hold more than the test rows' answers do. "
            f"Give the column of answers in {data.table.path} the name of the field that holds the answer."
        )
    return forms


def check_nothing_is_added(prompt_path: Path, file: TaskFile) -> None:
    given = {"examples": file.examples, "hide_labels": file.hide_labels, **file.wording}
    if conflicts := [key for key, value in given.items() if value]:
        raise IclError(f"The prompt {prompt_path} is sent as it is, so {listed(conflicts)} can't apply. Remove that.")
    if file.kind == "rules" or len(file.output) > 1:
        raise IclError(f"The prompt {prompt_path} has one answer for each example. Name one output column.")


def _test_rows(prompt: PromptFile, path: Path, file: TaskFile, scorer: str | None) -> tuple[Examples, pd.Series]:
    """Also each row's id, which doesn't depend on the prompt, so that edited prompts can be paired by row."""
    names = list(prompt.placeholders)
    wanted = Wanted(outputs=file.output, query_fields=names, needs_input=False, scorer=scorer)
    table = read_table(path, wanted.names, file.sheet)
    identifying = {*content_columns(table), *map(header, names)}
    as_read = table.rows[[name for name in table.rows if name in identifying]]
    if table.is_chat:
        _fill_from_user_turns(table, prompt)
    for name, index in prompt.placeholders.items():
        if header(name) not in table.rows:
            raise IclError(
                f"{prompt.place(index)}: {{{{{name}}}}} names no column of {path}. "
                f"Use one of {listed(list(table.rows), 30)}."
            )
    if unplaced := [name for name in file.input if header(name) not in map(header, names)]:
        raise IclError(
            f"{prompt.path} has no placeholder for the input {listed(unplaced)}. Add one, or drop the input."
        )
    data = examples_from(table, wanted)
    if table.system_message:
        table.note("its system message is not used.")

    cells = as_read.drop(columns=data.outputs, errors="ignore")
    for name in table.lists.intersection(cells):
        cells[name] = cells[name].map(lambda cell: " | ".join(cell) if isinstance(cell, tuple) else cell)
    row_ids = joined(Table(path, cells), list(cells))
    return data, row_ids


def _fill_from_user_turns(table: Table, prompt: PromptFile) -> None:
    """A conversation's user turn is either the query turn filled in, or the text for the only placeholder."""
    missing = [name for name in prompt.placeholders if header(name) not in table.rows]
    query = prompt.query
    columns: dict[str, list[str]] = {name: [] for name in missing}
    for number, turn in table.rows[chats.USER].items():
        values = _placeholder_values(query, turn) or {}
        if len(missing) == 1:
            values.setdefault(missing[0], turn)
        if not values.keys() >= set(missing):
            raise IclError(
                f"{table.path}, row {number}: the user's turn doesn't have the form of "
                f"{prompt.place(prompt.query_place)}. Use one placeholder there, for the whole turn."
            )
        for name in missing:
            columns[name].append(values[name])
    for name, cells in columns.items():
        table.rows = table.rows.assign(**{header(name): pd.Series(cells, table.rows.index, "string[pyarrow]")})
    if missing and chats.USER not in map(header, prompt.placeholders):
        table.rows = table.rows.drop(columns=chats.USER)


def _placeholder_values(query: str, turn: str) -> dict[str, str] | None:
    """What the query turn's placeholders must be to give this turn. None if nothing gives it."""
    parts = PLACEHOLDER.split(query.strip())
    texts, names = parts[::2], parts[1::2]  # fixed texts and placeholders take turns
    rest = turn.strip()
    if not names or not rest.startswith(texts[0]) or not rest[len(texts[0]) :].endswith(texts[-1]):
        return None
    rest = rest.removeprefix(texts[0]).removesuffix(texts[-1])
    values = {}
    for name, following in zip(names[:-1], texts[1:-1], strict=True):
        if not following or following not in rest:
            return None
        values[name], _, rest = rest.partition(following)
    return values | {names[-1]: rest}


def example_input(prompt: PromptFile, place: int) -> str:
    """The example's text, without the words that the query turn puts around a row's."""
    turn = prompt.messages[place].content
    values = list((_placeholder_values(prompt.query, turn) or {}).values())
    return values[0] if len(values) == 1 else turn.strip()


def example_answers(prompt: PromptFile, forms: Forms) -> list[str]:
    answers = []
    for turn, form in zip(prompt.replies, forms.each, strict=True):
        answers.append((form.answer_in(turn) or turn).strip())
    return answers


def _set_aside_examples(prompt: PromptFile, data: Examples, rows: Rows) -> None:
    shown = [prompt.messages[place].content.strip() for place in prompt.places]
    shown += [example_input(prompt, place) for place in prompt.places]
    texts = folded(pd.Series(shown))
    queries = [filled(prompt.query, rows.columns(row)).strip() for row in range(len(rows))]
    is_shown = folded(data.inputs).isin(texts) | folded(pd.Series(queries, data.inputs.index)).isin(texts)
    data.table.set_aside(is_shown, "found among the examples")


def _check_one_form(prompt: PromptFile, forms: Forms, labels: set[str]) -> None:
    """A label that no test row has is fine. A known label in another wrapping would become a class of its own."""
    known = {fold(label) for label in labels}
    for place, answer in zip(prompt.places, example_answers(prompt, forms), strict=True):
        parts = [fold(part) for part in re.split(r"[*`,;!()\[\]]|\. | - ", answer)]
        if fold(answer) not in known and (known.intersection(parts) or re.search(r'[{"\n]|: ', answer)):
            raise IclError(f"{prompt.place(place + 1)}: the answer isn't in the same form as the others. Make it so.")


def _no_label(prompt: PromptFile, labels: set[str]) -> IclError:
    """Points at the first turn without which the others can be read."""
    places, turns = prompt.places, prompt.replies
    odd = 0
    for index in range(len(turns)):
        if find_forms(turns[:index] + turns[index + 1 :], labels, column="", are_labels=False):
            odd = index
            break
    return IclError(
        f"{prompt.place(places[odd] + 1)}: can't find the label here. Each example must give one of the test rows' "
        f"labels ({listed(sorted(labels))}), all in the same way. Make them agree, or name another --icl-output."
    )


def _note(prompt: PromptFile, forms: Forms) -> str:
    note = f"{prompt.path.name}: {len(forms.each)} examples"
    if not forms.shared:
        note += ", whose answers stand among other text"
    elif forms.shared.around("…").strip() != "…":
        note += f", answered as {listed([forms.shared.around('…')])}"
    if prompt.fields:
        note += f"; sent with {listed(list(prompt.fields), 10)}"
    return note + "."


def _label_notes(prompt: PromptFile, tested: list[str], shown: list[str]) -> list[str]:
    notes = []
    if unshown := sorted(set(tested) - set(shown)):
        notes.append(f"{prompt.path.name}: labels that no example shows: {listed(unshown)}.")
    if untested := sorted(set(shown) - set(tested)):
        notes.append(f"{prompt.path.name}: labels that no test row has: {listed(untested)}.")
    return notes
