"""Files in the shapes of well-known data sets and tools. The rows are invented."""

import json

import pandas as pd
import pyarrow
import pytest
import yaml
from data_files import ids, lines, prompt_text, task_as_advised, task_from
from pyarrow import parquet

from iclbench import IclError

pytestmark = pytest.mark.usefixtures("here")

N = range(20)
MOODS = ("glad", "cross")


def csv(rows, **options):
    return pd.DataFrame(rows).to_csv(index=False, **options)


def question(n):
    return f"Which box holds key {n}?"


def options(n, count=4):
    return [f"box {n}-{place}" for place in range(count)]


def wide(n, names="ABCD"):
    return dict(zip(names, options(n), strict=True))


MULTIPLE_CHOICE = {
    "wide.csv": csv({"question": question(n), **wide(n), "answer": "ABCD"[n % 4]} for n in N),
    "mmlu.csv": csv(([question(n), *options(n), "ABCD"[n % 4]] for n in N), header=False),
    "numbered.csv": csv(
        {"stem": question(n), **wide(n, ["option 1", "option 2", "option 3", "option 4"]), "right": n % 4 + 1}
        for n in N
    ),
    "listed.csv": csv({"question": question(n), "choices": options(n), "answer": n % 4} for n in N),
    "by-text.jsonl": lines({"question": question(n), "options": options(n), "answer": options(n)[n % 4]} for n in N),
    "big-bench.json": json.dumps(
        {
            "name": "keys",
            "examples": [
                {"input": question(n), "target_scores": {text: int(text[-1] == str(n % 4)) for text in options(n)}}
                for n in N
            ],
        }
    ),
    "arc.jsonl": lines(
        {
            "id": f"M_{n}",
            "question": question(n),
            "choices": {"text": options(n), "label": list("1234" if n == 5 else "ABCD")},
            "answerKey": ("1234" if n == 5 else "ABCD")[n % 4],
        }
        for n in N
    ),
    "arc-original.jsonl": lines(
        {
            "question": {"stem": question(n), "choices": [{"text": v, "label": k} for k, v in wide(n).items()]},
            "answerKey": "ABCD"[n % 4],
        }
        for n in N
    ),
}
WITH_OTHER_COLUMNS = {
    "mmlu.jsonl": lines(
        {"question": question(n), "subject": "keys", "choices": options(n), "answer": n % 4} for n in N
    ),
    "commonsense.jsonl": lines(
        {
            "question": question(n),
            "question_concept": f"key {n}",
            "choices": {"label": list("ABCD"), "text": options(n)},
            "answerKey": "ABCD"[n % 4],
        }
        for n in N
    ),
    "hellaswag.jsonl": lines(
        {
            "ind": n,
            "activity_label": "Finding keys",
            "ctx_a": f"Which box {n}",
            "ctx": question(n),
            "endings": options(n),
            "split": "val",
            "label": str(n % 4),
        }
        for n in N
    ),
}


@pytest.mark.parametrize("name", [*MULTIPLE_CHOICE, *WITH_OTHER_COLUMNS])
def test_a_question_shows_and_offers_all_its_options(name):
    if name in MULTIPLE_CHOICE:
        task = task_from(MULTIPLE_CHOICE[name], name)
    else:
        task, _ = task_as_advised(WITH_OTHER_COLUMNS[name], name)
    assert list(task.answers) == list("ABCD" * 5)
    assert (task.labels, task.open_answers) == (list("ABCD"), False)
    ending = "Question: Which box holds key 5?\nA. box 5-0\nB. box 5-1\nC. box 5-2\nD. box 5-3\nAnswer:"
    assert prompt_text(task, 5).endswith(ending)
    episode = task.draw(5, 4, 0)
    assert episode.candidates == tuple("ABCD")
    assert all(demo.wrong in set("ABCD") - {demo.answer} for demo in episode.demos)


def test_questions_with_different_numbers_of_options_and_one_without_an_answer():
    rows = [{"question": question(n), "choices": options(n, 3 + n % 3), "answer": n % 3} for n in N]
    rows[7]["answer"] = 9
    task = task_from(lines(rows), "a.jsonl")
    assert ["".join(task.draw(n, 4, 0).candidates) for n in range(3)] == ["ABC", "ABCD", "ABCDE"]
    assert "names no option (row 8)" in " ".join(task.notes)


