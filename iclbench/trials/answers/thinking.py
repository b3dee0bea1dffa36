"""Takes a model's thinking out of its reply."""

import re

from ...models.requests import Generation

_TAG = r"(?:\w{1,12}:)?(?:think|thinking|thought|reasoning|scratchpad)"
_OPENS = re.compile(
    rf"<{_TAG}>|\[THINK\]|◁think▷|<\|(?:START_THINKING|begin_of_thought)\|>|<\|channel>thought"
    r"|<\|channel\|>(?:analysis|commentary)"
    r"|(?-i:\Aanalysis(?=[A-Z][\w']{0,20},? ))",  # gpt-oss, from a server that drops special tokens
    re.IGNORECASE,
)
_CLOSES = re.compile(
    rf"</{_TAG}>|\[/THINK\]|◁/think▷|<\|(?:END_THINKING|end_of_thought)\|>|<channel\|>"
    r"|<\|channel\|>final(?:[^<]{0,20}<\|constrain\|>)?[^<]{0,20}<\|message\|>|assistantfinal",
    re.IGNORECASE,
)
_SPECIAL_TOKEN = re.compile(r"<\|\w{1,30}\|>")


def after_thinking(generation: Generation) -> str:
    """What follows the last of the thinking. If nothing does, what came before the first."""
    text = whole_characters(generation.text or "")
    ends = [match.end() for match in _CLOSES.finditer(text)]
    if ends and _SPECIAL_TOKEN.sub("", text[ends[-1] :]).strip():
        text = text[ends[-1] :]
    elif generation.thinking or (ends and not _OPENS.search(text, 0, ends[0])):
        return ""  # the text began inside the thinking
    text = _OPENS.split(text, maxsplit=1)[0]
    return _SPECIAL_TOKEN.sub("", text)


def whole_characters(text: str) -> str:
    """Half an emoji, which no file can store, becomes the replacement character."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
