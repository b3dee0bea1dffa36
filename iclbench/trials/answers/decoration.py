"""The markup and punctuation that a model puts around an answer."""

import re

_PAIRS = (
    *((mark, mark) for mark in ("```", "**", "__", "$$", "*", "_", "`", "$", '"', "'")),
    ("“", "”"),
    ("‘", "’"),
    ("«", "»"),
    ("「", "」"),
    (r"\(", r"\)"),
    (r"\[", r"\]"),
    (r"\text{", "}"),
    (r"\textbf{", "}"),
    (r"\mathrm{", "}"),
    (r"\mathbf{", "}"),
)
_MOST_LAYERS = 6


def peeled(text: str) -> list[str]:
    """The text, and what is left as each layer comes off: quotes, emphasis, math delimiters, a full stop."""
    layers = [text.strip()]
    while len(layers) < _MOST_LAYERS and (inner := _inside(layers[-1]).strip()):
        layers.append(inner)
    return layers


def _inside(text: str) -> str:
    for opening, closing in _PAIRS:
        if text.startswith(opening) and text.endswith(closing):
            return text[len(opening) : -len(closing)]
    if text.endswith((".", "。")) and not text.endswith(".."):
        return text[:-1]
    return ""


def without_emoji(text: str) -> str:
    """Without pictures, or what is left of half of one. A cross or a thumb may be a verdict, so they stay."""
    return re.sub(r"[\U0001F600-\U0001F64A\u2705\u2714\ufe0f\ufffd]", "", text)
