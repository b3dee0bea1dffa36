"""Tables as CSV and LaTeX."""

import re
from typing import Any

import pandas as pd

from .blocks import Grid, markdown, plain

_LATEX = {"−": "$-$", "–": "--", "×": r"$\times$", "≠": r"$\neq$", "±": r"$\pm$", "|": r"\textbar{}"}


def looks_like_formula(text: str) -> bool:
    return bool(re.match(r"\s*[=+\-@]|[\t\r]", text)) and not re.fullmatch(r"-\d+(\.\d+)?", text)


def _inert(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, dict):
        value = ", ".join(f"{key}={inner}" for key, inner in value.items())
    if isinstance(value, str) and looks_like_formula(value):
        return f"'{value}"
    return value


def csv(table: pd.DataFrame) -> str:
    texts = {name: table[name].map(_inert) for name in table if not pd.api.types.is_numeric_dtype(table[name])}
    return table.assign(**texts).rename(columns=_inert).to_csv(index=False, lineterminator="\n")


def latex(table: pd.DataFrame) -> str:
    text = Grid(table).laid_out(lambda cell: " ".join(str(cell).split()), "latex_booktabs")
    # A row that starts with a bracket would be read as an argument of the line break before it.
    return re.sub(r"(?m)^ ([\[*])", r" {}\1", text).translate(str.maketrans(_LATEX)) + "\n"


def formatted(table: pd.DataFrame, form: str | None) -> str:
    """As csv, latex or markdown, or else for a terminal."""
    if form in ("csv", "latex"):
        return csv(table) if form == "csv" else latex(table)
    return markdown([Grid(table)]) if form else plain([Grid(table)]) + "\n"
