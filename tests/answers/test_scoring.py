"""Scorers on whole studies: which one is chosen, what it is shown, and what is recorded."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from iclbench import Demo, Episode, IclError, Task, Trial, load_study, load_task
from iclbench.models.backend import Backend
from iclbench.models.model import Model
from iclbench.models.requests import Generate, Generation
from iclbench.models.spec import Spec
from iclbench.runs.tally import readable, tally
from iclbench.trials.answers.scorers import scorer_for
from iclbench.trials.record import frame
from iclbench.trials.settings import preset

WORDS = ["oak", "elm", "fir", "ash", "yew", "box", "bay", "fig"]


class Replying(Backend):
    """Replies to the last of its queries that the prompt holds, and stops where it is told to."""

    def __init__(self, replies, chat):
        super().__init__(Spec("replying", "stub", {"chat": str(chat).lower()}))
        self.replies = replies

    def compute(self, batch):
        return [self.reply(request) for request in batch]

    def reply(self, request):
        if not isinstance(request, Generate):
            return [-float(place) for place, _ in enumerate(request.continuations)]
        text = self.replies[max(self.replies, key=request.prompt.text.rfind)]
        for stop in request.stop:
            text = text.partition(stop)[0]
        return Generation(text, False)


def replying(replies, chat=True):
    return Model(Replying(replies, chat))


def table(answers, inputs=None):
    inputs = inputs or [f"<{number}>" for number in range(len(answers))]
    with open("rows.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("input", "output"), *zip(inputs, answers, strict=True)])
    return "rows.csv"


def answered(answers, replies, inputs=None, chat=True, **changes):
    """The clean trials of a table of these answers, in its order."""
    inputs = inputs or [f"<{number}>" for number in range(len(answers))]
    model = replying(dict(zip(inputs, replies, strict=True)), chat)
    trials = load_study(model, table(answers, inputs), **{"mode": "generate", **changes}).clean()
    return trials.set_index("query_id").loc[inputs]


def worked(number):
    return f"Half of {2 * number} is {2 * number}/2 = {number}.\n#### {number}"


@pytest.mark.parametrize(
    ("answers", "name"),
    [
        (["good", "bad"] * 5, "label"),
        (["0", "1"] * 5, "label"),
        (WORDS, "exact"),
        ([f"${number},250.5" for number in range(1, 9)], "number"),
        ([worked(number) for number in range(8)], "number"),
        ([f"Take {number + 2} and remove 2. The answer is {number}." for number in range(8)], "number"),
        ([f"0{number}139" for number in range(8)], "exact"),
        ([f"{number} kg" for number in range(8)], "exact"),
        ([f"3.{number}" for number in range(1, 12)], "exact"),
        ([json.dumps({"tree": word}) for word in WORDS], "json"),
    ],
)
def test_the_default_follows_from_the_answers(here, answers, name):
    assert scorer_for(load_task(table(answers)), preset()).name == name


def test_the_defaults_of_the_built_in_tasks():
    assert [scorer_for(load_task(name), preset()).name for name in ("operator", "fake-word")] == ["number", "label"]


@pytest.mark.parametrize("form", ["{}", "<answer>{}</answer>"])
@pytest.mark.parametrize(
    ("ask", "answer"),
    [
        ("They felled the {} today", "{}"),
        ("{}", "{upper}"),
        ("{}.", "{}"),
        ("{number}000", "{number},000"),
        ('{{"tree": "{}", "age": 3}}', '{{"tree": "{}"}}'),
    ],
)
def test_an_echo_scores_nothing(here, form, ask, answer):
    inputs = [ask.format(word, number=number) for number, word in enumerate(WORDS, 1)]
    answers = [answer.format(word, upper=word.upper(), number=number) for number, word in enumerate(WORDS, 1)]
    assert not answered(answers, [form.format(text) for text in inputs], inputs).correct.any()
    assert answered(answers, [form.format(text) for text in answers], inputs).correct.all()


def test_the_user_can_say_that_case_does_not_matter(here):
    assert answered([word.upper() for word in WORDS], WORDS, scorer="exact:ignore-case").correct.all()


@pytest.mark.parametrize("chat", [True, False])
def test_answers_of_several_lines(here, chat):
    poems = [f"the {word}\nin the rain" for word in WORDS]
    invented = "\nInput: more\nOutput: the end\nof it"
    assert answered(poems, poems if chat else [f" {poem}{invented}" for poem in poems], chat=chat).correct.all()
    assert not answered(poems, [poem.partition("\n")[0] for poem in poems], chat=chat).correct.any()

    replies = [f"That is {number + 1} less 1.\n#### {number if number % 2 else 99}{invented}" for number in range(8)]
    trials = answered([worked(number) for number in range(8)], replies, chat=chat)
    assert trials.correct.tolist() == [False, True] * 4
    assert trials.answer.iloc[1] == worked(1)


def test_raw_text_sheds_what_the_examples_put_around_an_answer(here):
    Path("task.toml").write_text(f'data = "{table(WORDS)}"\ndemonstration = "{{input}} => [{{answer}}];"')
    model = replying({f"<{number}>": f"{word}];\n<9> => [" for number, word in enumerate(WORDS)}, chat=False)
    assert load_study(model, "task.toml").clean().correct.all()


def test_any_alternative_is_right(here):
    rows = [{"input": f"<{number}>", "output": [word, f"{word} tree"]} for number, word in enumerate(WORDS)]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert load_study(replying({row["input"]: row["output"][1] for row in rows}), "rows.jsonl").clean().correct.all()


def test_half_an_emoji_can_be_stored(here):
    study = load_study(replying({"": "<answer>oak \ud83d</answer>"}), table(WORDS))
    assert set(study.clean().prediction) == {"oak \ufffd"}
    assert all(record.model_dump_json() for record in study.records.values())


PIECES = [
    "<answer>",
    "</answer>",
    "\\boxed{",
    "}",
    "The answer is ",
    "not ",
    " or ",
    ". ",
    "\n",
    "Input: ",
    " = ",
    "so ",
]
SETS = {
    "label": ["red", "dark red", "blue", "Blue!"],
    "number": ["4", "-4", "0.5", "50%"],
    "exact": ["Oak", "oak", "red oak", "oak."],
    "json": ['{"a": 1}', '{"a":1.0}', "[]", "[1]"],
    "contains": ["oak", "red oak", "elm", "4"],
    r"regex:is (\w+)": ["oak", "elm", "4", "not"],
}


class Listed(Task):
    name = "listed"

    def __init__(self, answers):
        self.queries = self.answers = answers

    def episode(self, index, shots, random):
        answer, rival = self.answers[index], self.answers[index - 1]
        return Episode("What?", answer, (answer, rival), (Demo("Which?", answer, rival),) * shots)


@pytest.mark.parametrize("scorer", SETS)
@given(data=st.data())
def test_what_is_read_does_not_depend_on_the_right_answer(scorer, data):
    reply = "".join(
        data.draw(st.lists(st.sampled_from(PIECES + 3 * SETS[scorer]) | st.text("aA4-., é", max_size=2), max_size=6))
    )
    trials = load_study(replying({"": reply}), Listed(SETS[scorer]), scorer=scorer).clean()
    assert trials.answer.nunique() == 4
    assert len(trials[["prediction", "status"]].drop_duplicates()) == 1


@pytest.mark.parametrize("piece", ["<answer>", "\\boxed{", "Input: a\n", "1,", "it is 4 ", " ", '"', "*", "answer:\n"])
def test_a_huge_reply_is_read(here, piece):
    """At this size, work that grew with the square of the length would never finish."""
    for answers in (["4", "5", "6", "7", "8", "9"], ["4", "x"] * 5, ["4", *WORDS]):
        study = load_study(replying({"": piece * (100_000 // len(piece)) + "\n<answer>4</answer>"}), table(answers))
        study = replace(study, settings=study.settings.updated(mode="generate"))
        assert study.answer([Trial(study.episodes()[0])]).prediction.tolist() == ["4"]


def test_naming_a_scorer_generates_and_settings_win(here):
    Path("task.toml").write_text(f'data = "{table(["good", "bad"] * 5)}"\nscorer = "exact"')
    model = replying({"": "GOOD"})
    assert load_study(model, "rows.csv").mode == "choice"
    assert load_study(model, "task.toml").clean().correct.sum() == 0
    assert load_study(model, "task.toml", scorer="label").clean().correct.sum() == 5


def backwards(reply, answer):
    return reply[::-1] == answer if reply.isalpha() else None


def test_a_function_as_the_scorer(here):
    Path("mine.py").write_text(
        "def backwards(reply, answer):\n return reply[::-1] == answer if reply.isalpha() else None"
    )
    replies = ["kao", "<think>no</think>So <answer>mle</answer>", "fir", *["?"] * 5]
    for scorer in ("mine.py:backwards", backwards):
        trials = answered(WORDS, replies, scorer=scorer)
        assert trials.correct.tolist() == [True, True, *[False] * 6]
        assert trials.status.tolist() == ["answered"] * 3 + ["unanswered"] * 5

    class Mirrored(Listed):
        scorer = backwards

    assert load_study(replying({"": "kao"}), Mirrored(WORDS)).clean().correct.sum() == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scorer": "fuzzy"}, "Unknown scorer 'fuzzy'. Choose from: label, exact"),
        ({"scorer": "regex:("}, "is no regular expression"),
        ({"scorer": "regex"}, "needs a pattern"),
        ({"scorer": "absent.py:score"}, "no file absent.py"),
        ({"scorer": "mine.py:absent"}, "defines no function called 'absent'"),
        ({"scorer": "mine.py:one"}, r"must take \(reply, answer\)"),
        ({"scorer": "broken.py:score"}, "broken.py failed with SyntaxError"),
        ({"scorer": "exact", "mode": "choice"}, "Drop --icl-mode=choice"),
        ({"scorer": "number"}, "can't read 'many'"),
        ({"scorer": "json"}, "can't read 'many'"),
    ],
)
def test_a_scorer_that_cannot_work_is_refused_without_a_model(here, changes, message):
    Path("mine.py").write_text("def one(reply): ...")
    Path("broken.py").write_text("def")
    task = load_task(table(["1", "2", "3", "many", "5", "6"]))
    with pytest.raises(IclError, match=message):
        scorer_for(task, preset().updated(**changes))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda reply, answer: int(reply), "failed with ValueError: .* on the reply 'oak'"),
        (lambda *_: "no", "returned 'no'"),
    ],
)
def test_a_function_that_fails_gives_a_short_error(here, function, message):
    with pytest.raises(IclError, match=message):
        answered(WORDS, ["oak"] * 8, scorer=function)


def predictions_under_prompt(form, answers, replies, **changes):
    messages = []
    for number, answer in enumerate(answers[:4]):
        messages += [{"role": "user", "content": f"Case {number}"}, {"role": "assistant", "content": form % answer}]
    Path("prompt.json").write_text(json.dumps([*messages, {"role": "user", "content": "{{input}}"}]))
    trials = answered(answers, replies + ["?"] * (len(answers) - len(replies)), prompt="prompt.json", **changes)
    return trials.prediction.fillna("unreadable").tolist()[: len(replies)]


def test_replies_to_turns_are_held_to_the_examples_form(here):
    labels, form = ["good", "bad"] * 5, '{"mood": "%s", "v": 1}'
    replies = ['{"v":1,\n"mood":"bad"}', '{"mood": "Bad", "v": 1}', '{"mood": "bad"}', "bad", "So: " + form % "bad"]
    assert predictions_under_prompt(form, labels, replies) == ["bad", *["unreadable"] * 4]

    replies = ['{"mood": "bad", "sure": 0.6}', '{"mood": "bad", "sure": "no"}']
    assert predictions_under_prompt('{"mood": "%s", "sure": 0.9}', labels, replies) == ["bad", "unreadable"]

    replies = [" bad\n", "Bad.", "It is bad", "<answer>bad</answer>"]
    assert predictions_under_prompt("%s", labels, replies) == ["bad", *["unreadable"] * 3]
    assert predictions_under_prompt("%s", labels, replies, scorer="label") == ["bad"] * 4

    replies = ['{"tree":"a \\"fir\\""}', '{"tree": "oak", "sure": true}', '{"tree": ["oak"]}']
    assert predictions_under_prompt('{"tree": "%s"}', WORDS, replies) == ['a "fir"', "unreadable", "unreadable"]
    assert predictions_under_prompt("Tree: %s.", WORDS, ["Tree:  oak.", "oak"]) == ["oak", "unreadable"]


def test_the_share_of_readable_replies_counts_only_generated_ones(here):
    model = replying({"<0>": "good"} | {f"<{number}>": "Hard to say" for number in range(1, 10)})
    task = table(["good", "bad"] * 5)
    chosen = load_study(replying({}, chat=False), task, mode="choice").clean().assign(model=model.name)
    trials = pd.concat([chosen, load_study(model, task, mode="generate").clean()])
    assert readable(trials) == [
        f"{model.name} on rows: 1 of 10 (10%) generated replies are readable. "
        "The rest count as wrong (no clear answer: 9)."
    ]
    assert tally(trials)[["trials", "readable replies"]].to_numpy().tolist() == [[20, "1 of 10 (10%)"]]
    assert readable(chosen) == readable(frame([])) == []


def test_the_judge_overrules_the_scorer_only_with_a_verdict(here):
    replies = ["oak.", "an elm", "fir", "ash", *["a weed"] * 4]
    verdicts = {"\noak.": "YES", "\nan elm": "Answer: Yes", "\nfir": "No gap between them: YES", "\nash": "NO"}
    study = load_study(replying({f"<{number}>": reply for number, reply in enumerate(replies)}), table(WORDS))
    trials = replace(study, judge=replying(verdicts | {"\na weed": "NO"})).clean().sort_values("query_id")
    assert trials.correct.tolist() == [True, True, *[False] * 6]
    assert trials.status.tolist() == ["answered", "answered", "unjudged", *["answered"] * 5]
    assert tally(trials)["judge agrees with scorer"].tolist() == ["5 of 7 (71%)"]
