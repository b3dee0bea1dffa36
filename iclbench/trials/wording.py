"""How a task is put into words. Data is substituted once, so braces in it stay text."""

from string import Formatter
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict


def _template(*required: str, optional: tuple[str, ...] = ()) -> AfterValidator:
    def check(text: str) -> str:
        usage = " and ".join(f"{{{name}}}" for name in required + optional)
        try:
            fields = [(name, form, cast) for _, name, form, cast in Formatter().parse(text) if name is not None]
        except ValueError:
            raise ValueError(f"a brace is unmatched; use {usage}, and write a literal brace twice") from None
        for name, form, cast in fields:
            if name not in required + optional or form or cast:
                raise ValueError(f"{{{name}}} is not a field; use {usage}, and write a literal brace twice")
        for name in required:
            if [field[0] for field in fields].count(name) != 1:
                raise ValueError(f"it must contain {{{name}}} once")
        return text

    return AfterValidator(check)


class Wording(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    instruction: str = "Answer the last input in the same way as the examples."
    warning: str = "One example may be wrong. If the examples disagree, follow the majority."
    examples_header: str = ""
    demonstration: Annotated[str, _template("input", "answer")] = "Input: {input}\nOutput: {answer}"
    separator: str = "\n"
    query_header: str = ""
    query: Annotated[str, _template("input")] = "Input: {input}\nOutput:"
    continuation: Annotated[str, _template("answer")] = " {answer}\n"
    # For `generate` under a chat template.
    reasoning: str = "Think it through step by step."
    answer_format: Annotated[str, _template(optional=("choices",))] = "Give the final answer as <answer>…</answer>."
    # For the `rule-name` readout.
    rule_question: Annotated[str, _template(optional=("rules", "input"))] = (
        "Which rule do the examples follow? Choose from: {rules}\nAnswer:"
    )

    def continued(self, answer: str) -> str:
        return self.continuation.format(answer=answer)
