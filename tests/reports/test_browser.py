"""report.html in Chromium. Counts are held against the findings' tables, and against pandas on the stored trials."""

import os
import re
import shutil
from dataclasses import replace

import pytest

import iclbench
from iclbench.reports.blocks import Text
from iclbench.reports.html import html
from iclbench.reports.render import render

MARKUP = "<think>a|b\n</script><img src=x onerror=\"document.title='run'\"> *c* [d](e) `f` $g$"
MODELS = ("scripted:last,slips=0.2", "scripted:majority,slips=0.3")
DESKTOP, PHONE = (1280, 800), (375, 700)
FLAGS = ("headless", "disable-gpu", "disable-quic", "disable-sync", "no-first-run")
FLAGS += ("disable-background-networking", "disable-component-update", "host-resolver-rules=MAP * ~NOTFOUND")


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, folder, size=DESKTOP):
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.visit((folder / "report.html").as_uri())

    def visit(self, address):
        self.driver.get("about:blank")
        self.driver.get(address)
        self.wait_for("!document.querySelector('#count') || document.querySelector('#page').textContent")

    def wait_for(self, condition):
        self.driver.execute_async_script(
            f"(function check(done) {{ ({condition}) ? done() : setTimeout(check, 10, done) }})(arguments[0])"
        )

    def back(self):
        before = self.text("#count")
        self.driver.back()
        self.wait_for(f"document.querySelector('#count').textContent !== {before!r}")

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def each(self, selector, expression="element.textContent"):
        script = f"return [...document.querySelectorAll(arguments[0])].map((element) => {expression})"
        return self.driver.execute_script(script, selector)

    def text(self, selector):
        return self.each(selector)[0]

    def box(self, selector):
        return self.each(selector, "element.getBoundingClientRect().toJSON()")[0]

    def choose(self, **filters):
        """From no filters at all."""
        self.driver.execute_script(
            """document.querySelector('#clear').click();
            for (const [name, value] of arguments[0]) {
                const control = document.querySelector('#filters').elements[name];
                control[value === true ? 'checked' : 'value'] = value;
                if (value !== true && control.value !== value) throw new Error(`${name} offers no ${value}`);
                control.dispatchEvent(new Event(name === 'search' ? 'input' : 'change', {bubbles: true}));
            }""",
            list(filters.items()),
        )
        return self.count

    def options(self, name):
        """Each choice of a filter, with the count beside it."""
        found = [re.fullmatch(r"(.*) \(([\d,]+)\)", text) for text in self.each(f"[name={name}] option")[1:]]
        return {match[1]: int(match[2].replace(",", "")) for match in found}

    @property
    def count(self):
        return int(self.text("#count").split()[0].replace(",", ""))

    @property
    def first_screen(self):
        is_seen = "element.getBoundingClientRect().bottom <= innerHeight"
        return self.each("main > p, main > h2, main > ul", f"{is_seen} ? element.textContent : ''")


@pytest.fixture(scope="module")
def driver():
    webdriver = pytest.importorskip("selenium.webdriver")
    if not shutil.which("chromedriver"):
        pytest.skip("Chromium and chromedriver aren't installed")
    options = webdriver.ChromeOptions()
    for flag in FLAGS:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium's sandbox refuses to start as root
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as started:
        started.set_script_timeout(120)
        yield started


@pytest.fixture
def page(driver):
    yield Page(driver)
    assert driver.get_log("browser") == []


@pytest.fixture(scope="module")
def papers(tmp_path_factory):
    """Two models and two tasks, with 0, 4 and 8 shots, warned and control trials, and samples of several sizes."""
    findings = ["reliance", "degradation", "adoption", "position_bias"]
    folder = tmp_path_factory.mktemp("papers")
    rows = [f"item {number},{('ant', 'bee', 'cow')[number % 3]}" for number in range(18)]
    (folder / "animals.csv").write_text("\n".join(["text,label", *rows]))
    tasks = ["operator", folder / "animals.csv"]
    return iclbench.run(MODELS, tasks, findings=findings, warned_queries=4, out=folder / "run", figures=False)


