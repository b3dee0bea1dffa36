import re
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from commands import OPERATOR, ROOT, run

from iclbench import load_run
from iclbench.cli.main import main
from iclbench.reports import export
from iclbench.reports.blocks import Code, Grid, Link, Phrase, Text, markdown, plain
from iclbench.reports.costs import hundredths
from iclbench.reports.older_runs import modernised
from iclbench.runs.results import ClaimResult, Evidence

MARKUP = "<think>a|b\n</script><img src=x onerror=\"document.title='run'\"> *c* [d](e) `f` $g$"


def test_markdown_keeps_text_as_text():
    from markdown_it import MarkdownIt

    blocks = [Text(MARKUP), Grid(pd.DataFrame({MARKUP: [MARKUP]})), Code("```\n" + MARKUP)]
    page = MarkdownIt().enable("table").render(markdown(blocks))
    assert not [tag for tag in ("<think", "<img", "<em", "<a ", "</script") if tag in page]
    assert (page.count("<td"), page.count("<code"), page.count("*c* [d](e) `f` $g$")) == (1, 1, 4)
    assert "\x1b" not in plain([Text("\x1b[2J")])


def test_exports_keep_text_as_text():
    table = pd.DataFrame({"text": ["=1+1", "-5", "50% & $x_1"]})
    assert export.csv(table).splitlines()[1:3] == ["'=1+1", "-5"]
    assert r"50\% \& \$x\_1" in export.latex(table)


def test_the_leaderboard_and_its_exports(stored, capsys):
    runs = [str(stored("last")), str(stored("majority"))]
    assert main(["report", *runs]) == 0
    output = capsys.readouterr().out
    assert output.index("scripted:majority") < output.index("scripted:last")
    assert main(["report", *runs, "--table=degradation-positions", "--format=csv"]) == 0
    assert capsys.readouterr().out.startswith("model,task,shots,position")
    assert main(["report", *runs, "--table=nothing"]) == 2


def test_rendering_again_gives_the_same_report(stored, here):
    shutil.copytree(stored("last", figures=True), "copy", ignore=shutil.ignore_patterns("report.*", "figures"))
    assert main(["report", "copy"]) == 0
    assert (here / "copy/report.md").read_text() == (stored("last", figures=True) / "report.md").read_text()


def test_a_links_text_cannot_change_its_target():
    from markdown_it import MarkdownIt

    page = MarkdownIt().render(markdown([Text(Phrase(["see ", Link("a](http://b) [c\\", "#d"), "(e)"]))]))
    assert re.findall('href="(.*?)"', page) == ["#d"]


def test_the_terminal_and_the_page_open_with_the_cost_and_show_no_timings(here):
    output = run("--icl-model=scripted:last", *OPERATOR, "-k", "degradation or adoption or dose", "--icl-out=out")
    [cost] = [section.answer for section in load_run("out").results.sections if section.finding == "degradation"]
    assert "One wrong example" in cost
    assert output.split("iclbench: your result")[1].splitlines()[1] == cost
    assert "One wrong example lowers accuracy. Reproduced on operator" in output
    assert output.index(cost) < output.index("wrong examples, accuracy is")
    assert "Mean" not in output
    page = (here / "out/report.md").read_text()
    assert page.index(cost) < page.index("|")
    assert "Mechanistic Analysis of Demonstration Conflicts" in page
    assert set(re.findall(r"\]\(#(.*?)\)", page)) <= set(re.findall('<a id="(.*?)">', page))


def test_no_cost_on_a_task_that_the_model_cannot_do_is_not_called_robust(stored):
    page = (stored("tie") / "report.md").read_text()
    assert re.search(r"costs 0 points.* No verdict rests on this. Clean accuracy", page[: page.index("|")])


def test_timings_appear_when_an_option_asks(here):
    assert "Mean" in run("--icl-model=scripted:last", *OPERATOR, "-k", "position_bias", "--benchmark-sort=name")


def test_a_limit_opens_the_terminal_with_its_verdict(here):
    output = run("--icl-model=scripted:last", *OPERATOR, "-k", "lowers", "--icl-max-degradation=0.05", code=1)
    assert output.split("iclbench: your result")[1].splitlines()[1] == "Limits FAIL: 0 of 1 met."


@pytest.mark.parametrize("name", ["fixed", "gated", "generated"])
def test_format_1_renders_with_its_verdicts(name, here, monkeypatch):
    monkeypatch.setattr("iclbench.reports.render._draw_figures", lambda run: None)
    monkeypatch.setattr("iclbench.reports.render.html", lambda blocks, run: "")
    shutil.copytree(ROOT / "tests/gate/format1" / name, "old")
    before = (here / "old/results.json").read_bytes()
    assert main(["report", "old"]) == 0
    page = (here / "old/report.md").read_text()
    assert re.search(r"One wrong example in \d+ costs -?\d+ points of accuracy on", page)
    verdicts = [claim.verdict for claim in load_run("old").results.claims]
    assert re.findall(r"\[([a-z ]+)\]\(#evidence", page) == verdicts
    assert (here / "old/results.json").read_bytes() == before


def test_an_older_claim_shows_the_part_that_decided_it(stored):
    subject = {"finding": "adoption", "model": "scripted:last", "task": "operator"}
    met = Evidence(**subject, metric="depth", value=0.88, low=0.84, high=0.94, requirement="above 0.5")
    short = {"value": 0.04, "low": 0.01, "high": 0.06}
    open_part = Evidence(**subject, **short, metric="gain", params={"kind": "vulnerability"}, requirement="above 0.03")
    reason = "Gain (kind vulnerability) 0.04 [0.01, 0.06] is not clearly above 0.03. About 137 queries would decide."
    old = ClaimResult(
        **subject, value=0.88, claim="c", statement="S.", verdict="inconclusive", reason=reason, parts=[met, open_part]
    )
    stored_run = load_run(stored("last"))
    results = stored_run.results.model_copy(update={"claims": [old]})
    [claim] = modernised(replace(stored_run, results=results)).results.claims
    assert (claim.verdict, str(claim.estimate)) == ("inconclusive", "0.04 [0.01, 0.06]")
    assert claim.reason == (
        "Gain for vulnerability is 0.04 [0.01, 0.06], which is not clearly above 0.03. About 137 queries would decide."
    )


def test_points_round_as_shares_do():
    for thousandths in range(-995, 1000, 10):
        share = thousandths / 1000
        assert hundredths(share) == int(f"{share:.2f}".replace(".", ""))
