import pytest
from voter import rows, write_rows

from iclbench import load_model, load_study
from iclbench.benchmarks.test_repair import BENCHMARK as REPAIR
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


def test_it_needs_a_pool():
    study = load_study(load_model("scripted:last"), "operator", remedies=["pool"])
    assert "needs retrieved examples" in Evaluation(REPAIR, study).finding.inapplicable
