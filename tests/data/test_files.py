import json
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from data_files import ids, prompt_text, task_from

from iclbench import Condition, IclError, Treatment, Trial, load_task
from iclbench.data.facts import read_facts
from iclbench.trials.sample import Sample
from iclbench.trials.settings import preset

LABELS = ("0", "false", "007", "NA", "None")
ROWS = [(f'Text {n}, with {{braces}} and "é"', LABELS[n % 5]) for n in range(30)]
TABLE = pd.DataFrame(ROWS, columns=["text", "label"])
CSV = TABLE.to_csv(index=False)

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", TABLE.to_csv(index=False, sep=";")),
        ("a.tsv", TABLE.to_csv(index=False, sep="\t")),
        ("a.csv", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("a.csv", CSV.replace("\n", "\n\n,\n")),
        ("a.csv", "My examples, March\n\n" + CSV),
        ("a.CSV", CSV.replace("text,label", " Text , LABEL ")),
        ("a.csv", TABLE[["label", "text"]].to_csv()),
        ("a.csv", CSV.replace("Text ", "Text\u00a0").replace(",false", ",False.", 1)),
        ("a.json", TABLE.to_json(orient="records", indent=1)),
        ("a.jsonl", TABLE.to_json(orient="records", lines=True)),
        ("a.parquet", TABLE.to_parquet()),
        ("a.json", TABLE.to_json()),
        ("a.json", TABLE.to_json(orient="index")),
        ("a.yaml", "".join(f"- text: '{text}'\n  label: {label}\n" for text, label in ROWS)),
        ("a.txt", "".join(f"{label}\t{text}\n" for text, label in ROWS)),
    ],
    ids=range(15),
)
def test_files_as_people_save_them_give_the_same_trials(name, text):
    assert ids(task_from(text, name)) == ids(task_from(CSV))


def test_a_workbook():
    pytest.importorskip("openpyxl")
    TABLE.to_excel("a.xlsx", index=False, startrow=2)
    assert ids(load_task("a.xlsx")) == ids(task_from(CSV))


def test_cells_stay_the_text_that_they_were():
    task = task_from(CSV)
    assert task.labels == sorted(LABELS)
    episode = task.draw(0, 4, 0)
    assert ROWS[0][0] in task.template("compact").leading_to_answer(Trial(episode), chat=False).prompt.prefill
    typed = [{"input": f"q{n}", "output": [0, False][n % 2]} for n in range(12)]
    assert task_from(json.dumps(typed), "a.json").labels == ["0", "false"]


def test_targeted_corruption_and_its_control():
    episode = task_from(CSV).draw(3, 4, 0)
    clean = Counter(label for _, label in Trial(episode).shown)
    assert list(clean.values()) == [4, 4, 4]
    corrupted, control = (
        Counter(label for _, label in t.shown)
        for t in (Trial(episode, Condition((2,))), Trial(episode).under(Treatment(control=True)))
    )
    assert (corrupted[episode.answer], corrupted[episode.corrupt_answer]) == (3, 5)
    assert control[episode.answer] == 4
    assert control != clean


def test_unusable_rows_are_counted_and_named_and_no_query_shows_among_its_examples():
    task = task_from(CSV + ",0\nrare one,rare\ntorn,0\ntorn,NA\n" + CSV.splitlines()[1].upper() + "\n")
    notes = " ".join(task.notes)
    for expected in (
        "1 row with an empty cell (row 32)",
        "two different answers (rows 34, 35)",
        "repeating an earlier row (row 36)",
        "'rare' (row 33)",
    ):
        assert expected in notes
    assert ids(task) == ids(task_from(CSV))


def test_a_mapping_has_no_rule_to_adopt():
    episode = task_from("country,capital\n" + "".join(f"land {n},town {n}\n" for n in range(12))).draw(0, 4, 0)
    assert episode.corrupt_answer is None
    assert all(demo.wrong not in (demo.answer, episode.answer) for demo in episode.demos)


def test_a_rule_table_on_request():
    Path("d.csv").write_text("input,double,square\n" + "".join(f"{n},{2 * n},{n * n}\n" for n in range(12)))
    task = task_from('data = "d.csv"\noutput = ["double", "square"]', "t.toml")
    assert ids(task) == ids(task_from('data = "d.csv"\nkind = "rules"', "t.toml"))
    assert "2 rows on which all rules agree" in " ".join(task.notes)
    episode = task.draw(task.queries.index("5 (double)"), 4, 0)
    assert (episode.answer, episode.corrupt_answer) == ("10", "25")
    assert all(int(demo.wrong) == int(demo.input) ** 2 for demo in episode.demos)


def test_fixed_examples():
    Path("prompt.csv").write_text(TABLE[:10].to_csv(index=False))
    task = task_from(CSV, examples="prompt.csv")
    assert len(task.queries) == 20
    assert Trial(task.draw(0, 10, 0)).shown == Trial(task.draw(7, 10, 0)).shown == ROWS[:10]


