import gzip
import json
import xml.etree.ElementTree as xml

import pytest
from commands import OPERATOR, ROOT, command, pytest_here, run, verdicts

from iclbench import load_run
from iclbench.runs.tally import tally


def value(folder, metric):
    table = load_run(folder).measurements
    return table.value[table.metric == metric].iloc[0]


def test_a_majority_voter_shows_no_degradation(stored):
    folder = stored("majority")
    assert value(folder, "drop") == 0
    assert verdicts(load_run(folder))["reliance.learns_from_examples"] == "reproduced"
    assert "reproduced" not in [v for name, v in verdicts(load_run(folder)).items() if "reliance" not in name]


def test_a_follower_of_the_last_example_adopts_and_is_biased(stored):
    folder = stored("last")
    found = verdicts(load_run(folder))
    assert value(folder, "adoption") == 1
    assert value(folder, "drop") == pytest.approx(0.25, abs=0.02)
    assert found["adoption.follows_wrong_rule"] == found["position_bias.position_matters"] == "reproduced"


def test_a_guesser_is_not_applicable_and_fails_only_when_strict(stored, here):
    found = verdicts(load_run(stored("guess")))
    assert {v for name, v in found.items() if "reliance" not in name} == {"not applicable"}
    assert "No claim was applicable" in run(
        "--icl-model=scripted:guess", *OPERATOR, "-k", "adoption", "--icl-strict", code=1
    )


def test_strict_fails_a_claim_that_is_not_reproduced(here):
    assert "Not reproduced" in run(
        "--icl-model=scripted:majority",
        "--icl-task=operator",
        "--icl-queries=300",
        "-k",
        "lowers",
        "--icl-strict",
        code=1,
    )


def test_the_run_folder(stored):
    folder = stored("last", figures=True)
    results = json.loads((folder / "results.json").read_text(), parse_constant=pytest.fail)
    assert (results["format"], results["complete"]) == (2, True)
    assert {"finding", "model", "task", "metric", "params", "value", "low", "high", "n"} <= set(
        results["measurements"][0]
    )
    trial = json.loads(gzip.decompress((folder / "trials.jsonl.gz").read_bytes()).splitlines()[0])
    assert trial["position"] is trial["intervention"] is None
    assert trial["logprobs"][f" {trial['answer']}\n"] == -1
    assert (folder / "figures/degradation-positions-operator.png").is_file()
    assert "figures/degradation-positions-operator.png" in (folder / "report.md").read_text()


def test_the_stored_command_repeats_the_run(stored, here):
    before = load_run(stored("last"))
    command("bash", "-c", before.results.provenance["command"] + " --icl-out=again")
    assert load_run("again").results.claims == before.results.claims


def test_figures_reach_pytest_benchmark_and_junit_but_cached_time_does_not(here):
    words = ("--icl-model=scripted:last", *OPERATOR, "-k", "degradation", "--junitxml=junit.xml", "-W", "error")
    output = pytest_here(ROOT / "benchmarks", *words, "--benchmark-json=cold.json", "-p", "no:cacheprovider")
    [timed] = json.loads((here / "cold.json").read_text())["benchmarks"]
    assert timed["stats"]["rounds"] == 1
    assert timed["extra_info"]["clean_accuracy[shots=4]"]["value"] == 1
    assert {"verdict", "drop[shots=4]"} <= {found.get("name") for found in xml.parse("junit.xml").iter("property")}
    assert "Mean" in output
    assert "One wrong example lowers accuracy. Reproduced" in output
    assert "Mean" not in run(*words)
    assert len(list(here.glob("reports/run-*"))) == 2


def test_internals_on_another_backend_name_the_spec_to_use(here):
    run("--icl-model=scripted:last", *OPERATOR, "-m", "icl_mechanism", "--icl-out=out")
    claims = load_run("out").claims
    assert "instruction_flips" in set(claims.claim)
    assert set(claims.finding) == {"layer_separation", "heads", "ablation", "synergy", "patching"}
    assert claims.reason.str.contains("--icl-model=hf:last").all()


def test_missing_answers_that_could_change_a_verdict_make_it_inconclusive(stored):
    claims = load_run(stored("last,mute=0.3", mode="generate")).claims.set_index("claim")
    assert claims.verdict["lowers_accuracy"] == "inconclusive"
    assert "no readable answer" in claims.reason["lowers_accuracy"]


def test_the_judge_reads_every_condition(stored):
    folder = stored("last", mode="generate", judge="scripted:judge")
    trials = load_run(folder).trials
    assert trials.judged.notna().all()
    assert set(trials.judged) == {True, False}
    assert f"{len(trials):,} of {len(trials):,} (100%)" == tally(trials)["judge agrees with scorer"].item()


def test_a_plan_counts_work_and_loads_no_weights(here, llama):
    import shutil

    shutil.copytree(llama, "model", ignore=shutil.ignore_patterns("*.safetensors"))
    output = run("--icl-model=model", "--icl-task=operator", "--icl-queries=10", "--icl-shots=4", "--icl-plan")
    rows = {line.split()[0]: line.split()[1:] for line in output.splitlines() if line.strip()}
    assert rows["reliance"][0] == "60"  # 10 queries: no examples, clean, and four positions
    assert rows["adoption"] == ["0"] * 5
    assert {"ablation", "patching"} <= set(rows)
    assert "GiB of weights" in output
    assert not (here / "reports").exists()
