"""Separators, quotes, headers, sheets and limits."""

import csv
import io
import subprocess
import sys
import unicodedata
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from data_files import lines, task_from
from hypothesis import given, settings
from hypothesis import strategies as st

from iclbench import IclError
from iclbench.data.columns import Wanted
from iclbench.data.tables import read_table

pytestmark = pytest.mark.usefixtures("here")

ROWS = [[f"Mail {n}", ("glad", "cross")[n % 2]] for n in range(14)]
PAIRS = [[f"word{n}", f"mot{n}"] for n in range(10)]


def plain(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


def rows_of(task):
    return [list(row) for row in zip(task.queries, task.answers, strict=True)]


CELLS = st.text(st.sampled_from([*'"""\n\n\r\t,,;| ab1é\\\'', "\u00a0", "\u0301", "\u2028"]), max_size=7)


@settings(max_examples=100)
@given(
    rows=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6),
    names=st.sampled_from([("text", "label"), ("english", "french")]),
    separator=st.sampled_from(",\t;|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_comes_back_whole_or_is_refused(tmp_path_factory, rows, names, separator, quoting):
    def tidy(cell):
        cell = cell.replace("\r\n", "\n").replace("\r", "\n").replace("\u00a0", " ")
        return unicodedata.normalize("NFC", cell.strip())

    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([names, *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    expected = [list(map(tidy, row)) for row in rows if any(map(tidy, row))]
    try:
        table = read_table(path, Wanted().names)
    except IclError as error:  # only line breaks in cells and empty rows can leave room for doubt
        assert len(expected) < len(rows) or any("\n" in cell or "\r" in cell for row in rows for cell in row), error
    else:
        assert (tuple(table.rows), table.rows.to_numpy().tolist()) == (names, expected)


@pytest.mark.parametrize("odd", [['"Great" service'], ['"Open quote', 'a 5" nail'], ['"Wow"'], ['"Wow"', 'say "hi"']])
def test_a_tsv_keeps_its_quotes(odd):
    rows = [*([text, "glad"] for text in odd), *ROWS]
    assert rows_of(task_from(plain([["text", "label"], *rows], "\t"), "a.tsv")) == rows


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("closing_row", [3, 12])
def test_two_stray_quotes_never_merge_rows(separator, closing_row):
    rows = [list(row) for row in ROWS]
    rows[2][0], rows[closing_row][0] = '"Best buy', 'A nail of 5"'
    with pytest.raises(IclError, match="row 4: a quote opens a cell that takes in"):
        task_from(plain([["text", "label"], *rows], separator))


def test_a_csv_with_text_after_a_closing_quote_is_refused():
    with pytest.raises(IclError, match=r"row 16: .*text follows the closing quote"):
        task_from(plain([["text", "label"], *ROWS, ['"Great" service', "glad"]]))


def test_a_letter_with_commas_on_each_line_is_one_cell():
    rows = [["Hi,\nmy card, please\nthanks", "glad"], *ROWS]
    assert rows_of(task_from(pd.DataFrame(rows, columns=["text", "label"]).to_csv(index=False))) == rows


@pytest.mark.parametrize("every", [1, 2])
def test_text_without_a_separator_is_not_split_at_stray_commas(every):
    text = "".join(f"LOC:city Where is shop {n}{' , and why' * (n % every == 0)} ?\n" for n in range(30))
    with pytest.raises(IclError, match="no comma, tab, semicolon or bar"):
        task_from(text, "trec.txt")


@pytest.mark.parametrize("odd", [["question", "question"], ["question", "answer"], ["english", "anglais"]])
def test_the_first_row_is_the_header_whatever_words_follow(odd):
    rows = [*PAIRS[:3], odd, *PAIRS[3:]]
    assert rows_of(task_from(plain([["english", "french"], *rows]))) == rows


@pytest.mark.parametrize(
    ("opening", "rows"),
    [
        ("", ROWS),
        ("Report, March\n\nmail;mood\n", ROWS),
        ("Exported;today\nBy;me\ntext;label\n", ROWS),
        ("mail;mood\n\n", ROWS),
        ("Exported:;March 3\n\nenglish;french\n", PAIRS),
        ("Report;March\n\nmail;mood\n", ROWS),
        ("english;french\n\n", PAIRS),
        ("x;half\n", [[f"{n},5", f"{n},25"] for n in range(10)]),
    ],
    ids=range(8),
)
def test_titles_and_missing_headers_cost_no_row(opening, rows):
    assert rows_of(task_from(opening + plain(rows, ";"))) == rows


def test_two_rows_that_could_both_be_the_header_are_refused():
    with pytest.raises(IclError, match="the header could be row 1 or row 3"):
        task_from("english,french\n\nhot,chaud\n" + plain(PAIRS))


def test_sheets():
    pytest.importorskip("openpyxl")

    def workbook(state):
        content = io.BytesIO()
        with pd.ExcelWriter(content, engine="openpyxl") as writer:
            pd.DataFrame(PAIRS, columns=["english", "french"]).to_excel(writer, sheet_name="new", index=False)
            pd.DataFrame(ROWS, columns=["text", "label"]).to_excel(writer, sheet_name="old", index=False)
            writer.sheets["old"].sheet_state = state
        return content.getvalue()

    task = task_from(workbook("hidden"), "a.xlsx")
    assert (rows_of(task), task.notes[1]) == (PAIRS, "a.xlsx: sheets not used: 'old'.")
    with pytest.raises(IclError, match="tables on the sheets 'new', 'old'"):
        task_from(workbook("visible"), "a.xlsx")
    assert rows_of(task_from('data = "a.xlsx"\nsheet = "old"', "t.toml")) == ROWS


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on a process's memory")
def test_files_past_a_limit_are_refused_within_2_gb():
    openpyxl = pytest.importorskip("openpyxl")
    Path("rows.jsonl").write_text('{"input":"a","output":"b"}\n' * 5_000_001)
    Path("cell.csv").write_text(plain([["text", "label"], *ROWS, ["x" * (1 << 20), "glad"]]))
    Path("cell.jsonl").write_text(lines([{"text": "a", "label": "b"}, {"text": "x" * (1 << 20), "label": "b"}]))
    Path("aliases.yaml").write_text(
        "a0: &a0 [x]\n" + plain([[f"a{n + 1}: &a{n + 1} [*a{n}", f" *a{n}]"] for n in range(40)])
    )

    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "text", "stray"
    book.save("far.xlsx")
    with zipfile.ZipFile("far.xlsx") as source, zipfile.ZipFile("repeated.xlsx", "w", zipfile.ZIP_DEFLATED) as copy:
        parts = {name: source.read(name) for name in source.namelist()}
        parts["xl/sharedStrings.xml"] = f"<sst><si><t>{'x' * 30_000}</t></si></sst>"
        rows = '<row><c t="s"><v>0</v></c></row>' * 100_000
        parts["xl/worksheets/sheet1.xml"] = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
        for name, content in parts.items():
            copy.writestr(name, content)

    expected = {
        "rows.jsonl": "over the limit of 5,000,000 rows",
        "cell.csv": "row 16, column 'text': the cell has 1,048,576 characters",
        "cell.jsonl": "row 2, column 'text': the cell has 1,048,576 characters",
        "aliases.yaml": "more than the limit of 10 MiB",
        "far.xlsx": "reaches row 1,048,576 and column 16,384",
        "repeated.xlsx": "unpacks to more than the limit",
    }
    script = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
import iclbench
for name in sys.argv[1:]:
    try:
        iclbench.load_task(name)
    except iclbench.IclError as error:
        print(error)
"""
    output = subprocess.run([sys.executable, "-c", script, *expected], capture_output=True, text=True, check=True)
    Path("rows.jsonl").unlink()
    for message, line in zip(expected.values(), output.stdout.splitlines(), strict=True):
        assert message in line