def rendered(run, folder, records=None, **changes):
    run = replace(run, folder=folder, results=run.results.model_copy(update=changes), records=records or run.records)
    return render(run, figures=False).parent


def with_twins(trials):
    """`clean_correct` is missing where the trial was not asked clean."""
    keys = ["model", "task", "episode", "shots", "warned", "intervention"]
    trials = trials.assign(intervention=trials.intervention.fillna(""))
    clean = trials[trials.condition == "clean"].set_index(keys).correct.rename("clean_correct")
    trials = trials.join(clean, keys)
    return trials.assign(flipped=trials.clean_correct.eq(True) & ~trials.correct)


def test_the_first_screen_says_the_cost_and_what_its_terms_mean(page, stored):
    run = iclbench.load_run(stored("last"))
    page.open(run.folder)
    [cost] = [section.answer for section in run.results.sections if section.finding == "degradation"]
    assert page.first_screen[1] == cost
    assert any("Clean: accuracy when every example is right" in text for text in page.first_screen)
    assert any("Mechanistic Analysis of Demonstration Conflicts" in text for text in page.first_screen)
    assert re.fullmatch(r"\d+ points \(\d+ to \d+\)", page.text("td[data-name=cost]"))


def test_each_verdict_shows_what_decided_it_and_links_to_its_evidence(page, papers):
    page.open(papers.folder)
    assert all(model in " ".join(page.first_screen) for model in MODELS)
    evidence = "document.querySelector(element.hash)"
    cells = page.each("td a[href^='#evidence']", f"[element.parentElement.textContent, {evidence}.textContent]")
    expected = []
    for claim in papers.results.claims:
        deciding = [part for part in claim.parts if part.verdict == claim.verdict]
        number = f"\n{deciding[0].name}:\n{deciding[0].estimate}" if deciding else ""
        expected.append([claim.verdict + number, f"{claim.task}, {claim.model}"])
    assert sorted(cells) == sorted(expected)
    assert all(page.each("a[href^='#']:not([href^='#trials?'])", f"Boolean({evidence})"))


@pytest.mark.parametrize("size", [DESKTOP, PHONE])
def test_nothing_is_cut_off_and_the_contents_stay_in_view(page, papers, size):
    page.open(papers.folder, size)
    page.each("details", "element.open = true")
    assert max(page.each("html, .grid", "element.scrollWidth - element.clientWidth")) <= 0
    assert page.box("td[data-name=cost]")["right"] <= size[0]
    page.find("td a[href^='#evidence-adoption']").click()
    contents, heading = page.box("nav"), page.box("h3:target")
    assert contents["top"] == 0
    assert heading["top"] < 100
    assert heading["top"] >= contents["bottom"] or heading["left"] >= contents["right"]


def test_a_figure_can_be_enlarged_on_a_phone(page, stored):
    page.open(stored("last", figures=True), PHONE)
    assert page.box("button.figure img")["right"] <= PHONE[0]
    page.find("button.figure").click()
    assert page.box("dialog img")["width"] >= page.each("button.figure img", "element.naturalWidth")[0] > PHONE[0]
    page.find("dialog button").click()
    assert not page.find("dialog").is_displayed()


def test_counts_agree_with_the_findings(page, papers):
    page.open(papers.folder)
    for model in MODELS:
        sections = {s.finding: s for s in papers.results.sections if (s.model, s.task) == (model, "operator")}
        measured = papers.measurements.query("model == @model and task == 'operator'")
        view = {"model": model, "task": "operator"}

        flips, left_out = map(int, re.findall(r"\d+", sections["adoption"].notes[0]))
        assert page.choose(**{"in": sections["adoption"].title}, **view, flipped=True) == flips + left_out
        page.choose(**view, flipped=True)
        assert f"{sections['adoption'].title} ({flips + left_out})" in page.text("#remarks")

        view |= {"in": sections["degradation"].title, "treatment": "none"}
        for metric, condition in (("clean_accuracy", "clean"), ("corrupted_accuracy", "one wrong")):
            for row in measured[(measured.finding == "degradation") & (measured.metric == metric)].itertuples():
                asked = page.choose(**view, shots=str(row.params["shots"]), condition=condition)
                assert page.options("outcome")["right"] / asked == pytest.approx(row.value)


