"""The pull-request comment, and the workflow that posts it."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml
from commands import ROOT, command, run
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from router import write_tickets

from iclbench.reports.comment import comment
from iclbench.runs.gate_results import Advice, Check, Collapse, Comparison, Edit, Flip, Limit
from iclbench.runs.stored import Interval

DROP = Interval(value=0.2, low=0.1, high=0.3, n=100)
MARKUP = ["@user", "#12", "`", "```", "|", "\\", "\n", "\r", "</details>", "<img src=x>", "**", "[a](b)", ":x:", " "]


def crowded(text, model, task, outcome):
    """A comparison with many of everything that a comment can show."""
    answers = {"prompt": text, "answer": text, "baseline": text, "candidate": None}
    flips = [Flip(query_id=f"{row % 4} {text}", position=row, **answers) for row in range(8)]
    figures = {"baseline": 0.9, "candidate": 0.7, "drop": DROP, "outcome": outcome, "needed": None}
    counts = {"detectable": 0.1, "lost": 20, "gained": 0, "flips": flips}
    return Comparison(
        baseline_model=text,
        margin=0.03,
        tests=2,
        unit="rows",
        rows=100,
        checks=[Check(model=model, task=task, condition=name, **figures, **counts) for name in ("clean", "corrupted")],
        degradation=(0, 0),
        collapses=[Collapse(condition="clean", label=text, **figures)] * 9,
        rare_classes=[text] * 9,
        edits=[Edit(what=f"Example {number} is new", text=text) for number in range(1, 9)],
        left_out=3,
        advice=Advice(queries=2000, available=100, command=f"iclbench run {text}"),
    )


@given(
    st.lists(st.sampled_from(MARKUP), max_size=6),
    st.integers(1, 4),
    st.integers(1, 5),
    st.sampled_from(["fail", "inconclusive"]),
)
def test_a_comment_is_short_and_users_text_is_only_code(pieces, models, tasks, outcome):
    text = "".join(pieces) + "USERS"
    comparisons = [crowded(text, f"{text}{m}", f"{text}{t}", outcome) for m in range(models) for t in range(tasks)]
    limit = Limit(model=text, task=text, name="max_degradation", limit=0.1, measured=DROP, outcome=outcome)
    written = comment(comparisons, [limit] * 5)
    assert written.startswith(f"**Gate {outcome.upper()}")
    assert len(written.splitlines()) < 40  # the workflow adds a line
    html = MarkdownIt("commonmark").enable("table").render(written)
    outside_code = re.sub(r"<code>.*?</code>", "", html)
    assert not re.search(r"USERS|@|#12|`|<img|:x:|\*", outside_code)
    assert outside_code.count("<details>") == outside_code.count("</details>") == 1
    rows = re.findall(r"<li><code>(.*?)</code>", html.partition("<details>")[2])
    assert len(rows) == min(6, 4 * tasks)
    assert len(set(rows[:4])) == 4


def test_the_worst_comparison_is_shown_however_many_pass():
    comparisons = [crowded("text", "model", f"task{number}", "pass") for number in range(20)]
    written = comment([*comparisons, crowded("text", "model", "last", "fail")], [])
    assert "| `last` | clean |" in written
    assert "18 more comparisons are not shown, of which 18 pass." in written


# Keeps a pull request's comments in a file, and knows the three calls that the workflow makes.
GH = """#!/usr/bin/env python
import json, pathlib, sys
words, store = sys.argv[1:], pathlib.Path("comments.json")
comments = json.loads(store.read_text())
assert words[0] == "api"
[path] = [word for word in words if word.startswith("repos/")]
if "--paginate" in words:
    assert path == "repos/owner/name/issues/7/comments"
    print(json.dumps(comments))
else:
    body = pathlib.Path(words[words.index("--field") + 1].removeprefix("body=@")).read_text()
    if "PATCH" in words:
        comments[int(path.removeprefix("repos/owner/name/issues/comments/"))]["body"] = body
    else:
        assert path == "repos/owner/name/issues/7/comments"
        comments.append({"id": len(comments), "user": {"login": "github-actions[bot]"}, "body": body})
    store.write_text(json.dumps(comments))
"""


@pytest.mark.skipif(not shutil.which("jq"), reason="the workflow needs jq, which GitHub's runners have")
def test_the_workflow_keeps_one_comment_up_to_date(here, baseline):
    job = yaml.safe_load((ROOT / "examples/gate.yml").read_text())["jobs"]["gate"]
    steps = {step["name"]: step["run"] for step in job["steps"] if "name" in step}
    Path("gh").write_text(GH)
    Path("gh").chmod(0o755)
    others = [
        {"id": 0, "user": {"login": "github-actions[bot]"}, "body": "Coverage is 90%."},
        {"id": 1, "user": {"login": "someone"}, "body": "<!-- iclbench gate -->\nA quotation."},
    ]
    Path("comments.json").write_text(json.dumps(others))
    variables = {"GITHUB_REPOSITORY": "owner/name", "PULL_REQUEST": "7", "GITHUB_STEP_SUMMARY": "summary.md"}

    def step(name):
        command("bash", "-e", "-c", f'PATH="$PWD:$PATH"\n{steps[name]}', **variables)

    def posted():
        step("Summary")
        step("Comment")
        comments = json.loads(Path("comments.json").read_text())
        assert comments[:-1] == others
        return comments[-1]["body"]

    write_tickets("rows.csv", 12)
    baseline("router:one", examples=write_tickets("examples.csv", [(90, "red"), (91, "green"), (92, "blue")]))
    program, subcommand, *words = shlex.split(steps["Gate"].replace("$MODEL", "router:one"))
    assert (program, subcommand) == ("iclbench", "run")
    run(*words)
    assert "**Gate PASS" in posted()
    assert "**Gate PASS" in Path("summary.md").read_text()
    Path("iclbench").write_text("#!/bin/sh\nexit 2\n")  # a refusal
    Path("iclbench").chmod(0o755)
    assert "**Gate ERROR" in posted()
