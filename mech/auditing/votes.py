"""Audits on a model that only replies. It answers each input after several choices of other examples."""

from collections import Counter
from difflib import SequenceMatcher

import numpy as np

from iclbench.trials.answers.labels import LabelScorer, folded
from iclbench.trials.answers.scorer import Reply

from .asking import Asker
from .groups import Rows
from .posterior import from_votes
from .verdicts import Judgement

ROUNDS = 3
MOST_DISPUTED = 1 / 6  # of the examples
MOST_LABELS = 200  # that an instruction lists; of more, only a group's own


def judge_by_votes(asker: Asker, rows: Rows) -> Judgement:
    votes = _votes(asker, rows)
    weighed = [row for row in votes if rows.is_checkable[row]]
    agreeing = np.array([votes[row][rows.answers[row]] for row in weighed])
    disagreeing = np.array([votes[row].total() for row in weighed]) - agreeing
    posterior = from_votes(agreeing, disagreeing, np.array(weighed) >= rows.audited)

    winners = {row: counts.most_common(1)[0][0] for row, counts in votes.items() if counts}
    confirmed = {answer for row, answer in winners.items() if answer == rows.answers[row]}
    judgement = Judgement.unchecked(rows.answers[: rows.audited])
    checked = [row for row in weighed if row < rows.audited]
    for place, row in enumerate(weighed):
        if row < rows.audited:
            judgement.suspicion[row], judgement.supported[row] = posterior.suspicion[place], posterior.supported[place]
            judgement.expected[row] = winners.get(row, "")

    # Votes can't tell a model's steady mistakes from the set's. Where there are many, the model is the likelier cause.
    if (disagreeing > agreeing).sum() > max(1, MOST_DISPUTED * len(weighed)) or len(confirmed) < 2:
        judgement.set_aside(checked)
    # A model that leans away from a label votes against all who have it.
    if rows.labelled and (shunned := [row for row in checked if rows.answers[row] not in confirmed]):
        judgement.set_aside(shunned)
    return judgement


def _votes(asker: Asker, rows: Rows) -> dict[int, Counter[str]]:
    """For each row, how often the model gave each answer. A reply that can't be read is no vote."""
    questions, as_chat = [], asker.model.uses_chat("generate")
    for members in rows.groups():
        labels = []
        if rows.labelled:
            labels = sorted(rows.classes if len(rows.classes) <= MOST_LABELS else rows.by_answer(members))
        for seed in range(ROUNDS):
            for fold in rows.folds(members, seed):
                for row in fold.asked:
                    questions.append((row, asker.reply(rows.pairs(fold.shown), rows.inputs[row], labels, as_chat)))
    questions = list(dict.fromkeys(questions))  # among few examples, two rounds may send the same prompt
    replies = asker.model.run(request for _, request in questions)

    scorer = LabelScorer(rows.classes) if rows.labelled else None
    votes: dict[int, Counter[str]] = {row: Counter() for row, _ in questions}
    for (row, _), reply in zip(questions, replies, strict=True):
        text = asker.text_of(reply)
        vote = scorer.read(Reply(text, rows.inputs[row])) if scorer else _open_vote(text, rows.answers[row])
        if vote:
            votes[row][vote] += 1
    return votes


def _open_vote(reply: str, answer: str) -> str | None:
    """A long answer has many right wordings, so a reply that shares half of its words is no vote either way."""
    if folded(reply) == folded(answer):
        return answer
    shared = SequenceMatcher(None, folded(reply).split(), folded(answer).split()).ratio()
    return None if shared >= 0.5 else reply
