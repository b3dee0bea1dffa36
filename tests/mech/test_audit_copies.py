import json
from pathlib import Path

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from iclbench import IclError
from iclbench.data.columns import Wanted
from iclbench.mech.auditing.copies import plan_copy
from iclbench.mech.auditing.sources import read_source

CHAT = '{{"messages": [{{"role": "user", "content": "{}"}}, {{"role": "assistant", "content": "{}"}}]}}\n'
TURNS = "- {{role: user, content: {}}}\n- role: assistant\n  content: {}\n"
# A file in which @ stands for the second example's answer, and that answer before and after.
FILES = [
    ("a.csv", '\ufeffShots\r\n\r\nid,text,label\r\n1,"no, no",ja\r\n2,"a\r\n""no"",no",@\r\n3,c,no\r\n', "no", "ja"),
    ("a.csv", "label;text\n yes;a\n @;no\n no;c", "no", "yes"),
    ("a.tsv", 'text\tlabel\n"a" b\tyes\n"no\t@\nc\tno\n', "no", "yes"),
    ("a.csv", "input,output\na,x\nb,@\nc,z\n", "y", '"say ""hi"", twice"'),
    ("a.json", '[{"text": "no", "label": "yes"},\n {"label":@,"no":"", "text": "b"}]', '"no"', '"yes"'),
    ("a.json", '{"text": ["a", "b", "c"], "label": [1, @, 0]}', "0", "1"),
    ("a.jsonl", '{"text": "a", "label": true}\r\n\r\n{"text": "b", "label": @}\r\n', "false", "true"),
    ("a.jsonl", '{"input": "1+1", "output": 2}\n{"input": "2+2", "output": @}\n', "5", "4"),
    ("a.jsonl", CHAT.format("a", "yes") + CHAT.format("b", "@") + CHAT.format("c", "no"), "no", "yes"),
    ("a.yaml", "# mine\n- {text: a, label: yes}\n- text: no\n  label: @  # check\n", "no", "yes"),
    ("a.yaml", TURNS.format("a", "x") + TURNS.format("b", "@") + TURNS.format("c", "z"), "|-\n    y", '"w"'),
]


def fix(name, corrections, target=None):
    source = read_source(Path(name), Wanted(scorer="exact"))
    target = Path(target or f"fixed{Path(name).suffix}")
    plan_copy(source, target).write(corrections)
    return target


@pytest.mark.parametrize(("name", "text", "old", "new"), FILES)
def test_only_the_answer_changes(here, name, text, old, new):
    original, intended = (text.replace("@", answer).encode() for answer in (old, new))
    Path(name).write_bytes(intended)
    answer = read_source(Path(name), Wanted(scorer="exact")).answers[1]
    Path(name).write_bytes(original)
    assert fix(name, {1: answer}).read_bytes() == intended
    assert Path(name).read_bytes() == original


def test_parquet_keeps_its_types_and_class_names(here):
    features = {"label": {"_type": "ClassLabel", "names": ["bad", "good"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    data = pyarrow.table({"text": list("abcd"), "label": pyarrow.array([-1, 1, 0, 0], "int8")}, metadata=metadata)
    parquet.write_table(data, "a.parquet")
    written = parquet.read_table(fix("a.parquet", {1: "good"}))
    assert written.to_pydict() == {"text": list("abcd"), "label": [-1, 1, 1, 0]}
    assert written.schema.equals(parquet.read_schema("a.parquet"), check_metadata=True)


def test_a_workbook_keeps_its_other_sheets_and_gets_no_formula(here):
    book = openpyxl.Workbook()
    book.active["A1"] = "notes"
    sheet = book.create_sheet("shots")
    for row in ([], [None, "text", "label"], *([None, text, number % 2] for number, text in enumerate("abcd"))):
        sheet.append(row)
    book.save("a.xlsx")
    written = openpyxl.load_workbook(fix("a.xlsx", {0: "1", 1: "=1+1"}))
    assert written["Sheet"]["A1"].value == "notes"
    cells = [(cell.value, cell.data_type) for cell in written["shots"]["C"][2:]]
    assert cells == [(1, "n"), ("=1+1", "s"), (0, "n"), (1, "n")]


def test_nothing_is_written_over_and_nothing_wrong_is_written(here):
    text = "- {text: a, label: &same x}\n- {text: b, label: *same}\n- {text: c, label: y}\n"
    Path("a.yaml").write_text(text)
    Path("link.yaml").symlink_to("a.yaml")
    for target, reason in (
        ("a.yaml", "exists"),
        ("link.yaml", "exists"),
        ("b.csv", "format"),
        ("no/b.yaml", "no folder"),
        ("b.yaml", "aliases"),
    ):
        with pytest.raises(IclError, match=reason):
            fix("a.yaml", {0: "y"}, target)
    assert Path("a.yaml").read_text() == text
    assert not Path("b.yaml").exists()
