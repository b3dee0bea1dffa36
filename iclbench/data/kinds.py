"""How episodes are drawn from each kind of table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from random import Random

import pandas as pd

from ..errors import IclError
from ..trials.episode import Demo, Episode, check_majority
from ..trials.task import Task
from .examples import ALTERNATIVES, OFFERED, Examples, fold, folded
from .table import listed

CANDIDATES = 3  # for answers that are no fixed set


class Rows:
    """A table's examples as plain lists, which are quicker to draw from."""

    def __init__(self, examples: Examples) -> None:
        self.inputs: list[str] = examples.inputs.tolist()
        self.answers: list[str] = examples.answers.tolist()
        self.alternatives = examples.tuples(ALTERNATIVES)
        self.offered = examples.tuples(OFFERED)
        self._fields = {name: examples.table.rows[column].tolist() for name, column in examples.fields.items()}

    def __len__(self) -> int:
        return len(self.inputs)

    def columns(self, row: int) -> dict[str, str]:
        return {name: cells[row] for name, cells in self._fields.items()}

    def right_answers(self, row: int) -> tuple[str, ...]:
        return (self.answers[row], *self.alternatives[row])

    def demo(self, row: int, wrong: str) -> Demo:
        return Demo(self.inputs[row], self.answers[row], wrong, columns=self.columns(row))

    def episode(self, row: int, candidates: Sequence[str], demos: Sequence[Demo]) -> Episode:
        return Episode(
            query=self.inputs[row],
            answer=self.answers[row],
            candidates=tuple(candidates),
            demos=tuple(demos),
            alternatives=self.alternatives[row],
            columns=self.columns(row),
        )

    def other_answers(self, right: Sequence[str], random: Random) -> Iterator[str]:
        """Rows' answers that are none of `right`, all different."""
        seen = {fold(answer) for answer in right}
        # Random rows nearly always do. Failing that, all rows are gone through, from a random one on.
        start = random.randrange(len(self))
        tries = [random.randrange(len(self)) for _ in range(20)]
        for rows in (tries, range(start, len(self)), range(start)):
            for row in rows:
                if fold(self.answers[row]) not in seen:
                    seen.add(fold(self.answers[row]))
                    yield self.answers[row]


class TableTask(Task):
    """Queries are identified by their text and seeds ignore the name, so moving or renaming a file changes no trial."""

    seed_name = "table"
    is_sample = True

    def __init__(self, examples: Examples, note: str) -> None:
        self.rows = Rows(examples)
        self.queries, self.answers = self.rows.inputs, self.rows.answers
        self.notes = [*examples.table.notes, note]


def other_rows(pool: Sequence[int], query: int, count: int, random: Random) -> list[int]:
    return [row for row in random.sample(pool, min(len(pool), count + 1)) if row != query][:count]


def option_labels(offered: Sequence[tuple[str, ...]]) -> list[str]:
    """The letters or numbers of questions' options. There are none if answers are the options' own texts."""
    labels = set().union(*set(offered))
    return sorted(labels) if len(labels) <= 2 * max(map(len, offered)) else []


