"""Audits labels on a model that scores.

There are three kinds of evidence, and the set itself shows how much each is worth: the input's resemblance to each
class, its likelihood after each label, and each label's likelihood after other examples.
"""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .asking import Asker
from .evidence import Skill, joined, skill_of, without_leanings
from .groups import Rows
from .posterior import from_evidence
from .verdicts import Judgement

MOST_ROUNDS = 3  # of asking for labels, each with another split into folds
SETTLED = log(9)  # odds that are clear, either way
MOST_LABELS = 12  # of more classes, a group is offered only those that bear on it
MOST_RESEMBLED = 100  # rows of a class that an input is compared with


class Round(NamedTuple):
    scores: np.ndarray  # [example, label]
    prompts: list[list[int]]  # the examples that were asked about after each


class Kinds(NamedTuple):
    """Each is evidence: [example, label]."""

    resemblance: np.ndarray
    input_likelihood: np.ndarray
    label_likelihood: np.ndarray  # zero until a round has been asked


class Group:
    """Examples that are judged together, and what is known of them so far. Arrays follow `members`.

    `trust` is each row's chance of being right, for all of `rows`.
    """

    def __init__(self, rows: Rows, members: list[int], labels: list[str]) -> None:
        self.rows, self.members, self.labels = rows, members, labels
        self.checked = [row for row in members if row < rows.audited and rows.is_checkable[row]]
        self.given = self._one_hot([rows.answers[row] for row in members])
        self.input_scores = np.zeros(self.given.shape)
        self.rounds: list[Round] = []

        self._compared = list(members)
        for label in labels:
            self._compared += [row for row in rows.classes[label][:MOST_RESEMBLED] if row not in members]
        # A label's name counts as one more text of its class.
        texts = [rows.inputs[row] for row in self._compared] + [label.replace("_", " ") for label in labels]
        self._class_of_text = self._one_hot([rows.answers[row] for row in self._compared] + labels)
        self._similarities = _similarities(texts, len(members))

    def score_inputs(self, asker: Asker) -> None:
        requests = []
        for row in self.members:
            requests += [asker.score_of_input(self.rows.inputs[row], label, self.labels) for label in self.labels]
        self.input_scores = asker.run(requests).reshape(self.given.shape)

    def score_labels(self, asker: Asker, hidden: int | None) -> None:
        """One more round. The `hidden` row is shown in no prompt, since a wrong example misleads about the others."""
        requests, prompts = {}, []
        for fold in self.rows.folds(self.members, seed=len(self.rounds)):
            shown = self.rows.pairs([row for row in fold.shown if row != hidden])
            for row in fold.asked:
                requests[row] = asker.scores_of_answers(shown, self.rows.inputs[row], self.labels, self.labels)
            prompts.append([self.members.index(row) for row in fold.asked])
        self.rounds.append(Round(asker.run([requests[row] for row in self.members]), prompts))

    def evidence(self, trust: np.ndarray) -> np.ndarray:
        return joined(self._kinds(trust), self.given, trust[self.members])

    def evidence_beats_chance(self) -> bool:
        """On the labels as they are given. Among a few examples, even noise looks skilled once two are left out."""
        return any(skill.beats_chance for skill in self._skills(np.ones(len(self.rows.inputs))))

    def model_beats_chance(self, trust: np.ndarray) -> bool:
        _, *of_model = self._skills(trust)
        return any(skill.beats_chance for skill in of_model)

    def is_open(self, judgement: Judgement) -> bool:
        """Until the judge has shown its skill, and each example is clearly wrong or clearly right."""
        for row in self.checked:
            suspicion, is_expected = judgement.suspicion[row], judgement.expected[row] == self.rows.answers[row]
            if suspicion < SETTLED and not (is_expected and suspicion < -SETTLED):
                return True
        return bool(self.checked) and not judgement.supported[self.checked].any()

    def is_worth_a_round(self, trust: np.ndarray) -> bool:
        """Further rounds only steady the labels' likelihoods, which helps little where other evidence is better."""
        *others, of_rounds = self._skills(trust)
        return not self.rounds or of_rounds.lead > max(skill.lead for skill in others)

    def _skills(self, trust: np.ndarray) -> list[Skill]:
        return [skill_of(evidence, self.given, trust[self.members]) for evidence in self._kinds(trust)]

    def _kinds(self, trust: np.ndarray) -> Kinds:
        weights = trust[self.members]
        label_likelihood = np.zeros(self.given.shape)
        for scores, prompts in self.rounds:
            label_likelihood += without_leanings(scores, self.given, weights, prompts) / len(self.rounds)
        return Kinds(
            resemblance=without_leanings(self._resemblance(trust), self.given, weights),
            input_likelihood=without_leanings(self.input_scores, self.given, weights),
            label_likelihood=label_likelihood,
        )

    def _resemblance(self, trust: np.ndarray) -> np.ndarray:
        """The root of the mean similarity to each class's other texts. The root keeps near copies from ruling."""
        text_weights = np.concatenate([trust[self._compared], np.ones(len(self.labels))])
        weights = text_weights * (1 - np.eye(*self._similarities.shape))
        return np.sqrt((weights * self._similarities) @ self._class_of_text / (weights @ self._class_of_text))

    def _one_hot(self, answers: Sequence[str]) -> np.ndarray:
        return np.eye(len(self.labels))[[self.labels.index(answer) for answer in answers]]