def test_a_task_file_names_columns_words_the_prompt_and_hides_labels():
    Path("d.csv").write_text(TABLE.assign(other="x").rename(columns={"text": "Mail"}).to_csv(index=False))
    task = task_from(
        'data = "d.csv"\ninput = "Mail"\nhide_labels = true\ndemonstration = "{input} => {answer}"', "t.toml"
    )
    assert set(task.labels).isdisjoint(LABELS)
    assert " => " in task.template("compact").leading_to_answer(Trial(task.draw(0, 4, 0)), chat=False).prompt.text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "", r"a\.csv is empty"),
        ("a.csv", "text,label\n", r"a\.csv has no rows"),
        ("a.csv", "a,b,c\n1,2,3\n4,5,6\n", "more than one way"),
        ("a.csv", CSV.encode("cp1252"), "not UTF-8"),
        ("a.csv", 'text,label\n"open,a\nb,c\n', "row 2: a quote is never closed"),
        ("a.jsonl", '{"input": "a", "output": "b"}\n{oops', "row 2: not valid JSON"),
        ("a.xlsx", "text", "not a readable workbook"),
        ("t.toml", 'data = "data.csv"\ninput = "mail"', "has no column 'mail'"),
        ("t.toml", 'data = "data.csv"\nquery = "{inptu}"', r"\{inptu\}, which is no column of data\.csv"),
        ("t.toml", 'data = "data.csv"\nquery = "{input"', r"t\.toml, row 2: query: a brace is unmatched"),
        ("t.toml", 'data = "data.csv"\nquery = "{input} {label}"\noutput = "label"', "'label' is the answer"),
        ("t.toml", 'base = "operator"\nquery = "{sum}"', r"\{sum\} is not a field"),
        ("t.toml", 'base = "operator"\nhide_labels = true\nexamples = "data.csv"', "'examples', 'hide_labels'"),
        ("a.yaml", "- text: a\n label: b", r"a\.yaml, row 2: not valid YAML"),
        ("a.json", '{"train": [{"a": 1}], "test": [{"a": 1}]}', "several tables: 'train', 'test'"),
    ],
    ids=range(15),
)
def test_bad_files(name, text, message):
    task_from(CSV)
    with pytest.raises(IclError, match=message):
        task_from(text, name)


def test_a_fact_file():
    Path("facts.csv").write_text("Prompt;True;False\nSnow is;white.;black\nInk is;blue;Blue\n")
    facts, notes = read_facts(Path("facts.csv"))
    assert list(map(str, facts)) == ["Snow is white"]
    assert "whose two answers are the same (row 3)" in notes[-1]


def test_a_reworded_built_in_task_has_the_same_episodes():
    task = task_from('base = "operator"\ndemonstration = "{input} gives [{answer}]"', "mine.toml")
    assert (task.name, ids(task)) == ("mine", ids(load_task("operator")))
    mine, built_in = Sample(task, preset()), Sample(load_task("operator"), preset())
    assert (mine.shots, mine.episodes()) == (built_in.shots, built_in.episodes())
    assert prompt_text(task).endswith(" gives [")
    assert task.template("compact").continued("7") == "7]\n"
    words = task_from('base = "fake-word"\ndemonstration = "{input} means {answer}"', "mine.toml")
    assert prompt_text(words).endswith(" is")


@pytest.mark.parametrize(
    "wording",
    [
        'demonstration = "{input} =>{answer}"',
        'demonstration = "Q: {input}\\nA:\\n{answer}"\nquery = "Q: {input}\\nA:"',
        'demonstration = "{{{input}: <{answer}>}}"\nseparator = "\\n\\n"',
        'demonstration = "{input}={answer}"\nquery = "{input}="\nseparator = "; "',
        'demonstration = "{input} is {answer}."\nquery = "{input} is"\ncontinuation = "{answer}!"',
    ],
    ids=range(5),
)
def test_what_is_scored_is_what_an_example_shows(wording):
    task_from(CSV)
    task = task_from(f'data = "data.csv"\n{wording}', "t.toml")
    episode, template = task.draw(0, 4, 0), task.template("compact")
    scored = template.leading_to_answer(Trial(episode), False).prompt.prefill + template.continued(episode.answer)
    shown = task.wording.demonstration.format(input=episode.query, answer=episode.answer)
    assert scored == shown + ("; " if ";" in wording else "\n")
    assert ("is scored instead" in task.notes[-1]) == ("continuation" in wording)


def test_templates_name_columns_and_nested_fields():
    rows = [
        {"doc": {"title": f"T{n // 2}"}, "Ask": f"q{n % 2} {{Ask}}", "why": "so", "gold": f"a{n}"} for n in range(8)
    ]
    Path("d.json").write_text(json.dumps(rows))
    wording = 'query = "{doc.title}: {Ask}"\ndemonstration = "{doc.title}: {Ask} ({why}) {answer}"'
    task = task_from(f'data = "d.json"\n{wording}', "t.toml")
    assert len(task.queries) == 8  # rows differ only in the two columns together
    assert prompt_text(task, 5).endswith("\nT2: q1 {Ask}")
    assert prompt_text(task).count("(so)") == 4

    task = task_from('data = "d.json"\ninput = "ask"\noutput = "gold"\nquery = "{doc.title}|{input}"', "t.toml")
    assert prompt_text(task, 5).endswith("\nT2|q1 {Ask}")
    assert "not used: 'why'" in task.notes[1]


def test_a_task_file_names_a_scorer_beside_it():
    Path("folder").mkdir()
    task_from(CSV, "folder/d.csv")
    assert task_from('data = "d.csv"\nscorer = "s.py:f"', "folder/t.toml").scorer == f"{Path('folder/s.py')}:f"


def test_trial_ids_stay_as_stored_runs_have_them():
    """Computed at commit 4910cc4."""
    Path("prompt.csv").write_text(TABLE[:10].to_csv(index=False))
    mapping = "country,capital\n" + "".join(f"land {n},town {n}\n" for n in range(12))
    tasks = [task_from(CSV), task_from(mapping), task_from(CSV, examples="prompt.csv")]
    assert [ids(task)[1] for task in tasks] == ["fdb868577c370b30", "057c017ddde686a6", "c7e2228bab4ce22e"]