def test_numbers_that_could_count_from_0_or_from_1_are_refused():
    with pytest.raises(IclError, match="could be numbers from 0 or numbers from 1"):
        task_from(lines({"question": question(n), "choices": options(n), "answer": 1 + n % 3} for n in N), "a.jsonl")


def test_a_five_way_question_written_in_one_cell_offers_five():
    rows = [{"input": f"Pick {n}: (A) v (B) w (C) x (D) y (E) z", "target": f"({'ABCDE'[n % 5]})"} for n in N]
    assert task_from(csv(rows)).draw(0, 4, 0).candidates == ("(A)", "(B)", "(C)", "(D)", "(E)")


def test_columns_called_a_and_b_need_not_be_options():
    task = task_from(csv({"a": n, "b": n + 1, "answer": 2 * n + 1} for n in N), input="a,b")
    assert (task.queries[3], task.answers[3]) == ("A: 3\nB: 4", "7")


@pytest.mark.parametrize(
    ("row", "inputs", "output"),
    [
        (
            lambda n: {"question": f"is {n} odd", "passage": f"On {n}.", "answer": n % 2 == 1},
            "question,passage",
            "answer",
        ),
        (
            lambda n: {"instruction": f"Do {n}", "input": "this " * (n % 2), "output": f"Done {n}"},
            "instruction,input",
            "output",
        ),
        (lambda n: {"text": f"Mail {n}", "sentiment": MOODS[n % 2], "confidence": n / 20}, "text", "sentiment"),
        (lambda n: {"text": f"Mail {n}", "queue_id": n % 3, "mood": MOODS[n % 2]}, "text", "mood"),
        (lambda n: {"text": f"Who is {n} ?", "fine_label": n % 4, "coarse_label": n % 2}, "text", "coarse_label"),
        (
            lambda n: {
                "pairID": f"{n}e",
                "premise": f"It is {n}.",
                "premise_parse": f"( It ( is {n} ) )",
                "hypothesis": f"Not {n}.",
                "genre": "fiction",
                "label": n % 3,
            },
            "premise,hypothesis",
            "label",
        ),
        (
            lambda n: {
                "id": n,
                "data": {"text": f"Mail {n}"},
                "annotations": [{"id": n, "result": [{"type": "choices", "value": {"choices": [MOODS[n % 2]]}}]}],
                "created_at": f"2024-01-01 10:{n}",
            },
            "data.text",
            "annotations.result.value.choices",
        ),
    ],
    ids=["boolq", "alpaca", "confidence", "repeating-id", "trec", "mnli", "label-studio"],
)
def test_a_file_with_several_readings_is_refused_with_options_that_work(row, inputs, output):
    task, advice = task_as_advised(lines(map(row, N)), "a.jsonl")
    assert advice == {"input": inputs, "output": output}
    assert len(task.queries) == 20
    cells = pd.json_normalize(row(3)).iloc[0]
    assert all(cells[name].strip() in task.draw(3, 4, 0).query for name in inputs.split(","))
    assert "{" not in prompt_text(task)
    for name in set(cells.index) - {*inputs.split(","), output, "annotations"}:
        assert repr(name.lower()) in task.notes[1].partition("not used")[2]


@pytest.mark.parametrize("name", ["idx", "ticket_id", "Ticket ID", ""])
def test_a_column_that_is_plainly_an_id_needs_no_options(name):
    task = task_from(csv({name: n + 100, "sentence": f"Mail {n}", "queue": MOODS[n % 2]} for n in N))
    assert (task.queries[0], task.labels) == ("Mail 0", sorted(MOODS))
    assert "not used" in task.notes[1]


def test_naming_only_the_answer_does_not_drop_a_passage():
    with pytest.raises(IclError, match="--icl-input=passage,question --icl-output=answer"):
        task_from(csv({"passage": f"On {n}", "question": f"Is {n}?", "answer": n % 2} for n in N), output="answer")


