"""promptfoo's tests, whose expected answers are assertions such as `icontains: late`."""

import json
import re
from typing import Any

import pandas as pd

from ...errors import IclError
from ..table import Table, cell_text

EXPECTED = re.compile(r"__expected\d*")
# A colon alone doesn't make an assertion: "Note: late" is an answer.
ASSERTION = re.compile(
    r"(?P<type>(?:not-)?(?:equals|i?contains(?:-[a-z]+)?|is-[a-z-]+|starts-with|regex|javascript|python|ruby|fn|eval"
    r"|file|webhook|similar|grade|llm-rubric|g-eval|model-graded-[a-z]+|factuality|answer-relevance|context-[a-z]+"
    r"|classifier|moderation|levenshtein|rouge-n|bleu|gleu|meteor|latency|cost|perplexity(?:-score)?))"
    r"(?:\([\d.]+\))?(?::\s*(?P<value>.*)|(?<=-json)|(?<=-xml)|(?<=-sql)|(?<=-html)|(?<=-refusal))",
    re.DOTALL,
)
OTHER_CHECK = "fn:"  # stands for assertions that no one answer can replace


def is_test(record: dict[str, Any]) -> bool:
    return isinstance(record.get("vars"), dict) and isinstance(record.get("assert", []), list)


def as_columns(test: dict[str, Any]) -> dict[str, Any]:
    """A test of a YAML or JSON file, as the row that it would be in promptfoo's CSV files."""
    columns = dict(test["vars"])
    for key, value in test.items():
        if key not in ("vars", "assert"):
            columns[f"__{key}"] = value
    assertions = [assertion for assertion in test.get("assert", []) if isinstance(assertion, dict)]
    if len(assertions) > 1:
        columns["__expected"] = OTHER_CHECK
    elif assertions:
        kind, value = str(assertions[0].get("type")), assertions[0].get("value")
        text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else cell_text(value)
        columns["__expected"] = f"{kind}: {text}" if ASSERTION.fullmatch(f"{kind}:") else OTHER_CHECK
    return columns


def is_setting(column: str) -> bool:
    """Columns such as __description, which promptfoo never puts in a prompt."""
    return column.startswith(("__description", "__metadata", "__metric", "__threshold"))


def holds_assertions(table: Table, column: str) -> bool:
    are_checks = table.rows[column].head(200).str.match("(equals|i?contains|llm-rubric):")
    return bool(EXPECTED.fullmatch(column) or are_checks.mean() > 0.5)


def take_answers(table: Table, column: str, scorer: str | None) -> None:
    """Replace each assertion by the answer that it expects."""
    answers, is_other_check = [], []
    for number, cell in table.rows[column].items():
        assertion = ASSERTION.fullmatch(cell)
        kind = assertion["type"] if assertion else "equals"
        if kind in ("contains", "icontains") and not scorer:
            raise IclError(
                f"{table.path}, row {number}: {column} holds promptfoo's assertion {kind!r}, not an answer. "
                "Say how its text is to be matched: --icl-scorer=contains, or label or exact, which are stricter."
            )
        answers.append((assertion["value"] or "") if assertion else cell)
        is_other_check.append(kind not in ("equals", "contains", "icontains"))
    table.rows = table.rows.assign(**{column: answers})
    why = "whose assertions are not a single equals, contains or icontains"
    table.set_aside(pd.Series(is_other_check, index=table.rows.index), why)
