"""How a task is put into words. Data is substituted once, so braces in it stay text."""

from collections.abc import Mapping
from string import Formatter
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator

BRACES = "write a literal brace twice"


def field_names(template: str) -> list[str]:
    """Raises ValueError for anything but plain {names}."""
    try:
        parts = list(Formatter().parse(template))
    except ValueError:
        raise ValueError(f"a brace is unmatched; {BRACES}") from None
    names = []
    for _, name, form, conversion in parts:
        if name == "" or form or conversion:
            raise ValueError(f"{{{name}…}} is not a field; {BRACES}")
        if name is not None:
            names.append(name)
    return names


def _showing_a_row(answers: int) -> AfterValidator:
    """A template that shows {input} or columns, and {answer} so many times."""

    def check(template: str) -> str:
        names = field_names(template)
        if names.count("answer") != answers:
            raise ValueError("it must contain {answer} once" if answers else "it must not give the {answer} away")
        if len(names) == answers:
            raise ValueError("it must contain {input}, or a column's name in braces")
        return template

    return AfterValidator(check)


def _using(*allowed: str, required: bool = False) -> AfterValidator:
    def check(template: str) -> str:
        names, usage = field_names(template), " and ".join(f"{{{name}}}" for name in allowed)
        for name in names:
            if name not in allowed:
                raise ValueError(f"{{{name}}} is not a field; use {usage}, and {BRACES}")
        if required and len(names) != 1:
            raise ValueError(f"it must contain {usage} once")
        return template

    return AfterValidator(check)


class Wording(BaseModel):
    """A demonstration and a query may name a row's columns, as well as {input} or in its place."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    instruction: str = "Answer the last input in the same way as the examples."
    warning: str = "One example may be wrong. If the examples disagree, follow the majority."
    examples_header: str = ""
    demonstration: Annotated[str, _showing_a_row(answers=1)] = "Input: {input}\nOutput: {answer}"
    separator: str = "\n"
    query_header: str = ""
    query: Annotated[str, _showing_a_row(answers=0)] = "Input: {input}\nOutput:"
    continuation: Annotated[str, _using("answer", required=True)] = " {answer}\n"  # by default, as demonstrated
    # For `generate` under a chat template.
    reasoning: str = "Think it through step by step."
    answer_format: Annotated[str, _using("choices")] = "Give the final answer as <answer>…</answer>."
    # For the `rule-name` readout.
    rule_question: Annotated[str, _using("rules", "input")] = (
        "Which rule do the examples follow? Choose from: {rules}\nAnswer:"
    )

    @model_validator(mode="after")
    def _derive_continuation(self) -> Self:
        if "continuation" not in self.model_fields_set:
            object.__setattr__(self, "continuation", self._demonstrated_continuation())
        return self

    @property
    def columns(self) -> list[str]:
        names = field_names(self.query) + field_names(self.demonstration)
        return [name for name in dict.fromkeys(names) if name not in ("input", "answer")]

    def continued(self, answer: str) -> str:
        return self.continuation.format(answer=answer)

    def reworded(self, changes: Mapping[str, Any]) -> Wording:
        """With these changes. The query and the continuation follow a changed demonstration."""
        values = self.model_dump() | dict(changes)
        if self.continuation != self._demonstrated_continuation():  # the query is meant to differ from an example
            return Wording(**values)

        if "demonstration" in changes and "query" not in changes and self.demonstration.startswith(self.query):
            opening = _up_to_answer(values["demonstration"]).rstrip(" ")
            values["query"] = opening if field_names(opening) else self.query
        given = Wording(**values)
        del values["continuation"]
        derived = Wording(**values)
        return given if "continuation" in changes and given._continues_as_demonstrated() else derived

    def _around_answer(self) -> tuple[str | None, str]:
        """What a demonstration has between the query's last words and its answer, and what it has after it.

        The first is None if the query ends in other words than a demonstration has there.
        """
        before, after = _texts_around_answer(self.demonstration)
        query_end = _texts_around_answer(self.query + "{answer}")[0]
        lead = before.removeprefix(query_end) if before.startswith(query_end) else None
        return lead, after + self.separator

    def _demonstrated_continuation(self) -> str:
        lead, after = self._around_answer()
        if lead is None:
            lead = "" if self.query[-1].isspace() else " "
        line, line_end, _ = after.partition("\n")
        return _escaped(lead) + "{answer}" + _escaped(line + line_end)

    def _continues_as_demonstrated(self) -> bool:
        lead, after = self._around_answer()
        given_lead, given_after = _texts_around_answer(self.continuation)
        return lead in (None, given_lead) and after.startswith(given_after)


def _texts_around_answer(template: str) -> tuple[str, str]:
    """The literal text on each side of {answer}, as far as the next field."""
    texts, place = [""], 0
    for literal, name, _, _ in Formatter().parse(template):
        texts[-1] += literal
        if name == "answer":
            place = len(texts)
        if name is not None:
            texts.append("")
    return texts[place - 1], texts[place]


def _up_to_answer(template: str) -> str:
    opening = ""
    for literal, name, _, _ in Formatter().parse(template):
        opening += _escaped(literal)
        if name == "answer":
            break
        if name is not None:
            opening += f"{{{name}}}"
    return opening


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


LABEL_WORDING = Wording(
    instruction="Label the last text in the same way as the examples.",
    demonstration="Text: {input}\nLabel: {answer}",
    query="Text: {input}\nLabel:",
    answer_format="End with one of these labels in the form <answer>…</answer>: {choices}.",
)
