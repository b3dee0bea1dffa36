import json
from pathlib import Path

import pandas as pd
import pytest
from commands import ROOT
from voter import CONFUSED, rows, write_rows

from iclbench import Pool, load_model, load_study
from iclbench.benchmarks.test_repair import BENCHMARK as REPAIR
from iclbench.cli.main import main
from iclbench.findings.evaluate import Evaluation
from iclbench.mech.comparison import Comparison
from iclbench.mech.remedies import pool as pool_remedy


def numbered(count, start=0):
    """Rows of a class also share one of ten further words, so that queries retrieve different ones."""
    return [(f"{text} kind{number // 4 % 10}", label) for number, (text, label) in enumerate(rows(count, start))]


@pytest.fixture
def study(here):
    files = {"task": write_rows("test.csv", numbered(200, 1000)), "pool": write_rows("pool.csv", numbered(400))}
    return load_study(load_model("voter:last"), **files, remedies=["pool"], repair_queries=80, noise=0.25)


def test_cleaning_wins_back_what_a_noisy_pool_costs(study):
    evaluation = Evaluation(REPAIR, study)
    finding = evaluation.finding
    assert finding.estimate("gap_closed", remedy="cleaned pool").value == pytest.approx(1)
    assert finding.estimate("gap_closed", remedy="oracle").value == pytest.approx(1)
    assert finding.estimate("clean_change", remedy="cleaned pool").value == 0
    assert evaluation.judge(REPAIR.claims[0]).verdict == "reproduced"


def test_errors_that_the_audit_misses_stay_in_the_prompts(study, monkeypatch):
    monkeypatch.setattr(pool_remedy, "clean_pool", lambda pool: pool)
    comparison = Comparison.of(study, study.episodes())
    [arm] = pool_remedy.arms(study, comparison.trials)
    assert any(trial.condition.wrong for trial in arm.trials)
    assert [trial.id for trial in arm.trials] == [trial.id for trial in comparison.trials]
    assert Evaluation(REPAIR, study).finding.estimate("gap_closed", remedy="cleaned pool").value == 0


def test_a_label_that_cleaning_makes_wrong_is_shown_and_recorded_as_wrong(study, monkeypatch):
    monkeypatch.setattr(pool_remedy, "clean_pool", lambda pool: pool.relabelled(dict.fromkeys(range(len(pool)), "odd")))
    [arm] = pool_remedy.arms(study, Comparison.of(study, study.episodes()[:3]).trials)
    for trial in arm.trials:
        assert {answer for _, answer in trial.shown} == {"odd"}
        assert len(trial.condition.wrong) == len(trial.shown)
        assert "odd" in trial.episode.candidates


def test_sure_suspects_are_corrected_and_doubtful_ones_removed(monkeypatch):
    verdicts = {"status": ["suspect", "suspect", "ok", "ok"], "suspicion": [2.3, 2.1, -5, -5], "expected": list("bbbb")}
    monkeypatch.setattr(pool_remedy, "audit_pool", lambda pool, threshold: pd.DataFrame(verdicts))
    cleaned = pool_remedy.clean_pool(Pool.of(["one", "two", "three", "four"], list("aabb")))
    assert (cleaned.labels, cleaned.removed) == (tuple("babb"), {1})


def test_it_needs_a_pool():
    study = load_study(load_model("scripted:last"), "operator", remedies=["pool"])
    assert "needs retrieved examples" in Evaluation(REPAIR, study).finding.inapplicable


def test_the_cleaned_file_has_the_right_labels(here):
    header, wrong = ("body", "queue", "ticket"), range(0, 200, 9)
    table = [(f'{text}, "é"\nmore', label, f"{number:04}") for number, (text, label) in enumerate(rows(200))]
    table.append(("not labelled yet", "", "0200"))
    right = list(table)
    for number in wrong:
        text, label, ticket = table[number]
        table[number] = (text, CONFUSED[label], ticket)
    command = ["repair", f"--pool={write_rows('pool.csv', table, header)}", "--input=body", "--output=queue"]

    assert main([*command, "--clean=cleaned.csv"]) == main([*command, "--clean=cleaned.jsonl"]) == 0
    assert Path("cleaned.csv").read_text() == Path(write_rows("right.csv", right, header)).read_text()
    records = [json.loads(line) for line in Path("cleaned.jsonl").read_text().splitlines()]
    assert records == [dict(zip(header, row, strict=True)) for row in right]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--clean=new.csv"], "Give it with --pool"),
        (["--pool=pool.csv", "--clean=pool.csv"], "never written over"),
        (["--pool=pool.csv", "--clean=new.xlsx"], "ends in .csv or .jsonl"),
        (["--pool=pool.csv", "--clean=new.csv", "--export=fixed"], "nothing to --export"),
        (["--pool=open.csv", "--clean=new.csv"], "one label for each row"),
        ([f"--pool={ROOT}/examples/tickets.csv", "--clean=new.csv"], "can confirm only"),
    ],
)
def test_cleaning_refuses(here, capsys, words, message):
    write_rows("pool.csv", rows(40))
    write_rows("open.csv", [(f"word{number}", f"mot{number}") for number in range(40)])
    assert main(["repair", *words]) == 2
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in here.glob("*.*")) == ["open.csv", "pool.csv"]
