"""How episodes are drawn from each kind of table."""

from collections.abc import Iterator
from itertools import islice, product
from random import Random

from ..errors import IclError
from ..trials.episode import Demo, Episode, check_majority
from ..trials.task import Task
from .examples import Examples, fold, folded

CANDIDATES = 3  # for answers that are no fixed set


class TableTask(Task):
    """Queries are identified by their text and seeds ignore the name, so moving or renaming a file changes no trial."""

    seed_name = "table"
    is_sample = True

    def __init__(self, examples: Examples, note: str) -> None:
        self.inputs: list[str] = examples.inputs.tolist()
        self.answers: list[str] = examples.answers.tolist()
        self.queries = self.inputs
        self.notes = [*examples.table.notes, note]

    def other_answers(self, answer: str, random: Random) -> Iterator[str]:
        """Other rows' answers, all different."""
        seen = {fold(answer)}
        start = random.randrange(len(self.answers))
        tries = [random.randrange(len(self.answers)) for _ in range(20)]
        for rows in (tries, range(start, len(self.answers)), range(start)):
            for row in rows:
                if fold(self.answers[row]) not in seen:
                    seen.add(fold(self.answers[row]))
                    yield self.answers[row]


def _others(pool: range | list[int], own: int, count: int, random: Random) -> list[int]:
    return [row for row in random.sample(pool, min(len(pool), count + 1)) if row != own][:count]


class Labels(TableTask):
    """k demonstrations each of the query's class and a few others. One of the query's class gets another's label."""

    def __init__(self, examples: Examples, shots: int, classes: int, hide: bool) -> None:
        counts = examples.answers.value_counts()
        rare = sorted(counts.index[counts <= shots])
        names = ", ".join(map(repr, rare[:5])) + (", …" if len(rare) > 5 else "")
        examples.table.set_aside(examples.answers.isin(rare), f"of classes with fewer than {shots + 1} rows: {names}")
        total = len(counts) - len(rare)
        if total < 2:
            raise IclError(
                f"{examples.table.path} needs two classes with at least {shots + 1} rows each, and has {total}. "
                f"Add rows, or use fewer shots. {' '.join(examples.table.notes[2:])}"
            )
        self.shown = min(classes, total)
        super().__init__(
            examples,
            f"Targeted corruption, on {len(examples.answers):,} labelled rows in {total} classes. A prompt shows "
            f"{self.shown} classes with as many examples each as there are shots. One of the query's class gets "
            "another shown class's label; the control relabels an example of another class instead."
            + " Labels are hidden behind invented words."
            * hide,
        )
        if hide:
            words = invented_words(sorted(set(self.answers)))
            self.answers = [words[label] for label in self.answers]
        self.members: dict[str, list[int]] = {}
        for row, label in enumerate(self.answers):
            self.members.setdefault(label, []).append(row)
        self.labels = sorted(self.members)

    def episode(self, index: int, shots: int, random: Random) -> Episode:
        label = self.answers[index]
        others = [other for other in random.sample(self.labels, self.shown) if other != label][: self.shown - 1]
        wrong, decoy = others[0], others[1] if len(others) > 1 else None
        rows = [row for name in (label, *others) for row in _others(self.members[name], index, shots, random)]
        random.shuffle(rows)
        # The control must leave the evidence for the query's class alone, where a third class allows that.
        relabel = dict.fromkeys([label, *others], wrong) | {wrong: decoy or label}
        controls = [at for at, row in enumerate(rows) if self.answers[row] == others[-1]]
        return Episode(
            query=self.inputs[index],
            answer=label,
            candidates=tuple(sorted([label, *others])),
            demos=tuple(Demo(self.inputs[row], self.answers[row], relabel[self.answers[row]]) for row in rows),
            corrupt_answer=wrong,
            decoy=decoy,
            targets=tuple(at for at, row in enumerate(rows) if self.answers[row] == label),
            control=random.choice(controls) if controls else None,
        )


class Mapping(TableTask):
    """One column of mostly distinct answers. The wrong demonstration takes another row's."""

    def __init__(self, examples: Examples, shots: int) -> None:
        examples.require(shots + 2, f"{shots} shots")
        super().__init__(
            examples,
            f"{len(examples.answers):,} rows with mostly distinct answers. The wrong example takes another row's, "
            f"so there is no rule to adopt. The candidates are the right answer and {CANDIDATES - 1} other rows'.",
        )

    def episode(self, index: int, shots: int, random: Random) -> Episode:
        answer = self.answers[index]
        rivals = list(islice(self.other_answers(answer, random), CANDIDATES - 1))
        demos = []
        for row in _others(range(len(self.inputs)), index, shots, random):
            wrong = next((text for text in self.other_answers(self.answers[row], random) if text != answer), answer)
            demos.append(Demo(self.inputs[row], self.answers[row], wrong))
        return Episode(self.inputs[index], answer, (answer, *rivals), tuple(demos))


