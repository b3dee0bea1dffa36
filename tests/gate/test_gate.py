"""The gate in whole runs."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from commands import run
from router import write_tickets

from iclbench import IclError, load_run
from iclbench.gate.pairing import pair_names

EXAMPLES = [(9000, "red"), (9001, "green"), (9002, "blue")]


@pytest.fixture
def fixed(here):
    """Settings for 150 rows and three fixed examples: just enough for equal replies to pass."""
    write_tickets("rows.csv", 150)
    return {"examples": write_tickets("examples.csv", EXAMPLES)}


def edit_settings(folder, **changes):
    path = Path(folder, "results.json")
    results = json.loads(path.read_text())
    results["settings"] |= changes
    path.write_text(json.dumps(results))


def test_the_verdict_names_both_sides_and_counts_rows(fixed, baseline, candidate, compare_command):
    baseline("router:old", **fixed)
    assert candidate("router:newer").passed
    output = compare_command(code=0)
    assert output.startswith("Gate PASS: router:newer is no worse than the baseline's router:old, to within 3 points.")
    assert "The gate asked all 600 trials, on 150 distinct rows." in output


def test_the_same_model_passes_as_unchanged_with_the_baselines_settings(baseline, candidate, compare_command):
    baseline("scripted:last", "operator", queries=30, seed=5)
    assert candidate(None).passed
    assert "Gate PASS (unchanged)" in compare_command(code=0)


def test_a_quick_baseline_fails_a_candidate_11_points_worse_whatever_is_selected(baseline, compare_command):
    baseline("scripted:majority", "operator", preset="quick")
    words = ("--icl-model=scripted:majority,slips=0.17", "-k", "nothing", "-m", "nothing", "--icl-out=candidate")
    output = run("--icl-compare=baseline", *words, code=1)
    assert "Gate FAIL" in output
    assert "| In each line, ? stands" in output
    assert load_run("candidate").results.gate[0].checks[1].drop.value == pytest.approx(0.11, abs=0.03)
    assert "Gate FAIL" in compare_command(code=1)


def test_a_baseline_cannot_loosen_the_margin(fixed, baseline, candidate):
    baseline("router:old", margin=0.5, **fixed)
    assert candidate("router:new,slips=0.1").results.gate[0].outcome == "fail"


@pytest.mark.parametrize(
    "settings", [{"margin": 0.2}, {"margin": 0.03}, {"margin": 0.2, "min_corrupted_accuracy": 0.99}]
)
def test_compare_gives_the_runs_own_verdict(fixed, baseline, candidate, compare_command, settings):
    baseline("router:old", **fixed)
    stored = candidate("router:new,slips=0.08", **settings)
    assert stored.passed == (settings == {"margin": 0.2})
    for options in ((), ("--markdown",)):
        output = compare_command(*options, code=0 if stored.passed else 1)
        assert output.lstrip("*").startswith("Gate PASS" if stored.passed else "Gate FAIL")
        assert ("min_corrupted_accuracy = 0.99" in output) == ("min_corrupted_accuracy" in settings)


@pytest.mark.parametrize(
    ("model", "mode", "reason"),
    [
        ("mute", "generate", "no answer to 100%"),
        ("tie", "choice", "no answer to 100%"),
        ("red", "choice", "does not exceed chance"),
        ("guess", "generate", "does not exceed chance"),
    ],
)
def test_a_mute_or_guessing_baseline_is_refused(fixed, baseline, candidate, compare_command, model, mode, reason):
    baseline(f"router:{model}", mode=mode, queries=40, **fixed)
    with pytest.raises(IclError, match=reason):
        candidate(f"router:{model}")
    assert not Path("candidate").exists()
    baseline(f"router:{model}", out="candidate", mode=mode, queries=40, **fixed)
    assert reason in compare_command(code=2)


@pytest.mark.parametrize(("model", "mode"), [("mute", "generate"), ("tie", "choice")])
def test_a_mute_candidate_fails(fixed, baseline, candidate, model, mode):
    baseline("router:old", mode=mode, queries=12, **fixed)
    assert candidate(f"router:{model}").results.gate[0].outcome == "fail"


def test_scores_of_minus_infinity_are_only_equal_replies(fixed, baseline, candidate, compare_command):
    baseline("router:certain", queries=12, **fixed)
    assert not candidate("router:certain").passed
    assert "Gate INCONCLUSIVE" in compare_command(code=1)


@pytest.mark.parametrize("settings", [{}, {"rollouts": 50}])
def test_six_rows_are_asked_once_and_decide_nothing(fixed, baseline, candidate, compare_command, settings):
    write_tickets("rows.csv", 6)
    assert len(baseline("router:old", **fixed, **settings).records) == 6 * 4
    assert not candidate("router:newer").passed
    output = compare_command(code=1)
    assert "Gate INCONCLUSIVE" in output
    assert "on 6 distinct rows" in output
    assert "has only 6 usable rows" in output


def test_rollouts_of_a_small_file_repeat_no_prompt(baseline):
    write_tickets("rows.csv", 5, queues=["one", "two", "three", "four", "five"])
    trials = baseline("router:old", shots=[3], rollouts=60, mode="choice").trials
    clean = trials[trials.condition == "clean"]
    assert 5 < len(clean) == clean.prompt.nunique() <= 5 * 24


def test_the_advised_command_makes_a_baseline_that_decides(baseline, candidate, compare_command):
    baseline("scripted:majority", "operator", preset="quick", queries=40, seed=3)
    assert not candidate("scripted:majority,slips=0.01", margin=0.08).passed
    pasted = shlex.split(compare_command(code=1).split("\n  | ")[1].splitlines()[0])
    assert "--icl-seed=3" in pasted
    assert pasted[:2] == ["iclbench", "run"]
    run(*pasted[2:])
    bigger = pasted[-1].removeprefix("--icl-out=")
    assert candidate("scripted:majority,slips=0.01", margin=0.08, compare=bigger, out="again").passed


def test_a_run_is_not_compared_with_itself(fixed, baseline, compare_command):
    baseline("router:old", queries=12, **fixed)
    shutil.copytree("baseline", "candidate")
    assert "are the same run" in compare_command(code=2)


def test_a_candidate_with_fewer_trials_is_refused(fixed, baseline, candidate, compare_command):
    baseline("router:old", queries=20, **fixed)
    with pytest.raises(IclError, match="queries is 20 there and 10 here"):
        candidate("router:old", queries=10)
    baseline("router:old", out="candidate", queries=10, **fixed)
    assert "lacks 10 of its 20 episodes" in compare_command(code=2)


@pytest.mark.parametrize("with_examples", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("about red,red", "about red,blue", 1),
        lambda text: text.replace("ticket 7 ", "ticket 777 "),
        lambda text: text + "ticket 500 about red,red\n",
    ],
    ids=["relabelled", "reworded", "added"],
)
def test_a_stale_baseline_is_refused(fixed, baseline, candidate, change, with_examples):
    write_tickets("rows.csv", 21)
    baseline("router:old", **(fixed if with_examples else {}))
    Path("rows.csv").write_text(change(Path("rows.csv").read_text()))
    with pytest.raises(IclError, match="the task's data differ"):
        candidate("router:old")


def test_a_class_cannot_be_struck_from_the_baselines_list(fixed, baseline, candidate):
    baseline("router:old", queries=30, **fixed)
    path = Path("baseline/results.json")
    results = json.loads(path.read_text())
    facts = results["provenance"]["tasks"]["rows"]
    facts["episodes"] = [episode for episode in facts["episodes"] if "blue" not in episode]
    path.write_text(json.dumps(results))
    with pytest.raises(IclError, match="now gives other queries"):
        candidate("router:new,forgets=blue")


def test_another_seed_is_refused_before_any_model_runs(baseline, candidate):
    baseline("scripted:last", "operator", queries=30)
    with pytest.raises(IclError, match="seed is 0 there and 1 here"):
        candidate("scripted:last,log=log", seed=1)
    assert not Path("log").exists()


def test_the_baselines_mode_is_kept(fixed, baseline, candidate):
    baseline("router:old,scores=false", **fixed)
    stored = candidate("router:new")
    assert stored.passed
    assert stored.trials.logprobs.isna().all()
    with pytest.raises(IclError, match="Use --icl-mode=generate"):
        candidate("router:new", out="other", mode="choice")


def test_a_model_that_cannot_score_is_refused_by_a_baseline_that_did(fixed, baseline, candidate):
    baseline("router:old", queries=12, **fixed)
    with pytest.raises(IclError, match="new baseline with --icl-mode=generate"):
        candidate("router:new,scores=false")


def test_two_scorers_are_not_mixed(fixed, baseline, candidate):
    Path("score.py").write_text("def right(reply, answer):\n    return reply == answer\n")
    baseline("router:old", mode="generate", scorer="score.py:right", queries=12, **fixed)
    with pytest.raises(IclError, match=r"the scorer is right .* there and contains here"):
        candidate("router:old", scorer="contains")
    Path("score.py").write_text("def right(reply, answer):\n    return True\n")
    with pytest.raises(IclError, match=r"the scorer is right .* there and right"):
        candidate("router:old", scorer="score.py:right")


@pytest.mark.parametrize(
    ("changes", "option"),
    [
        ({"models": ["some/model,trust_remote_code=true"]}, "model"),
        ({"models": ["openai:model,base_url=http://127.0.0.1:1/v1"]}, "model"),
        ({"judge": "openai:model,base_url=http://127.0.0.1:1/v1", "mode": "generate"}, "judge"),
        ({"tasks": ["baseline/code.py:task"]}, "task"),
        ({"scorer": "baseline/code.py:score"}, "scorer"),
        ({"tasks": ["baseline/task.toml"]}, "task"),
    ],
)
def test_a_baseline_chooses_no_code_and_no_server(fixed, baseline, candidate, changes, option):
    baseline("router:old", queries=6, **fixed)
    Path("baseline/code.py").write_text("open('ran', 'w').close()\n")
    Path("baseline/task.toml").write_text('data = "../rows.csv"\nscorer = "code.py:score"\n')
    edit_settings("baseline", **changes)
    with pytest.raises(IclError, match=f"Name it with --icl-{option}"):
        candidate(None)
    assert not Path("ran").exists()


def test_models_pair_by_name_unless_alone():
    assert pair_names("model", ["a"], ["b"]) == {"b": "a"}
    assert pair_names("model", ["a", "b"], ["b", "a"]) == {"a": "a", "b": "b"}
    with pytest.raises(IclError, match="The models differ"):
        pair_names("model", ["a", "b"], ["a", "c"])
