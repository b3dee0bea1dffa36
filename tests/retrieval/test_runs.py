import json
from pathlib import Path

import pytest
from commands import ROOT, pytest_here, run, verdicts
from data_files import lines
from voter import CONFUSED, rows, write_rows

import iclbench
from iclbench import Condition, IclError, Trial, load_run, load_task
from iclbench.trials.settings import preset

SYSTEM = {"role": "system", "content": "Name the thing."}
QUERY = {"role": "user", "content": "What is {{text}}?"}


@pytest.fixture(autouse=True)
def files(here):
    write_rows("test.csv", rows(40))
    write_rows("pool.csv", rows(80, start=20))


def task_with(source="test.csv", **settings):
    return load_task(source, preset().updated(**settings))


def exchange(question, answer):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def prompt_file(*messages):
    Path("prompt.json").write_text(json.dumps(messages))
    return "prompt.json"


def first_episode(task):
    return task.draw(0, 4, seed=0)


@pytest.mark.parametrize("settings", [{"select": "similar"}, {"pool": "pool.csv"}])
def test_examples_are_near_the_query_and_never_it(settings):
    task = task_with(**settings)
    assert len(task.queries) == 40
    for index in range(40):
        episode = task.draw(index, 4, seed=0)
        assert {(demo.answer, demo.wrong) for demo in episode.demos} == {(episode.answer, CONFUSED[episode.answer])}
        assert episode.query not in [demo.input for demo in episode.demos]


def test_a_pool_is_shown_as_it_is_and_spells_the_labels():
    write_rows("pool.csv", [*rows(20, start=50), ("odd one", "car"), ("odd one", "bike"), ("odd one", "bike")])
    write_rows("test.csv", [("an odd one", "Car"), ("fruit", "plum")])
    task = task_with(pool="pool.csv")
    assert task.answers == ["car", "plum"]
    assert Trial(first_episode(task)).shown[1:] == [("odd one", "bike"), ("odd one", "bike"), ("odd one", "car")]
    assert any("pool lacks: 'plum'" in note for note in task.notes)


def test_a_task_file_names_the_pool_and_its_wording():
    Path("data").mkdir()
    for name, table in (("test", rows(8)), ("pool", rows(40, start=8))):
        write_rows(
            f"data/{name}.csv", [(f"shop {text[-1]}", text, label) for text, label in table], ("shop", "item", "kind")
        )
    Path("data/task.toml").write_text(
        'data = "test.csv"\npool = "pool.csv"\noutput = "kind"\nhide_labels = true\n'
        'demonstration = "{shop}/{item} = {answer}"'
    )
    task = task_with("data/task.toml")
    episode = first_episode(task)
    text = task.template("compact").leading_to_answer(Trial(episode), chat=False).prompt.text
    assert text.endswith(f"shop 0/fruit crisp item20 = {episode.answer}\nshop 0/fruit crisp item0 =")
    assert "apple" not in text


def test_many_classes_are_shortlisted_for_scoring_only():
    write_rows("test.csv", [(f"topic{n % 30} item{n}", f"class{n % 30}") for n in range(150)])
    task = task_with(select="similar")
    episode = first_episode(task)
    assert len(episode.candidates) == 10
    asked = task.template("compact").asking_for_reply(Trial(episode), reasoning=False).prompt.text
    assert all(label in asked for label in task.labels)
    assert len(first_episode(task_with(select="similar", candidates=None)).candidates) == 30
    model = iclbench.load_model("voter:majority")
    for mode, chance in (("choice", 1 / 10), ("generate", 1 / 30)):
        study = iclbench.load_study(model, task, mode=mode, queries=150)
        assert study.chance() == pytest.approx(chance)


@pytest.mark.parametrize("form", ["texts", "ids", "pairs"])
def test_neighbours_of_the_users_own_retriever(form):
    pool = rows(12, start=100)
    write_rows("pool.csv", [(f"p{n}", *row) for n, row in enumerate(pool)], ("id", "text", "label"))
    queries, chosen = [text for text, _ in rows(3)], [7, 2, 9, 0, 5]
    names = [f"p{row}" if form == "ids" else pool[row][0] for row in chosen]
    if form == "pairs":
        file = write_rows("near.csv", [(query, name) for query in queries for name in names], ("query", "neighbor"))
    else:
        file = "near.jsonl"
        Path(file).write_text(lines({"query": query, "neighbours": names} for query in queries))
    task = task_with(pool="pool.csv", neighbours=file)
    assert task.queries == queries
    assert Trial(first_episode(task)).shown == [pool[row] for row in (0, 9, 2, 7)]
    assert any("set aside 37 rows" in note for note in task.notes)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"neighbours": [1, 2, 3, 4]}, "row 1: '1' is no row of test.csv"),
        ({"neighbours": [text for text, _ in rows(4)]}, "has 3 rows to show"),  # one of the four is the query
        ({"query": "elsewhere"}, "none of its queries"),
        ({"scores": [1, 2]}, "Remove 'scores'"),
    ],
)
def test_bad_neighbours_are_refused(entry, cause):
    fine = [text for text, _ in rows(4, start=10)]
    Path("near.jsonl").write_text(lines({"query": text, "neighbours": fine} | entry for text, _ in rows(2)))
    with pytest.raises(IclError, match=cause):
        task_with(neighbours="near.jsonl")


def messages_of(task, condition):
    rendered = task.template("compact").leading_to_answer(Trial(first_episode(task), condition), chat=True)
    return [(message.role, message.content) for message in rendered.prompt.messages]


