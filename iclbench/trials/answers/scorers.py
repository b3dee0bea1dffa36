"""Chooses the scorer for a task: the one that was named, or else the one that its answers call for."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...errors import IclError
from ..settings import Settings
from ..task import Task
from ..template import Template
from .form import Form, FormScorer, InsideForm
from .function import FunctionScorer, function_name, takes_reply_and_answer
from .json_values import JsonScorer, is_structure
from .labels import LabelScorer
from .marks import final_answer
from .numbers import NumberScorer, is_plain_number, read_number
from .scorer import Scorer
from .survey import Survey
from .texts import ContainsScorer, ExactScorer, RegexScorer

_BY_NAME: dict[str, Callable[[Survey], Scorer]] = {
    "label": lambda survey: LabelScorer(survey.labels or survey.shown),
    "exact": lambda survey: ExactScorer(survey.shown),
    "exact:ignore-case": lambda survey: ExactScorer(survey.shown, ignore_case=True),
    "number": lambda survey: NumberScorer(),
    "json": lambda survey: JsonScorer(),
    "json:ignore-case": lambda survey: JsonScorer(ignore_case=True),
    "contains": lambda survey: ContainsScorer(),
    "contains:ignore-case": lambda survey: ContainsScorer(ignore_case=True),
}


def generates(task: Task, settings: Settings) -> bool:
    """Whether answers are generated, whatever the model. Choosing among other rows' answers is trivially easy."""
    if named_scorer(task, settings):
        return True
    return settings.mode == "generate" if settings.mode else task.open_answers or bool(settings.judge)


def scorer_for(task: Task, settings: Settings) -> Scorer:
    """Loads no model. Raises IclError if the scorer can't be used on this task."""
    named = named_scorer(task, settings)
    survey, template = Survey.of(task, settings), task.template(settings.layout)
    if named is None:
        return _default_for_turns(survey, template) if template.has_turns else _default(survey)
    if callable(named):
        return FunctionScorer(named, function_name(named))

    scorer = _by_name(named, survey)
    if template.has_turns and named == "json" and is_structure(template.continued(survey.answers[0])):
        return _default_for_turns(survey, template)  # which compares whole replies as JSON
    for answer in survey.answers:
        if not scorer.understands(answer):
            raise IclError(
                f"The {scorer.name} scorer can't read {answer[:80]!r}, a right answer of {task.name}. "
                "Correct that answer, or name another scorer, such as exact."
            )
    if template.has_turns and not isinstance(scorer, RegexScorer | FunctionScorer):  # those see whole replies
        return InsideForm(Form(template.continued), scorer)
    return scorer


def named_scorer(task: Task, settings: Settings) -> str | Callable[..., Any] | None:
    """The settings' scorer, or else the task's."""
    named = settings.scorer or task.scorer or None
    if named and settings.mode == "choice":
        raise IclError(
            f"{task.name} has a scorer, which reads generated replies, and `choice` generates none. "
            "Drop --icl-mode=choice, or the scorer."
        )
    # Python makes a method of a plain function that a subclass names as its scorer.
    if inspect.ismethod(named) and named.__self__ is task and not takes_reply_and_answer(named):
        return named.__func__
    return named


def _by_name(name: str, survey: Survey) -> Scorer:
    if name in _BY_NAME:
        return _BY_NAME[name](survey)
    if name.partition(":")[0] == "regex":
        return RegexScorer(name.partition(":")[2])
    script, _, function = name.rpartition(":")
    if script.endswith(".py"):
        return FunctionScorer.load(Path(script), function)
    raise IclError(f"Unknown scorer {name!r}. Choose from: {', '.join(_BY_NAME)}, regex:PATTERN, FILE.py:FUNCTION.")


def _default(survey: Survey) -> Scorer:
    if all(map(is_structure, survey.answers)):
        return JsonScorer()
    if _are_worked_solutions(survey.answers):
        return NumberScorer()
    if survey.labels and not any("\n" in label for label in survey.labels):
        return LabelScorer(survey.labels)
    return NumberScorer() if _are_quantities(survey) else ExactScorer(survey.shown)


def _default_for_turns(survey: Survey, template: Template) -> Scorer:
    form = Form(template.continued)
    if _are_worked_solutions(survey.answers):  # no reply repeats one word for word
        return InsideForm(form, NumberScorer())
    if all(map(is_structure, survey.shown)):
        return FormScorer(form, survey.labels, is_structure)
    if all(map(is_plain_number, survey.shown)):
        return FormScorer(form, (), is_plain_number)
    if form.before or form.after:  # the form shows where the answer ends
        return FormScorer(form, survey.labels, bool)
    return FormScorer(form, survey.labels, ExactScorer(survey.shown).fits)


def _are_worked_solutions(answers: list[str]) -> bool:
    """Whether each gives a number as its final answer, after some working."""
    scorer = NumberScorer()
    for answer in answers:
        has_working = final_answer(answer) != answer or (len(answer.split()) > 5 and scorer.states_last(answer))
        if not has_working or not scorer.understands(answer):
            return False
    return True


def _are_quantities(survey: Survey) -> bool:
    """Whether the answers are numbers that count by their value, and not by how they are written."""
    if not all(map(is_plain_number, survey.answers)):
        return False
    # 3.1 beside 3.10 are versions.
    decimals = [answer for answer in survey.answers if "." in answer and answer.partition(".")[2].strip("0")]
    if len(set(map(read_number, decimals))) < len(decimals):
        return False
    # From 1000 to 1,000, the task is the spelling itself.
    scorer = NumberScorer()
    respelled = 0
    for episode in survey.episodes:
        asked = read_number(episode.query)
        respelled += asked is not None and scorer.matches(asked, episode.answer, episode.query)
    return 2 * respelled <= len(survey.episodes)
