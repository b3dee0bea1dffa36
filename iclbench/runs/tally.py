"""How the trials of a run were answered: ties, readable replies, and the judge's agreement with the scorer."""

import pandas as pd

UNREADABLE = {
    "unanswered": "no clear answer",
    "cut_off": "cut off",
    "no_content": "no content",
    "unjudged": "verdict unreadable",
}
STATUS_WORDS = {"answered": "answered", "tie": "a tie", **UNREADABLE}


def tally(trials: pd.DataFrame) -> pd.DataFrame:
    """A row for each model and task. A cell is empty where that way of answering wasn't used."""
    rows = []
    for (model, task), group in trials.groupby(["model", "task"], sort=False):
        row = {"model": model, "task": task, "trials": len(group)}
        replies = _generated(group)
        if len(replies) < len(group):
            row["ties"] = _count(group, "tie")
        if len(replies):
            row["readable replies"] = _share(_count(replies, "answered"), len(replies))
            row |= {heading: _count(replies, status) for status, heading in UNREADABLE.items()}
        judged = replies[replies.judged.notna()]
        if len(judged):
            agrees = (judged.prediction == judged.answer) == judged.judged.astype(bool)
            row["judge agrees with scorer"] = _share(int(agrees.sum()), len(judged))
        rows.append(row)
    return pd.DataFrame(rows, dtype=object).where(pd.notna, "")


def readable(trials: pd.DataFrame) -> list[str]:
    """A sentence for each model and task that has generated replies."""
    sentences = []
    for (model, task), replies in _generated(trials).groupby(["model", "task"], sort=False):
        share = _share(_count(replies, "answered"), len(replies))
        sentence = f"{model} on {task}: {share} generated replies are readable."
        causes = []
        for status, heading in UNREADABLE.items():
            if count := _count(replies, status):
                causes.append(f"{heading}: {count:,}")
        if causes:
            sentence += f" The rest count as wrong ({'; '.join(causes)})."
        if _count(replies, "cut_off"):
            sentence += " Raise --icl-max-tokens to let replies finish."
        sentences.append(sentence)
    return sentences


def _generated(trials: pd.DataFrame) -> pd.DataFrame:
    return trials[trials.logprobs.isna()]


def _count(trials: pd.DataFrame, status: str) -> int:
    return int((trials.status == status).sum())


def _share(part: int, whole: int) -> str:
    """Rounded down, so that 100% means all."""
    return f"{part:,} of {whole:,} ({100 * part // whole}%)"