def test_a_list_of_answers_means_alternatives():
    rows = [
        {
            "title": "Keys",
            "context": f"Key {n} is in box {n}.",
            "question": "Where is it?",
            "answers": {"text": [f"box {n}", f"box {n}", f"box {n + 1}"], "answer_start": [1, 1, 2]},
        }
        for n in N
    ]
    task, advice = task_as_advised(lines(rows), "squad.jsonl")
    assert advice == {"input": "context,question", "output": "answers.text"}
    for index in N:
        episode = task.draw(index, 4, 0)
        assert episode.right_answers == (f"box {index}", f"box {index + 1}")
        assert len(set(episode.candidates) - set(episode.right_answers)) == 2
        assert all(int(demo.wrong[4:]) - int(demo.answer[4:]) not in (0, 1) for demo in episode.demos)
    assert task.open_answers

    paragraphs = []
    for row in rows:
        answers = [{"text": text, "answer_start": 1} for text in row["answers"]["text"]]
        paragraphs.append({"context": row["context"], "qas": [{"question": row["question"], "answers": answers}]})
    original = {"version": "1.1", "data": [{"title": "Keys", "paragraphs": paragraphs}]}
    assert ids(task_as_advised(json.dumps(original), "squad.json")[0]) == ids(task)


def test_a_row_with_several_labels_is_never_told_that_one_of_them_is_wrong():
    task = task_from(lines({"text": f"t{n}", "labels": [n % 4, (n + 1) % 4]} for n in N), "a.jsonl")
    for index in N:
        episode = task.draw(index, 4, 0)
        assert episode.corrupt_answer not in episode.right_answers
        assert all((int(demo.wrong) - int(demo.answer)) % 4 > 1 for demo in episode.demos)


def test_objects_and_lists_become_text_only_on_request():
    text = lines({"input": f"t{n}", "tokens": ["a", "b"], "output": {"name": f"N{n}", "age": n / 2}} for n in N)
    with pytest.raises(IclError, match=r"holds objects. Name one of their fields \('output.name', 'output.age'\)"):
        task_from(text, "a.jsonl", input="input", output="output")
    with pytest.raises(IclError, match="'tokens' holds lists"):
        task_from(text, "a.jsonl", input="tokens", output="output.name")
    task = task_from(text, "a.jsonl", input="input", output="output", scorer="json")
    assert json.loads(task.answers[3]) == {"name": "N3", "age": 1.5}


def test_a_worked_solution_stays_whole():
    solutions = [f"Each has {n}, so <<{n}*2={2 * n}>>{2 * n}, in all.\nYes, that is it.\n#### {2 * n}" for n in N]
    rows = [{"question": f"Two boxes of {n}?", "answer": solutions[n]} for n in N]
    for task in (task_from(lines(rows), "gsm.jsonl"), task_from(csv(rows))):
        assert (list(task.answers), task.open_answers) == (solutions, True)


def test_results_and_extracts_that_repeat_are_no_classes():
    sums = task_from(csv({"question": f"Sum {n}?", "answer": n if n < 30 else n % 5} for n in range(100)))
    names = task_from(csv({"input": f"On day {n} N{n % 25}x left", "output": f"N{n % 25}x"} for n in range(150)))
    assert (len(sums.queries), sums.open_answers, names.open_answers) == (100, True, True)


def test_promptfoo_tests():
    checks = [("equals", f"town {n}") for n in range(8)] + [("llm-rubric", "is polite"), ("is-json", None)]
    cells = [f"{kind}: {value}" if value else kind for kind, value in checks]
    table = csv({"land": f"land {n}", "__expected": cell, "__description": "d"} for n, cell in enumerate(cells))
    tests = [{"vars": {"land": f"land {n}"}, "assert": [{"type": t, "value": v}]} for n, (t, v) in enumerate(checks)]
    config = yaml.safe_dump({"providers": [{"id": "echo"}], "tests": tests})
    for name, text in {
        "tests.csv": table,
        "renamed.csv": table.replace("__expected", "expected"),
        "config.yaml": config,
    }.items():
        task = task_from(text, name)
        assert list(task.answers) == [f"town {n}" for n in range(8)]
        assert "2 rows whose assertions are not" in " ".join(task.notes)
        with pytest.raises(IclError, match=r"'icontains', not an answer.*--icl-scorer=contains"):
            task_from(text.replace("equals", "icontains"), name)
        assert ids(task_from(text.replace("equals", "icontains"), name, scorer="contains")) == ids(task)


def test_hugging_face_class_names_are_used_and_unlabelled_rows_set_aside():
    features = {"label": {"_type": "ClassLabel", "names": list(MOODS)}}
    table = pyarrow.table({"sentence": [f"Film {n}" for n in N], "label": [0, 1] * 9 + [-1, -1], "idx": list(N)})
    parquet.write_table(
        table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}), "a"
    )
    with open("a", "rb") as file:
        task = task_from(file.read(), "sst.parquet")
    assert list(task.answers) == list(MOODS) * 9
    assert "(rows 19, 20)" in " ".join(task.notes)