def test_a_prompts_exchange_is_repeated_for_each_example():
    greeting = exchange("Ready?", "Yes.")
    prompt = prompt_file(SYSTEM, *greeting, *exchange("Example: {{text}}", '{"it": "{{label}}"}'), QUERY)
    task = task_with(pool="pool.csv", prompt=prompt)
    expected = [("system", "Name the thing."), ("user", "Ready?"), ("assistant", "Yes.")]
    for number, label in ((32, "apple"), (28, "apple"), (24, "apple"), (20, "pear")):
        expected += [("user", f"Example: fruit crisp item{number}"), ("assistant", json.dumps({"it": label}))]
    assert messages_of(task, Condition((3,))) == [*expected, ("user", "What is fruit crisp item0?")]
    assert task.template("compact").continued("car") == '{"it": "car"}'


@pytest.mark.parametrize("mode", ["choice", "generate"])
def test_without_an_exchange_examples_are_worded_as_the_query(mode):
    settings = {"select": "similar", "prompt": prompt_file(SYSTEM, QUERY)}
    messages = messages_of(task_with(**settings), Condition())
    assert messages[-3:-1] == [("user", "What is fruit crisp item4?"), ("assistant", "apple")]
    trials = iclbench.load_study(iclbench.load_model("voter:last"), "test.csv", mode=mode, **settings).sweep()
    assert trials.correct.tolist() == [True, True, True, True, False] * 40


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([*exchange("a", "car"), *exchange("b", "bike"), *exchange("c", "car")], "where retrieved examples go"),
        (exchange("{{text}}", "{{text}} is {{label}}"), "only one placeholder"),
        (exchange("Something", "{{label}}"), "same placeholders"),
        (exchange("{{text}}", "{{kind}}"), "no column 'kind'"),
        ([{"role": "system", "content": "Say {{label}}."}], "answer"),
    ],
)
def test_prompts_without_a_clear_place_are_refused(messages, cause):
    with pytest.raises(IclError, match=cause):
        task_with(pool="pool.csv", prompt=prompt_file(*messages, QUERY))


@pytest.mark.parametrize(
    ("task", "settings", "cause"),
    [
        ("operator", {"select": "similar"}, "needs a file of labelled test rows"),
        ("test.csv", {"pool": "pool.csv", "select": "random"}, "are to be random"),
        ("test.csv", {"wrong_label": "random"}, "Add --icl-select=similar"),
        ("test.csv", {"retriever": "some/model"}, "Add --icl-select=similar"),
        ("test.csv", {"select": "similar", "examples": "pool.csv"}, "either fixed or retrieved"),
        ("test.csv", {"select": "similar", "shots": (40,)}, "needs 41"),
        ("test.csv", {"pool": "other.csv"}, "Use the same labels"),
        ("open.csv", {"select": "similar"}, "Retrieval needs labels"),
        ("operator", {"wrong": "1,5"}, "has 4 shots"),
        ("operator", {"wrong": "0"}, "above 0"),
        ("operator", {"noise": "15"}, "Bad value '15' for noise"),
        ("operator", {"noise": "nan"}, "for noise"),
        ("test.csv", {"examples": "pool.csv", "noise": 0.1}, "has fixed examples"),
    ],
)
def test_refusals(task, settings, cause):
    write_rows("other.csv", [(text, label.upper() + "S") for text, label in rows(20)])
    write_rows("open.csv", [(text, text[::-1]) for text, _ in rows(20)])
    with pytest.raises(IclError, match=cause):
        iclbench.run("voter:last", task, **settings)


def test_the_command_line_and_pytest():
    words = ("--icl-model=voter:last", "--icl-task=test.csv", "--icl-select=similar", "--icl-pool=pool.csv")
    assert run(*words, "--icl-show").count("Text: ") == 2 * 5
    assert "dose" in run(*words, "--icl-wrong=1,2", "--icl-plan", "-m", "icl_behaviour")
    doses = ("--icl-wrong=1,2,4", "--icl-noise=0.05,0.15", "--icl-wrong-label=random")
    output = pytest_here(ROOT / "benchmarks", "-m", "icl_behaviour", *words, *doses, "--icl-out=run")
    assert "With 0, 1, 2, 4 wrong examples, accuracy is 100%, 0%, 0%, 0%" in " ".join(output.split())
    assert "random other label" in Path("run/report.md").read_text()
    assert len(list(Path("run/figures").glob("*curve*"))) == 2
    outcomes = verdicts(load_run("run"))
    assert outcomes["degradation.lowers_accuracy"] == "reproduced"
    assert outcomes["position_bias.position_matters"] == "not applicable"


def test_the_gate():
    write_rows("test.csv", rows(200))

    def gated(model, **settings):
        return iclbench.run(model, compare="baseline", findings=[], figures=False, **settings)

    sizes = {"queries": 200, "findings": ["degradation"], "figures": False}
    iclbench.run("voter:majority", "test.csv", pool="pool.csv", out="baseline", **sizes)
    assert gated("voter:majority").passed
    assert not gated("voter:last").passed
    assert gated("voter:majority", pool=write_rows("moved.csv", rows(80, start=20))).passed
    mismatches = {
        "the pool is 80 rows .* there and 81 rows": {"pool": write_rows("grown.csv", rows(81, start=20))},
        "the wrong label is confusable there and random here": {"wrong_label": "random"},
        "retrieved there and not here": {"pool": None},
    }
    for cause, settings in mismatches.items():
        with pytest.raises(IclError, match=cause):
            gated("voter:majority", **settings)