def test_every_filter_counts_what_the_stored_trials_hold(page, papers):
    trials = with_twins(papers.trials)
    titles = {section.finding: section.title for section in papers.results.sections}
    is_main = trials.treatment.isna() & (trials.shots == 4)
    columns = {
        "model": trials.model,
        "task": trials.task,
        "shots": trials.shots.astype(str),
        "condition": trials.condition.replace("corrupted", "one wrong"),
        "position": "position " + trials.position.dropna().astype(str),
        "treatment": trials.warned.map({True: "warned", False: "none"}),
        "outcome": trials.correct.map({True: "right", False: "wrong"}),
        "status": trials.status.replace("tie", "a tie"),
        "rule": trials.rule,
    }
    page.open(papers.folder)
    assert page.count == is_main.sum()
    assert page.choose() == len(trials)
    assert set(page.each("#filters label:not([hidden]) select", "element.name")) == {"in", *columns}
    counts = {name: column.value_counts().to_dict() for name, column in columns.items()}
    counts["in"] = {"Main sample": is_main.sum(), **trials.findings.explode().map(titles).value_counts()}
    assert {name: page.options(name) for name in counts} == counts
    assert set(counts["condition"]) == {"clean", "one wrong", "control"}
    for name, by_value in counts.items():
        for value, count in by_value.items():
            assert page.choose(**{name: value}) == count
    assert page.choose(flipped=True) == trials.flipped.sum() > 0


def test_every_count_on_the_page_links_to_that_many_trials(page, papers):
    page.open(papers.folder)
    follow = "(element.click(), [element.textContent, document.querySelector('#count').textContent])"
    links = page.each("#counts a, main > p > a[href^='#trials?']", follow)
    assert len(links) > 30
    for promised, shown in links:
        assert re.search(r"[\d,]+", promised)[0] == shown.split()[0]


def test_search_clear_back_reload_and_links(page, papers):
    page.open(papers.folder)
    phrase = papers.records[0].prompt.splitlines()[-2]
    holding = papers.trials[papers.trials.prompt.str.contains(phrase, regex=False)]
    page.find("#clear").click()
    page.find("[name=search]").send_keys(phrase)
    assert page.count == len(holding)
    page.find("[name=outcome] [value=right]").click()
    page.find("#forward").click()
    view, address = page.text("#browser"), page.driver.current_url
    assert "Page 2" in view

    page.visit(address)
    assert page.text("#browser") == view
    assert page.find("[name=search]").get_attribute("value") == phrase
    assert 0 <= page.box("#filters")["top"] < 100

    page.find("article a").click()
    index = holding.index[holding.correct][20]
    assert page.count == 1
    page.back()
    assert page.text("#browser") == view
    page.find("#clear").click()
    assert page.count == len(papers.records)
    page.visit(address.partition("#")[0] + f"#trials?trial={index + 1}")
    assert page.each(".prompt")[-1] == papers.records[index].prompt
    page.visit(address.partition("#")[0] + "#trials?task=gone&page=x")
    assert (page.count, page.options("task")["gone"]) == (0, 0)


def test_control_trials_stand_beside_their_twins(page, papers):
    page.open(papers.folder)
    page.choose(condition="control")
    control = next(record for record in papers.records if record.control)
    assert [text.split(":")[0] for text in page.each("article:first-child .side p")] == ["Clean", "Control"]
    assert page.text("mark") == control.prompt[slice(*control.changed)]


def test_a_trial_without_a_twin_says_so(page, papers):
    page.open(papers.folder)
    warned = page.choose(treatment="warned")
    assert "no twin" in page.text("article")
    assert page.box("article .side")["width"] == page.box("article")["width"]
    assert page.choose(treatment="warned", flipped=True) == 0
    assert f"{warned} trials had no clean twin" in page.text("#remarks")


