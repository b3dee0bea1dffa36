"""Reads the examples to audit: from a table, or from a prompt file's turns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from iclbench.data.columns import Wanted
from iclbench.data.examples import examples_from, fold
from iclbench.data.formats.records import HoldsMessages
from iclbench.data.prompts.forms import Forms, SeveralLabels, find_forms, open_forms
from iclbench.data.prompts.prompt_file import PromptFile, parse_prompt
from iclbench.data.prompts.prompt_task import example_answers, example_input, with_examples_only
from iclbench.data.table import Table, listed
from iclbench.data.tables import read_table
from iclbench.errors import IclError
from iclbench.trials.turns import AnswerForm

from .verdicts import Pairs


@dataclass(frozen=True)
class Source:
    """The lists have one item for each example."""

    path: Path
    pairs: Pairs
    numbers: list[int]  # of its row, or of the message that holds its answer
    forms: Sequence[AnswerForm]  # what its turn puts around the answer
    instruction: str  # the file's system message
    notes: list[str]
    wanted: Wanted
    table: Table | None = None  # None for a prompt file
    column: str = ""  # of the answers
    are_questions: bool = False  # each row has options of its own
    known_answers: Sequence[str] = ()  # by which the answers were found in a prompt's turns

    @property
    def answers(self) -> list[str]:
        return [answer for _, answer in self.pairs]

    def read_like(self, path: Path) -> Source:
        """Another file, read in the same way."""
        sheet = self.table.sheet if self.table else None
        return read_source(path, self.wanted, sheet or None, self.known_answers)


def read_source(path: Path, wanted: Wanted, sheet: str | None = None, known_answers: Sequence[str] = ()) -> Source:
    """`known_answers`, such as those of trusted rows, help to find the answer in a turn that holds more."""
    try:
        table = read_table(path, wanted.names, sheet)
    except HoldsMessages:
        return _from_prompt(parse_prompt(path), wanted, known_answers)
    examples = examples_from(table, wanted)
    if len(examples.outputs) > 1:
        raise IclError(f"{path} has several answer columns. Name just one in the task file, as `output`.")
    pairs = list(zip(examples.inputs.tolist(), examples.answers.tolist(), strict=True))
    return Source(
        path,
        pairs,
        numbers=table.rows.index.tolist(),
        forms=[AnswerForm()] * len(pairs),
        instruction=table.system_message,
        notes=table.notes,
        wanted=wanted,
        table=table,
        column=examples.outputs[0],
        are_questions=examples.are_questions,
    )


def _from_prompt(prompt: PromptFile, wanted: Wanted, known_answers: Sequence[str]) -> Source:
    if not prompt.places:
        raise IclError(
            f"{prompt.path} has no examples as a user's turn and the assistant's answer. "
            "If they stand inside a message, put them in a table, and audit that."
        )
    repeated = [reply for reply, count in Counter(prompt.replies).items() if count > 1]
    prompt = with_examples_only(prompt, {*known_answers, *repeated})
    forms = _forms(prompt, known_answers, wanted.outputs[0] if wanted.outputs else "")
    inputs = [example_input(prompt, place) for place in prompt.places]

    instructions = []
    for place, message in enumerate(prompt.messages):
        if message.role in ("system", "developer") or (message.role == "user" and place < prompt.places[0]):
            instructions.append(message.content.strip())
    return Source(
        prompt.path,
        list(zip(inputs, example_answers(prompt, forms), strict=True)),
        numbers=[place + 2 for place in prompt.places],
        forms=forms.each,
        instruction="\n".join(instructions),
        notes=[*prompt.notes, f"{prompt.path.name}: read as a prompt with {len(inputs)} examples."],
        wanted=wanted,
        known_answers=known_answers,
    )


def _forms(prompt: PromptFile, known_answers: Sequence[str], field: str) -> Forms:
    answers, turns = set(known_answers), prompt.replies
    try:
        forms = find_forms(turns, answers, field, are_labels=True) if answers else None
    except SeveralLabels as error:
        raise IclError(
            f"{prompt.path}: the label could be the one after {listed(error.args)}. Name its field with --output."
        ) from None
    forms = forms or open_forms(turns, answers, field)
    return forms or Forms((AnswerForm(),) * len(turns))


def with_one_spelling(examples: Pairs, trusted: Pairs) -> tuple[Pairs, Pairs]:
    """`Spam` and `spam.` are one class. It takes the spelling that the examples use most."""
    chosen: dict[str, str] = {}
    spellings = {}
    for pairs in (examples, trusted):
        for label, _ in Counter(label for _, label in pairs).most_common():
            spellings[label] = chosen.setdefault(fold(label), label)
    return [(text, spellings[label]) for text, label in examples], [(text, spellings[label]) for text, label in trusted]
