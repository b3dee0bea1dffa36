"""Stopping early, in whole runs. Trials are counted where they reach the model."""

import pytest
from commands import run
from router import Router, write_tickets

import iclbench
from iclbench import IclError, load_run

EXAMPLES = [(9000, "red"), (9001, "green"), (9002, "blue")]
OLD, WORSE = "router:old,slips=0.05", "router:new,slips=0.15"  # each slips on tickets of its own


@pytest.fixture
def requests(monkeypatch):
    seen, compute = [], Router.compute

    def counted(backend, batch):
        seen.extend(batch)
        return compute(backend, batch)

    monkeypatch.setattr(Router, "compute", counted)
    return seen


@pytest.fixture
def small(baseline):
    write_tickets("rows.csv", 160)
    return baseline("router:old", examples=write_tickets("examples.csv", EXAMPLES))


def test_ten_points_worse_fails_on_a_quarter_with_the_findings_counted(baseline, requests, compare_command):
    write_tickets("rows.csv", 1800)
    before = baseline(OLD, examples=write_tickets("examples.csv", EXAMPLES))
    requests.clear()
    output = run(
        "--icl-compare=baseline",
        f"--icl-model={WORSE}",
        "--icl-set=findings=examples,degradation",
        "--icl-out=candidate",
        "--icl-no-cache",
        "-rs",
        code=1,
    )
    assert 0 < len(requests) <= len(before.records) / 4
    assert "Not run. The gate failed early." in output
    said = f"The gate stopped early, after {len(requests):,} of 7,200 trials"
    assert said in " ".join(output.split())
    assert said in compare_command("--markdown", code=1)


def test_a_stopped_run_keeps_its_verdict_and_is_no_baseline(small, candidate, requests, compare_command):
    requests.clear()
    stored = iclbench.run(
        "router:red",
        compare="baseline",
        out="candidate",
        findings=["examples"],
        figures=False,
        min_corrupted_accuracy=0.01,
    )
    assert (stored.results.complete, stored.passed, stored.results.sections) == (True, False, [])
    assert len(requests) == len(stored.records) <= len(small.records) / 4
    assert [limit.outcome for limit in stored.results.limits] == ["inconclusive"]
    assert compare_command(code=1).startswith("Gate FAIL: router:red is worse than the baseline's router:old. On rows")
    assert "nothing passes on a part" in " ".join(compare_command("--margin=0.95", code=1).split())
    with pytest.raises(IclError, match="failed its own gate and stopped early"):
        candidate("router:red", compare="candidate", out="next")


def test_a_class_that_is_lost_in_the_last_rows_still_fails(baseline, candidate):
    write_tickets("rows.csv", 160)
    write_tickets("examples.csv", [*EXAMPLES, (9003, "rare")])
    order = baseline("router:old", examples="examples.csv", out="order").trials.query_id.unique()
    late = {int(query.split()[1]) for query in order[-14:]}
    write_tickets("rows.csv", [(n, "rare" if n in late else ("red", "green", "blue")[n % 3]) for n in range(160)])
    assert "rare" not in set(baseline("router:old", examples="examples.csv").trials.answer[: 80 * 5])
    [comparison] = candidate("router:old,forgets=rare").results.gate
    assert (comparison.outcome, comparison.stopped_early) == ("fail", False)


def test_a_failure_in_the_last_task_stops_the_first(baseline, compare_command):
    write_tickets("one.csv", 160, ["red", "green"])
    write_tickets("two.csv", 160, ["red", "blue"])
    before = baseline("router:old", ["one.csv", "two.csv"])
    output = run("--icl-compare=baseline", "--icl-model=router:old,forgets=blue", "--icl-out=candidate", "-rs", code=1)
    assert "the gate has failed on another task" in output
    assert len(load_run("candidate").records) <= len(before.records) / 2
    assert "On two" in compare_command(code=1)


def test_the_plan_counts_the_whole_gate(small):
    output = run("--icl-compare=baseline", "--icl-model=router:red", "--icl-plan", "-k", "nothing")
    assert ["gate", "640"] in [line.split()[:2] for line in output.splitlines()]


def test_each_model_of_a_quick_baseline_is_asked_what_it_was(here, candidate, compare_command):
    models = ["scripted:last", "scripted:majority"]
    before = iclbench.run(models, "operator", out="baseline", findings=["degradation"], shots=[4], figures=False)
    asked = before.trials.groupby("model").episode.nunique()
    assert asked.nunique() == 2
    stored = candidate(None)
    assert stored.passed
    assert stored.trials.groupby("model").episode.nunique().equals(asked)
    assert "PASS (unchanged)" in compare_command(code=0)


def test_a_thin_baseline_of_a_large_file_is_not_told_to_add_rows(baseline, candidate, compare_command):
    write_tickets("rows.csv", 300)
    baseline("router:old", queries=20)
    assert not candidate("router:newer").passed
    output = " ".join(compare_command(code=1).split())
    assert "didn't ask them all, and they may be enough" in output
    assert "--icl-preset=gate" in output
    assert "accept a larger --icl-margin" in " ".join(compare_command("--margin=0.001", code=1).split())