def test_1_and_1_point_0_are_one_class_but_3_point_1_and_3_point_10_are_two():
    labels = ["1", "1.0", "3.1", "3.10"] * 5
    as_json = "".join(f'{{"text": "t{n}", "label": {label}}}\n' for n, label in enumerate(labels))
    for task in (task_from(as_json, "a.jsonl"), task_from(csv({"text": f"t{n}", "label": labels[n]} for n in N))):
        assert task.labels == ["1", "3.1", "3.10"]
        assert "merged labels, reading '1.0' as '1'" in " ".join(task.notes)


def test_inputs_keep_their_case():
    pairs = [*zip("abcdef", "bcdefg", strict=True), *zip("ABCDEF", "BCDEFG", strict=True), ("z", "end"), ("Z", "end")]
    task = task_from(csv({"input": text, "output": answer} for text, answer in pairs))
    assert list(zip(task.queries, task.answers, strict=True)) == pairs


def test_a_row_with_half_an_emoji_is_named():
    rows = [{"text": f"Mail {n} \U0001f600", "label": MOODS[n % 2]} for n in N]
    rows[4]["text"] = "cut \ud83d"
    task = task_from(lines(rows), "a.jsonl")
    assert len(task.queries) == 19
    assert "half of an emoji or other character (row 5)" in " ".join(task.notes)


def test_a_fine_tuning_file_is_a_table_of_last_exchanges():
    def conversation(n, system="Name the mood."):
        turns = {"system": system, "user": f"Mail {n}", "assistant": MOODS[n % 2]}
        return {"messages": [{"role": role, "content": content} for role, content in turns.items()]}

    rows = [*map(conversation, N), {"messages": [{"role": "user", "content": "Unanswered"}]}]
    task = task_from(lines(rows), "a.jsonl")
    assert ids(task) == ids(task_from(csv({"text": f"Mail {n}", "label": MOODS[n % 2]} for n in N)))
    assert prompt_text(task).startswith("Name the mood.\n")
    assert "(row 21)" in " ".join(task.notes)
    evals = [{"input": conversation(n)["messages"][:2], "ideal": MOODS[n % 2]} for n in N]
    assert ids(task_from(lines(evals), "a.jsonl")) == ids(task)
    assert task_from(lines(conversation(n, f"Be {n}") for n in N), "a.jsonl").queries[2] == "System: Be 2\nUser: Mail 2"


def test_an_id_may_repeat_beside_the_usual_names():
    task = task_from(csv({"user_id": n % 3, "text": question(n), "label": MOODS[n % 2]} for n in N))
    assert task.queries == [question(n) for n in N]


def test_a_first_row_of_sentences_is_no_header():
    task = task_from("".join(f"I see {n} cats.\tIch sehe {n} Katzen.\n" for n in N), "a.tsv")
    assert task.queries == [f"I see {n} cats." for n in N]


def test_options_with_letters_of_their_own_get_no_more():
    task = task_from(
        lines({"question": question(n), "options": ["A)x", "B)y"], "correct": "AB"[n % 2]} for n in N), "a.jsonl"
    )
    assert task.queries[0] == f"{question(0)}\nA)x\nB)y"


def test_a_comparison_keeps_its_ties_and_both_sides():
    rows = ({"question": question(n), "A": f"x{n}", "B": f"y{n}", "winner": ("A", "B", "tie")[n % 3]} for n in N)
    task, advice = task_as_advised(csv(rows), "a.csv")
    assert (advice["input"], task.labels, len(task.queries)) == ("question,a,b", ["A", "B", "tie"], 20)


@pytest.mark.parametrize("sequence", [lambda n: [n, n + 1, n + 2], lambda n: ["O"] * (n + 2) + ["NAME"]])
def test_a_sequence_is_asked_for_whole_and_only_on_request(sequence):
    text = lines({"input": question(n), "output": sequence(n)} for n in N)
    with pytest.raises(IclError, match="look like sequences"):
        task_from(text, "a.jsonl")
    assert task_from(text, "a.jsonl", scorer="json").answers == [json.dumps(sequence(n)) for n in N]


def test_the_advice_for_an_object_as_output_asks_for_all_of_it():
    task, _ = task_as_advised(lines({"input": question(n), "output": {"box": n, "key": "k"}} for n in N), "a.jsonl")
    assert task.answers[1] == '{"box": 1, "key": "k"}'
