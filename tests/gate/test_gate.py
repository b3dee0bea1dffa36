import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import command, run

from iclbench import IclError, load_model, load_run, load_study
from iclbench.gate.compare import compare
from iclbench.gate.matching import pair_names


def test_an_unchanged_model_passes_with_the_baselines_settings(stored, here):
    output = run(f"--icl-compare={stored('last', '--icl-seed=5')}", "--icl-model=scripted:last")
    assert "Gate PASS" in output


def test_no_selection_drops_the_gate_and_a_lost_task_fails(stored, here):
    words = ("--icl-model=scripted:guess", "-k", "nothing", "-m", "nothing", "--benchmark-disable", "--icl-out=out")
    output = run(f"--icl-compare={stored('majority')}", *words, code=1)
    assert "Gate FAIL" in output
    assert "Flipped on operator" in output
    assert "| In each line, ? stands" in output
    assert "**Gate FAIL" in command("iclbench", "compare", stored("majority"), "out", "--markdown", code=1)


def test_inconclusive_exits_non_zero_and_says_how_many_would_decide(stored):
    output = command("iclbench", "compare", stored("last"), stored("last"), "--margin=0.02", code=1)
    assert "Gate INCONCLUSIVE" in output
    assert "can't decide; about" in output


def test_a_mismatch_is_refused_before_any_model_runs(stored, here):
    output = run(f"--icl-compare={stored('last')}", "--icl-model=scripted:last,log=log", "--icl-seed=1", code=4)
    assert "seed is 0 there and 1 here" in output
    assert not list(here.iterdir())


def test_a_baseline_does_not_choose_what_code_runs(stored, here):
    shutil.copytree(stored("last"), "baseline")
    results = json.loads(Path("baseline/results.json").read_text())
    results["settings"]["models"] = ["some/model,trust_remote_code=true"]
    Path("baseline/results.json").write_text(json.dumps(results))
    assert "Name it with --icl-model" in run("--icl-compare=baseline", code=4)


@pytest.fixture
def trials():
    return load_study(load_model("scripted:last"), "operator", queries=90).sweep()


def test_more_degradation_alone_does_not_fail(trials):
    before = trials.assign(correct=trials.correct & ((trials.condition != "clean") | (trials.index % 4 > 0)))
    comparison = compare(before, trials, 0.1, 1, False)
    assert comparison.degradation[1] > comparison.degradation[0] + 0.2
    assert [check.outcome for check in comparison.checks] == ["pass", "pass"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda trials: trials[:0], "Nothing to compare"),
        (lambda trials: trials[1:], "no partner"),
        (lambda trials: trials.assign(correct=np.nan), "no outcome"),
    ],
)
def test_the_gate_never_passes_on_what_it_cannot_compare(trials, spoil, message):
    with pytest.raises(IclError, match=message):
        compare(trials, spoil(trials), 0.5, 1, False)


def test_models_pair_by_name_unless_alone():
    assert pair_names("model", ["a"], ["b"]) == {"b": "a"}
    assert pair_names("model", ["a", "b"], ["b", "a"]) == {"a": "a", "b": "b"}
    with pytest.raises(IclError, match="The models differ"):
        pair_names("model", ["a", "b"], ["a", "c"])


def test_a_baseline_that_lost_trials_is_refused(stored, here):
    shutil.copytree(stored("last"), "baseline")
    Path("baseline/trials.jsonl.gz").write_bytes(Path("baseline/trials.jsonl.gz").read_bytes()[:2000])
    with pytest.raises(IclError, match="missing or damaged"):
        load_run("baseline")
