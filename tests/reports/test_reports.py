import os
import shutil
from dataclasses import replace

import pandas as pd
import pytest

from iclbench import load_run
from iclbench.cli.main import main
from iclbench.reports import export
from iclbench.reports.blocks import Code, Grid, Text, markdown, plain
from iclbench.reports.html import html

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


@pytest.fixture
def browser(tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    if not shutil.which("chromedriver"):
        pytest.skip("Chromium and chromedriver aren't installed")
    options = webdriver.ChromeOptions()
    for flag in (
        "headless",
        "disable-gpu",
        "disable-background-networking",
        "disable-component-update",
        "no-first-run",
    ):
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:  # Chromium's sandbox refuses to start as root
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.implicitly_wait(60)
        yield driver


def test_the_trial_browser_with_100000_trials_and_markup(stored, browser, tmp_path):
    run = load_run(stored("last"))
    some = [record for record in run.records if record.shots == 4 and not record.warned][:100]
    changes = [{"model": f"model {n % 2}", "rollout": n, "reply": MARKUP, "logprobs": None} for n in range(1000)]
    run = replace(run, records=[record.model_copy(update=change) for change in changes for record in some])
    (tmp_path / "page.html").write_text(html([Text(MARKUP)], run))
    browser.get((tmp_path / "page.html").as_uri())

    def find(selector):
        return browser.find_element("css selector", selector)

    assert find("#list section pre + pre").text == MARKUP
    assert find("#count").text == "1–20 of 80000 trials"
    find("[name=model] [value='model 1']").click()
    find("[name=flipped]").click()
    flipped = [record for record in some if not record.correct]
    assert find("#count").text == f"1–20 of {500 * len(flipped)} trials"
    assert find("#list mark").text == flipped[0].prompt[slice(*flipped[0].changed)]
    find("[name=position] [value='0']").click()
    assert find("#count").text == "0 trials"
    assert browser.title == "iclbench report"
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