def test_masks_are_grouped_and_named(page, stored, tmp_path):
    run = iclbench.load_run(stored("last"))
    masks = [f"zero L{layer}H1 L60H2" for layer in range(57)]
    records = [run.records[0].model_copy(update={"intervention": mask, "treatment": mask}) for mask in masks]
    section = run.results.sections[0].model_copy(update={"mask_names": {masks[0]: "top 2 vulnerability heads"}})
    page.open(rendered(run, tmp_path, records, sections=[section], claims=[]))
    assert page.options("treatment") == {"2 heads masked": 56, "top 2 vulnerability heads masked": 1}
    assert not page.find("[name=mask]").is_displayed()
    assert page.choose(treatment="2 heads masked", mask="L7H1 L60H2") == 1


def test_several_wrong_examples_have_twins_and_are_all_marked(page, tmp_path):
    run = iclbench.run("scripted:majority", "operator", findings=["dose"], queries=20, out=tmp_path, figures=False)
    page.open(tmp_path)
    costs = run.tables["dose-wrong"].set_index("wrong examples").cost  # the model is always right when clean
    assert page.choose(treatment="2 wrong", flipped=True) == round(20 * costs[2]) > 0
    page.choose(condition="2 wrong")
    assert len(page.each("article:first-child mark")) == 2


def test_cut_off_replies_are_counted_where_the_report_opens_and_in_the_answers(page, stored):
    run = iclbench.load_run(stored("last,mute=0.3", mode="generate", findings="adoption", queries=10))
    cut_off = (run.trials.status == "cut_off").sum()
    page.open(run.folder)
    assert f"cut off: {cut_off}" in page.text("#cautions + ul")
    assert int(page.text("td[data-name='cut off']")) == page.choose(status="cut off") == cut_off > 0
    assert "no answer (cut off)" in page.text("article")


def test_a_gates_report_opens_with_its_verdict_unless_it_is_incomplete(page, stored, tmp_path):
    gated = iclbench.run("scripted:last", compare=stored("majority"), findings=[], out=tmp_path / "a", figures=False)
    page.open(gated.folder, PHONE)
    assert page.first_screen[2].startswith("Gate FAIL")
    assert "fail" in page.each("td .bad")
    assert page.each("html", "element.scrollWidth - element.clientWidth") == [0]
    assert page.count == len(gated.records)

    passing = iclbench.run(
        "scripted:majority", "operator", findings=[], queries=60, max_degradation=0.5, out=tmp_path / "b", figures=False
    )
    page.open(passing.folder)
    assert page.first_screen[1] == "Limits PASS: 1 of 1 met."
    page.open(rendered(passing, tmp_path / "b", complete=False))
    assert "incomplete" in page.first_screen[1]
    assert "has not passed" in page.first_screen[1]


def test_a_run_that_an_error_ended_shows_the_error_and_what_it_has(page, tmp_path):
    models = ["scripted:last", "scripted:broken"]
    with pytest.raises(iclbench.IclError):
        iclbench.run(models, "operator", findings=["adoption"], queries=20, out=tmp_path, figures=False)
    page.open(tmp_path)
    assert "incomplete" in page.first_screen[1]
    assert "can't be loaded" in page.first_screen[2]
    assert page.count == 100


def test_100000_trials_and_markup(page, stored, tmp_path):
    run = iclbench.load_run(stored("last"))
    some = [record for record in run.records if record.shots == 4 and not record.warned][:100]
    changes = [{"model": f"model {n % 2}", "rollout": n, "reply": MARKUP, "logprobs": None} for n in range(1000)]
    run = replace(run, records=[record.model_copy(update=change) for change in changes for record in some])
    (tmp_path / "report.html").write_text(html([Text(MARKUP)], run), encoding="utf-8")
    page.open(tmp_path)
    assert page.choose() == 100_000
    assert page.each("article .response")[0] == page.text("main > p") == MARKUP
    assert len(page.each("article")) == 20
    flipped = [record for record in some if not record.correct]
    assert page.choose(model="model 1", flipped=True, search="<THINK>") == 500 * len(flipped)
    assert page.text("mark") == flipped[0].prompt[slice(*flipped[0].changed)]
    assert page.driver.title == "iclbench report"
    assert page.driver.execute_script("return performance.getEntriesByType('resource').length") == 0
