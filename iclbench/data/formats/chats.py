"""Fine-tuning files, in which each row is a conversation. Its last exchange is the input and the answer."""

from typing import Any

from ..table import Table

USER, ASSISTANT, SYSTEM, EARLIER = "user", "assistant", "system", "earlier turns"  # the columns that they give
ROLES = {
    "system": SYSTEM,
    "developer": SYSTEM,
    "user": USER,
    "human": USER,  # ShareGPT's names
    "gpt": ASSISTANT,
    "assistant": ASSISTANT,
    "tool": "tool",
}


class UnusableConversation(Exception):
    """Why a row is set aside."""


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and "content" in value and str(value.get("role")) in ROLES


def text_of(content: Any) -> str | None:
    """A message's content, which may be a list of parts. None if it isn't all text."""
    if isinstance(content, str):
        return content
    if not isinstance(content, list) or not content:
        return None
    texts = []
    for part in content:
        if not isinstance(part, dict) or part.get("type") != "text" or not isinstance(part.get("text"), str):
            return None
        texts.append(part["text"])
    return "\n".join(texts)


def conversation_key(record: dict[str, Any]) -> str | None:
    for key, turns in record.items():
        if isinstance(turns, list) and turns and all(isinstance(turn, dict) and _role(turn) for turn in turns):
            return key
    return None


def as_columns(record: dict[str, Any], key: str) -> dict[str, Any]:
    roles, texts = [], []
    for turn in record[key]:
        text = text_of(turn.get("content", turn.get("value")))
        if text is None:
            raise UnusableConversation("with a turn that isn't text")
        roles.append(_role(turn))
        texts.append(text)
    if roles[-1] == USER:  # the answer may be in another column
        roles.append(ASSISTANT)
        texts.append("")
    if roles[-2:] != [USER, ASSISTANT]:
        raise UnusableConversation("with no user's turn before the answer")

    system, earlier = [], []
    for role, text in zip(roles[:-2], texts[:-2], strict=True):
        if role == SYSTEM:
            system.append(text)
        else:
            earlier.append(f"{role}: {text}")
    columns = {name: value for name, value in record.items() if name != key}
    return columns | {SYSTEM: "\n".join(system), EARLIER: "\n".join(earlier), USER: texts[-2], ASSISTANT: texts[-1]}


def take_out_shared_turns(table: Table) -> None:
    """What all conversations begin with is a prompt, not data. Where they differ, it stays as a column."""
    is_unanswered = table.rows[ASSISTANT] == ""
    if not is_unanswered.all():
        table.set_aside(is_unanswered, "with no answer")
    for name in (SYSTEM, EARLIER):
        if name in table.rows and table.rows[name].nunique() == 1:
            text = table.rows.pop(name).iloc[0]
            if name == SYSTEM:
                table.system_message = text
            elif text:
                table.note("the earlier turns, which all rows share, are not used. A run takes them as --icl-prompt.")


def _role(turn: dict[str, Any]) -> str | None:
    return ROLES.get(str(turn.get("role", turn.get("from"))))
