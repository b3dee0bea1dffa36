"""How the trials of a run were answered: ties, missing answers, and the judge's agreement with extraction."""

import pandas as pd

from ..trials.answers.extraction import normal

HEADINGS = {
    "tie": "ties",
    "unanswered": "no answer found",
    "cut_off": "cut off",
    "no_content": "no content",
    "unjudged": "verdict unreadable",
}


def tally(trials: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (model, task), own in trials.groupby(["model", "task"], sort=False):
        row = {"model": model, "task": task, "trials": len(own)}
        shown = list(HEADINGS)[:1] if own.logprobs.notna().any() else list(HEADINGS)[1:]
        row |= {HEADINGS[status]: int((own.status == status).sum()) for status in shown}
        judged = own[own.judged.notna()]
        if len(judged):
            found = zip(judged.prediction, judged.answer, judged.judged, strict=True)
            agreed = sum(
                (isinstance(p, str) and normal(p) == normal(answer)) == verdict for p, answer, verdict in found
            )
            row["judge agrees with extraction"] = f"{agreed} of {len(judged)} ({agreed / len(judged):.0%})"
        rows.append(row)
    return pd.DataFrame(rows)