def judge_labels(asker: Asker, rows: Rows) -> Judgement:
    """The cheapest evidence comes first, and more is asked for only where the verdict is open."""
    groups = _groups(rows)
    for group in groups:
        group.score_inputs(asker)
    judgement = _judgement(rows, groups)
    for _ in range(MOST_ROUNDS):
        trust = _trust(rows, judgement)
        open_groups = [group for group in groups if group.is_open(judgement) and group.is_worth_a_round(trust)]
        if not open_groups:
            break
        for group in open_groups:
            suspect = max(group.checked, key=lambda row: judgement.suspicion[row])
            group.score_labels(asker, hidden=suspect if judgement.suspicion[suspect] > 0 else None)
        judgement = _judgement(rows, groups)
    for group in groups:
        if group.checked and not group.evidence_beats_chance():
            judgement.set_aside(group.checked)
    return judgement


def _groups(rows: Rows) -> list[Group]:
    """Among many classes, a group is tried with its own labels, and those of the rows most like its examples."""
    if len(rows.classes) <= MOST_LABELS:
        return [Group(rows, members, sorted(rows.classes)) for members in rows.groups()]
    groups = []
    for members in rows.groups():
        audited = [row for row in members if row < rows.audited]
        nearest = [int(similarity.argmax()) for similarity in rows.index.scores_of_rows(audited)]
        labels = {rows.answers[row] for row in (*members, *nearest)}
        groups.append(Group(rows, members, sorted(labels)))
    return groups


def _judgement(rows: Rows, groups: Sequence[Group]) -> Judgement:
    """A wrong example distorts every estimate, so all is done a second time, with less trust in the suspects."""
    first = _weigh(rows, groups, np.ones(len(rows.inputs)))
    return _weigh(rows, groups, _trust(rows, first))


def _trust(rows: Rows, judgement: Judgement) -> np.ndarray:
    trust = np.ones(len(rows.inputs))
    trust[: rows.audited] = np.nan_to_num(expit(-judgement.suspicion), nan=1).clip(1e-6)
    return trust


def _weigh(rows: Rows, groups: Sequence[Group], trust: np.ndarray) -> Judgement:
    weighed, evidence, given, best, can_clear = [], [], [], [], []
    for group in groups:
        # Shared words can expose an error, but they clear no example unless the model can judge too.
        model_beats_chance = group.model_beats_chance(trust)
        for row, values in zip(group.members, group.evidence(trust), strict=True):
            if rows.is_checkable[row]:
                label = group.labels.index(rows.answers[row])
                weighed.append(row)
                evidence.append(values)
                given.append(label)
                best.append(group.labels[values.argmax() if values.max() > values[label] else label])
                can_clear.append(model_beats_chance)
    posterior = from_evidence(evidence, given, np.array(weighed) >= rows.audited)

    judgement = Judgement.unchecked(rows.answers[: rows.audited])
    for place, row in enumerate(weighed):
        if row < rows.audited:
            judgement.suspicion[row] = posterior.suspicion[place]
            judgement.supported[row] = posterior.supported[place] and can_clear[place]
            judgement.expected[row] = best[place]
    return judgement


def _similarities(texts: Sequence[str], count: int) -> np.ndarray:
    """Of the first so many texts to all. TF-IDF over parts of words lets `verifying` match `why verify identity`."""
    from sklearn.feature_extraction.text import TfidfVectorizer  # slow to import, and most runs don't need it

    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    vectors = vectorizer.fit_transform([text.strip() or "…" for text in texts])
    return (vectors[:count] @ vectors.T).toarray()
