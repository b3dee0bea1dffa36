"""A model as the judge of other models' replies."""

import re
from collections.abc import Sequence

from ...models.model import Model
from ...models.requests import Generate, Prompt
from .extraction import without_thinking

QUESTION = """A model was asked a question. Check its final answer only, not its reasoning.

<reply>
{reply}
</reply>

The right answer is: {answer}
Is the reply's final answer the same as the right answer? Say only YES or NO.
"""


def judge_replies(judge: Model, replies: Sequence[tuple[str, str]]) -> list[bool | None]:
    """For each (reply, right answer): the verdict, or None if it can't be read. The judge never sees the condition."""
    chat = judge.uses_chat("generate")
    requests = [Generate(Prompt.of(QUESTION.format(reply=r, answer=a), chat=chat), 16) for r, a in replies]
    return [read_verdict(without_thinking(result.text or "", result.thinking)) for result in judge.run(requests)]


def read_verdict(text: str) -> bool | None:
    opening = re.match(r"\W*(yes|no)\b(?!\W+or\b)", text, re.IGNORECASE)
    words = {opening[1].upper()} if opening else set(re.findall(r"\b(YES|NO)\b", text))
    return words == {"YES"} if len(words) == 1 else None
