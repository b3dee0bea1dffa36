"""A model as the judge of other models' replies."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...models.model import Model
from ...models.requests import Generate, Generation, Prompt
from .thinking import after_thinking

QUESTION = """A model was asked a question. Check its final answer only, not its reasoning.

<reply>
{reply}
</reply>

The right answer is: {answer}
Is the reply's final answer the same as the right answer? Say only YES or NO.
"""
VERDICT_TOKENS = 16
# The fixed form: a line that holds YES or NO and nothing else, but for markup and a heading such as "Answer:".
_VERDICT = re.compile(r"[\W_]*+(?:(?:final )?(?:answer|verdict)[\W_]++)?(yes|no)[*_`\"'.!\s]*+(?:</\w+>)?", re.I)


@dataclass(frozen=True, slots=True)
class Case:
    """All that the judge is shown. It never sees the condition."""

    reply: str
    right_answers: Sequence[str]


def judge_replies(judge: Model, cases: Sequence[Case]) -> list[bool | None]:
    """A verdict for each case, or None where the judge gave none in the fixed form."""
    chat = judge.uses_chat("generate")
    requests = [Generate(Prompt.of(_question(case), chat=chat), VERDICT_TOKENS) for case in cases]
    return [read_verdict(generation) for generation in judge.run(requests)]


def read_verdict(generation: Generation) -> bool | None:
    text = after_thinking(generation)
    lines = text.split("\n")
    if generation.cut_off:
        lines.pop()  # "NO" may be the start of "NO difference"
    verdicts = {match[1].upper() for line in lines if (match := _VERDICT.fullmatch(line))}
    if not verdicts:
        return None
    # The other word anywhere else may be a change of mind.
    verdicts |= {word.upper() for word in re.findall(r"\b(?:(?i:yes)|NO)\b|\b(?i:no)\b(?! \w)", text)}
    return verdicts == {"YES"} if len(verdicts) == 1 else None


def _question(case: Case) -> str:
    answer = "\nThis is right too: ".join(case.right_answers)
    # A reply must not be able to close its own quotation, and go on as if it were us.
    return QUESTION.format(reply=re.sub(r"(?i)<(/?reply)>", r"[\1]", case.reply), answer=answer)