class Labels(TableTask):
    """k demonstrations each of the query's class and a few others. One of the query's class gets another's label."""

    labelled = True

    def __init__(self, examples: Examples, shots: int, classes: int, hide: bool) -> None:
        table, counts = examples.table, examples.answers.value_counts()
        rare = sorted(counts.index[counts <= shots])
        table.set_aside(examples.answers.isin(rare), f"of classes with fewer than {shots + 1} rows: {listed(rare)}")
        labels = set(counts.index) - set(rare)
        if len(labels) > 1 and ALTERNATIVES in table.rows:
            pairs = zip(examples.answers, examples.tuples(ALTERNATIVES), strict=True)
            has_all = [labels <= {answer, *others} for answer, others in pairs]
            table.set_aside(pd.Series(has_all, index=table.rows.index), "for which every class is right")
        total = examples.answers.nunique()
        if total < 2:
            raise table.refusal(
                f"{table.path} needs two classes with at least {shots + 1} rows each, and has {total}. "
                "Add rows, or use fewer shots."
            )
        self.shown = min(classes, total)
        note = (
            f"{len(table.rows):,} rows in {total} classes: {listed(sorted(examples.answers.unique()))}. A prompt shows "
            f"{self.shown} classes, with as many examples each as there are shots."
        )
        if hide:
            examples.replace_answers(invented_words(sorted(examples.answers.unique())))
            note += " Labels are hidden behind invented words."
        super().__init__(examples, note)
        self.members: dict[str, list[int]] = {}
        for row, label in enumerate(self.answers):
            self.members.setdefault(label, []).append(row)
        self.labels = sorted(self.members)

    def episode(self, index: int, shots: int, random: Random) -> Episode:
        label, right = self.answers[index], self.rows.right_answers(index)
        drawn = random.sample(self.labels, min(len(self.labels), self.shown + len(right) - 1))
        others = [other for other in drawn if other not in right][: self.shown - 1]
        wrong = others[0]
        decoy = others[1] if len(others) > 1 else None
        rows = []
        for name in (label, *others):
            rows += other_rows(self.members[name], index, shots, random)
        random.shuffle(rows)

        demos = []
        for row in rows:
            # The control must leave the evidence for the query's class alone, where a third class allows that.
            preferred = (decoy or label) if self.answers[row] == wrong else wrong
            right_answers = self.rows.right_answers(row)
            shown_when_wrong = next(text for text in (preferred, *others, *self.labels) if text not in right_answers)
            demos.append(self.rows.demo(row, shown_when_wrong))
        controls = [place for place, demo in enumerate(demos) if demo.answer == others[-1]]
        return replace(
            self.rows.episode(index, sorted([label, *others]), demos),
            corrupt_answer=wrong,
            decoy=decoy,
            targets=tuple(place for place, demo in enumerate(demos) if demo.answer == label),
            control=random.choice(controls) if controls else None,
        )


class Questions(TableTask):
    """Multiple choice. Each question offers all its options, and the wrong demonstration picks another of its own."""

    def __init__(self, examples: Examples, shots: int) -> None:
        examples.require(shots + 2, f"{shots} shots")
        super().__init__(examples, f"{len(examples.answers):,} multiple-choice questions, each with all its options.")
        self.labels = option_labels(self.rows.offered)

    def episode(self, index: int, shots: int, random: Random) -> Episode:
        demos = []
        for row in other_rows(range(len(self.rows)), index, shots, random):
            wrong = random.choice([option for option in self.rows.offered[row] if option != self.answers[row]])
            demos.append(self.rows.demo(row, wrong))
        return self.rows.episode(index, self.rows.offered[index], demos)


class Mapping(TableTask):
    """One column of mostly distinct answers. The wrong demonstration takes another row's."""

    open_answers = True

    def __init__(self, examples: Examples, shots: int) -> None:
        examples.require(shots + 2, f"{shots} shots")
        super().__init__(
            examples, f"{len(examples.answers):,} rows with open answers. A wrong example takes another row's answer."
        )

    def episode(self, index: int, shots: int, random: Random) -> Episode:
        rows, answer = self.rows, self.answers[index]
        rivals = list(islice(rows.other_answers(rows.right_answers(index), random), CANDIDATES - 1))
        demos = []
        for row in other_rows(range(len(rows)), index, shots, random):
            others = rows.other_answers(rows.right_answers(row), random)
            demos.append(rows.demo(row, next((text for text in others if text != answer), answer)))
        return rows.episode(index, (answer, *rivals), demos)