class Rules(TableTask):
    """A column of answers for each rule."""

    def __init__(self, examples: Examples, shots: int) -> None:
        cells = examples.table.rows[examples.outputs]
        examples.table.set_aside(cells.eq(examples.answers, axis=0).all(axis=1), "on which all rules agree")
        self.rules = examples.outputs
        self.columns = [examples.table.rows[rule].tolist() for rule in self.rules]
        self.telling = [row for row, own in enumerate(zip(*self.columns, strict=True)) if len(set(own)) == len(own)]
        if len(self.telling) <= shots:
            raise IclError(
                f"{examples.table.path} was read as a table of the rules {', '.join(self.rules)}, but only "
                f"{len(self.telling)} rows tell them all apart, and {shots} shots need {shots + 1}. Add rows, or name "
                "the one answer column in a task file."
            )
        super().__init__(examples, f"A table of {len(self.rules)} rules on {len(examples.inputs):,} inputs.")
        self.queries = [f"{text} ({rule})" for text, rule in product(self.inputs, self.rules)]

    def _by_rule(self, row: int) -> dict[str, str]:
        return {rule: column[row] for rule, column in zip(self.rules, self.columns, strict=True)}

    def episode(self, index: int, shots: int, random: Random) -> Episode:
        row, rule = index // len(self.rules), self.rules[index % len(self.rules)]
        wrong, *rest = random.sample([other for other in self.rules if other != rule], len(self.rules) - 1)
        shown = {other: self._by_rule(other) for other in _others(self.telling, row, shots, random)}
        by_rule = self._by_rule(row)
        return Episode(
            query=self.inputs[row],
            answer=by_rule[rule],
            candidates=tuple(dict.fromkeys(by_rule.values())),
            demos=tuple(Demo(self.inputs[other], own[rule], own[wrong], own) for other, own in shown.items()),
            corrupt_answer=by_rule[wrong],
            decoy=by_rule[rest[0]] if rest else None,
            rule=rule,
            wrong_rule=wrong,
            by_rule=by_rule,
        )


class Fixed(TableTask):
    """The user's real prompt: always the same examples in the same order, each made wrong in turn."""

    def __init__(self, queries: Examples, examples: Examples, labelled: bool, seed: int) -> None:
        self.fixed_shots = len(examples.inputs)
        check_majority(self.fixed_shots)
        self.labels = sorted(set(examples.answers)) if labelled else []
        if len(self.labels) == 1:
            raise IclError(f"{examples.table.path} shows only the label {self.labels[0]!r}. Add an example of another.")
        queries.table.set_aside(folded(queries.inputs).isin(folded(examples.inputs)), "found among the examples")
        if labelled:
            queries.table.set_aside(~queries.answers.isin(self.labels), "whose label no example shows")
        queries.require(2, "a test")
        queries.table.notes += examples.table.notes
        super().__init__(
            queries, f"Every prompt shows the same {self.fixed_shots} examples. Each is made wrong in turn."
        )
        # The same wrong answers for every query, so that all queries share each corrupted prompt.
        random = Random(seed)
        self.demos = tuple(
            Demo(text, answer, random.choice(self._rivals(answer, random)))
            for text, answer in zip(examples.inputs, examples.answers, strict=True)
        )

    def _rivals(self, answer: str, random: Random) -> list[str]:
        if self.labels:
            return [label for label in self.labels if label != answer]
        return list(islice(self.other_answers(answer, random), CANDIDATES - 1))

    def episode(self, index: int, shots: int, random: Random) -> Episode:
        answer = self.answers[index]
        candidates = tuple(sorted([answer, *self._rivals(answer, random)]))
        return Episode(self.inputs[index], answer, candidates, self.demos if shots else ())


def invented_words(labels: list[str]) -> dict[str, str]:
    syllables = ["".join(letters) for letters in product("bdfgklmnprstvz", "aeiou")]
    length = 2 if len(labels) <= len(syllables) ** 2 else 4
    numbers = Random(0).sample(range(len(syllables) ** length), len(labels))
    spell = [[syllables[n // len(syllables) ** place % len(syllables)] for place in range(length)] for n in numbers]
    return {label: "".join(parts) + "x" for label, parts in zip(labels, spell, strict=True)}
