"""Which columns are the input and which is the answer. Where that is open to doubt, the user is asked."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import IclError
from .choices import Choices, OptionColumns, find_option_columns, read_choices
from .formats import chats, promptfoo
from .formats.grid import HEAD, NUMBER, OPTION_LETTER
from .table import Table, listed, shortened

INPUTS = ("input", "text", "question", "prompt", "sentence", "query", "utterance")
OUTPUTS = (
    *("output", "label", "answer", "category", "class", "target", "intent", "completion"),
    *("answers", "labels", "answerkey", "__expected"),
)
ROW_NUMBER = re.compile(r"id|idx|index|#|unnamed:? \d+")
ID_IF_DISTINCT = re.compile(r"(.*[ _.-])?(id|idx|ind|uid|uuid|guid)|(pair|q|row|doc|item|ticket)id")
# These only order the suggestion in a refusal. They never decide a reading.
LIKELY_OUTPUTS = (
    "gold_label",
    "ground_truth",
    "expected",
    "expected_output",
    "answers.text",
    "label",
    "answer",
    "correct_answer",
    "output",
    "response",
    "value.choices",
)
LIKELY_INPUTS = (*INPUTS, "instruction", "context", "passage", "premise", "hypothesis", "stem")
UNLIKELY_INPUT = re.compile(
    r"__.*|.*(parse|_at|id|title|concept|ctx_[ab]|url|file_upload|explanation|rationale|solution)"
)


@dataclass(frozen=True)
class Wanted:
    """What the user said about the columns."""

    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    query_fields: Sequence[str] = ()  # the columns that a query's template names
    example_fields: Sequence[str] = ()  # those that an example's template names
    needs_input: bool = True  # the query's template has a place for the input, beside the columns that it names
    rules: bool = False  # every column but the input is a rule
    scorer: str | None = None

    @property
    def names(self) -> list[str]:
        return [*INPUTS, *OUTPUTS, *self.inputs, *self.outputs, *self.query_fields, *self.example_fields]


@dataclass(frozen=True)
class Columns:
    inputs: list[str]  # what {input} stands for
    fields: list[str]  # what the query's template names itself
    outputs: list[str]
    options: OptionColumns | None = None
    choices: Choices | None = None


def choose_columns(table: Table, wanted: Wanted) -> Columns:
    options = None if wanted.rules or len(wanted.outputs) > 1 else find_option_columns(table)
    if options and not wanted.needs_input and not _fields(table, wanted).intersection(options.texts):
        options = None  # the template has no place for them
    if options and (columns := _only_reading(table, wanted, options.names)):
        choices = read_choices(table, options, columns.outputs[0])
        if choices:
            return Columns(columns.inputs, columns.fields, columns.outputs, options, choices)
    if columns := _only_reading(table, wanted, ()):
        return columns
    raise _refusal(table, wanted, options)


def content_columns(table: Table) -> list[str]:
    """All but those that are empty or plainly ids."""
    names = []
    for name in table.rows:
        is_id = ROW_NUMBER.fullmatch(name) or (ID_IF_DISTINCT.fullmatch(name) and table.rows[name].is_unique)
        is_unnamed_text = name.startswith("unnamed") and not table.rows[name].str.fullmatch(r"[\d.]*").all()
        if (is_unnamed_text or not is_id) and not promptfoo.is_setting(name) and not table.is_empty(name):
            names.append(name)
    return names


def _fields(table: Table, wanted: Wanted) -> set[str]:
    return {table.column(name) for name in (*wanted.query_fields, *wanted.example_fields)}


def _only_reading(table: Table, wanted: Wanted, options: Sequence[str]) -> Columns | None:
    """None if there are several readings, or none."""
    outputs = [table.column(name) for name in wanted.outputs]
    fields = list(dict.fromkeys(table.column(name) for name in wanted.query_fields))
    named = [table.column(name) for name in wanted.inputs]
    inputs = [name for name in dict.fromkeys(named) if name not in (*fields, *options)]
    taken = {*outputs, *named, *options, *_fields(table, wanted)}
    rest = [name for name in content_columns(table) if name not in taken]
    # Once the user has said what the model is to see, other columns can be left out.
    is_input_known = bool(named) or not wanted.needs_input

    if table.is_chat and not is_input_known:
        inputs = [name for name in (chats.SYSTEM, chats.EARLIER, chats.USER) if name in rest]
    elif wanted.rules and not is_input_known:
        inputs = [name for name in rest if name in INPUTS] or rest[:1]
    rest = [name for name in rest if name not in inputs]

    if not outputs:
        usual = [name for name in rest if name in OUTPUTS or (table.is_chat and name == chats.ASSISTANT)]
        if wanted.rules:
            outputs = rest
        elif len(usual) == 1:
            outputs = usual
            if any(name in INPUTS for name in rest):  # beside such names, an id may repeat, as a user's does
                rest = [name for name in rest if not ID_IF_DISTINCT.fullmatch(name)]
        elif not usual and (shown := [name for name in fields if name in OUTPUTS]):
            raise IclError(
                f"{table.path}: the query shows {shown[0]!r}, which looks like the answer. Take it out of the query, "
                "or name the answer's column with --icl-output."
            )
        elif len(rest) == 1 and (inputs or is_input_known):
            outputs = rest
        elif len(rest) == 2 and not usual and not inputs and not is_input_known:
            outputs = _answer_of_two(table, rest)
        rest = [name for name in rest if name not in outputs]

    if not is_input_known:
        if not inputs and len(rest) == 1:
            inputs = [rest.pop()]
        if rest:
            return None
    if wanted.needs_input and not inputs:
        inputs = [name for name in named if name not in options]
    if not outputs or (wanted.needs_input and not inputs):
        return None
    return Columns(inputs, fields, outputs)


def _answer_of_two(table: Table, names: list[str]) -> list[str]:
    others = [name for name in names if name not in INPUTS]
    if len(others) < 2:
        return others
    # Inputs vary at least as much as answers do. Short of a clear difference, they come first.
    first, second = (table.rows[name].nunique() for name in names)
    return names[:1] if second > 2 * first else names[1:]


def _refusal(table: Table, wanted: Wanted, options: OptionColumns | None) -> IclError:
    lines = [f"{table.path} can be read in more than one way. Its columns, with the first row's cells:"]
    names = list(table.rows)
    if len(content_columns(table)) < 2:
        lines = [f"{table.path} needs a column of inputs and a column of answers. Its columns are:"]
    for name in names[:30]:
        cell = table.rows[name].iloc[0]
        sample = f"[{listed(cell, 3)}]" if name in table.lists else repr(shortened(cell))
        lines.append(f"  {name if name.isprintable() else repr(name)}: {sample}")
    if len(names) > 30:
        lines.append(f"  and {len(names) - 30} more")

    inputs, output = _suggestion(table, wanted, options)
    if any("," in name for name in inputs):
        lines.append("Name the columns in a task file, as `input` and `output`.")
    elif inputs and output and "".join([*inputs, output]).isprintable():
        to_paste = [f"--icl-input={shlex.quote(','.join(inputs))}"] if wanted.needs_input else []
        to_paste.append(f"--icl-output={shlex.quote(output)}")
        if output not in table.rows:
            to_paste.append("--icl-scorer=json")
        lines += ["Say which to use, for example:", "  " + " ".join(to_paste)]
        lines.append("A task file takes them as `input` and `output`. Several outputs there are read as rules.")
    if not table.has_header:
        lines.append("Or add a header row. For multiple choice, it could be: question,A,B,C,D,answer")
    return table.refusal("\n".join(lines))


def _suggestion(table: Table, wanted: Wanted, options: OptionColumns | None) -> tuple[list[str], str | None]:
    named = [table.column(name) for name in (*wanted.inputs, *wanted.query_fields)]
    names = content_columns(table) if len(content_columns(table)) > 1 else list(table.rows)
    names = [name for name in names if name not in named]
    if wanted.outputs:
        output: str | None = table.column(wanted.outputs[0])
    else:
        output = _likely_output(table, [name for name in names if not options or name != options.keys])
    output_is_object = "output" in table.nested and sum(name.startswith("output.") for name in names) > 1
    if options and output and output not in options.names and read_choices(table, options, output):
        names = [name for name in names if name not in (output, *options.names)] or names
    elif output_is_object and not wanted.outputs:
        names, output = [name for name in names if not name.startswith("output.")], "output"  # the whole object
    names = [name for name in names if name != output and name not in table.lists]
    if not table.has_header and output and table.rows[output].str.fullmatch(OPTION_LETTER.pattern).all():
        return named or names, output  # they may be options, so none is left out
    likely = [name for name in names if _is_likely_input(table, name) or (options and name in options.texts)]
    return named or likely or names, output


def _is_likely_input(table: Table, name: str) -> bool:
    """It has a usual name, or holds mostly distinct texts of several words."""
    if name.rpartition(".")[2] in LIKELY_INPUTS:
        return True
    cells = table.rows[name]
    is_text = cells.head(HEAD).str.contains(" ").mean() > 0.5 and cells.nunique() > len(cells) / 2
    return bool(is_text) and not UNLIKELY_INPUT.fullmatch(name)


def _likely_output(table: Table, names: list[str]) -> str | None:
    assertions = [name for name in names if promptfoo.EXPECTED.fullmatch(name)]
    for usual in (*LIKELY_OUTPUTS, *OUTPUTS, *assertions):
        for name in names:
            if name == usual or name.endswith(f".{usual}"):
                return name
    classes = [name for name in names if name not in table.lists and _are_classes(table, name)]
    classes = [name for name in classes if (table.rows[name] != "").mean() > 0.9]
    words = [name for name in classes if not table.rows[name].str.fullmatch(NUMBER.pattern).all()]
    return (words or classes or names)[-1] if names else None


def _are_classes(table: Table, name: str) -> bool:
    return 1 < table.rows[name].nunique() <= len(table.rows) / 2