class Rules(TableTask):
    """A column of answers for each rule."""

    def __init__(self, examples: Examples, shots: int) -> None:
        table, self.rules = examples.table, examples.outputs
        table.set_aside(table.rows[self.rules].eq(examples.answers, axis=0).all(axis=1), "on which all rules agree")
        self.cells: list[tuple[str, ...]] = list(table.rows[self.rules].itertuples(index=False, name=None))
        # Only a row on which all rules differ can be an example.
        self.distinguishing = [row for row, answers in enumerate(self.cells) if len(set(answers)) == len(answers)]
        if len(self.distinguishing) <= shots:
            raise table.refusal(
                f"{table.path}: only {len(self.distinguishing)} rows tell the rules {listed(self.rules)} all apart, "
                f"and {shots} shots need {shots + 1}. Add rows, or name one answer column."
            )
        super().__init__(examples, f"A table of {len(self.rules)} rules on {len(examples.inputs):,} inputs.")
        self.queries = [f"{text} ({rule})" for text, rule in product(self.rows.inputs, self.rules)]
        self.answers = [answer for answers in self.cells for answer in answers]

    def _by_rule(self, row: int) -> dict[str, str]:
        return dict(zip(self.rules, self.cells[row], strict=True))

    def episode(self, index: int, shots: int, random: Random) -> Episode:
        row, rule_number = divmod(index, len(self.rules))
        rule = self.rules[rule_number]
        wrong, *rest = random.sample([other for other in self.rules if other != rule], len(self.rules) - 1)
        demos = []
        for other in other_rows(self.distinguishing, row, shots, random):
            answers = self._by_rule(other)
            demos.append(
                Demo(self.rows.inputs[other], answers[rule], answers[wrong], answers, self.rows.columns(other))
            )
        by_rule = self._by_rule(row)
        return Episode(
            query=self.rows.inputs[row],
            answer=by_rule[rule],
            candidates=tuple(dict.fromkeys(by_rule.values())),
            demos=tuple(demos),
            corrupt_answer=by_rule[wrong],
            decoy=by_rule[rest[0]] if rest else None,
            rule=rule,
            wrong_rule=wrong,
            by_rule=by_rule,
            columns=self.rows.columns(row),
        )


class SameExamples(TableTask):
    """Always the same examples in the same order, each made wrong in turn. Subclasses set `demos`."""

    def rivals(self, right: Sequence[str], offered: Sequence[str], random: Random) -> list[str]:
        if offered or self.labels:
            return [label for label in offered or self.labels if label not in right]
        return list(islice(self.rows.other_answers(right, random), CANDIDATES - 1))

    def episode(self, index: int, shots: int, random: Random) -> Episode:
        rivals = self.rivals(self.rows.right_answers(index), self.rows.offered[index], random)
        return self.rows.episode(index, sorted([self.answers[index], *rivals]), self.demos if shots else ())


class Fixed(SameExamples):
    """The examples of a user's prompt, given as a table."""

    def __init__(self, queries: Examples, examples: Examples, labelled: bool, seed: int) -> None:
        shown = Rows(examples)
        self.fixed_shots, self.labelled = len(shown), labelled
        check_majority(self.fixed_shots)
        queries.table.set_aside(folded(queries.inputs).isin(folded(examples.inputs)), "found among the examples")
        if labelled:
            self.labels = sorted(set(shown.answers))
            if len(self.labels) == 1:
                path = examples.table.path
                raise IclError(f"{path} shows only the label {self.labels[0]!r}. Add an example of another.")
            queries.table.set_aside(~queries.answers.isin(self.labels), "whose label no example shows")
        queries.require(2, "a test")
        queries.table.notes += examples.table.notes
        super().__init__(
            queries, f"{len(queries.answers):,} test rows. Every prompt shows the same {self.fixed_shots} examples."
        )
        if queries.are_questions:
            self.labels = option_labels(self.rows.offered)
        self.open_answers = not labelled and not queries.are_questions

        # The same wrong answers for every query, so that all queries share each corrupted prompt.
        random, demos = Random(seed), []
        for row in range(len(shown)):
            rivals = self.rivals(shown.right_answers(row), shown.offered[row], random)
            if not rivals:
                number = examples.table.rows.index[row]
                raise IclError(
                    f"{examples.table.path}, row {number}: every answer is right, so it can't be made wrong."
                )
            demos.append(shown.demo(row, random.choice(rivals)))
        self.demos = tuple(demos)


def invented_words(labels: list[str]) -> dict[str, str]:
    syllables = ["".join(letters) for letters in product("bdfgklmnprstvz", "aeiou")]
    length = 2 if len(labels) <= len(syllables) ** 2 else 4
    numbers = Random(0).sample(range(len(syllables) ** length), len(labels))
    words = {}
    for label, number in zip(labels, numbers, strict=True):
        word = ""
        for _ in range(length):
            number, digit = divmod(number, len(syllables))
            word += syllables[digit]
        words[label] = word + "x"
    return words
