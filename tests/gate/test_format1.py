"""Runs that iclbench 0.1 stored. Those in format1/ are of the router on 24 rows; `misread` replied "This is not …"."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from commands import ROOT
from router import write_tickets

from iclbench import IclError, load_run, load_task
from iclbench.gate.compare import Terms, compare
from iclbench.gate.inheriting import inherited_settings
from iclbench.gate.matching import Gate
from iclbench.gate.side import stored_sides
from iclbench.reports.blocks import plain
from iclbench.reports.gate import gate_blocks
from iclbench.trials.sample import Sample

EXAMPLES = [(9000, "red"), (9001, "green"), (9002, "blue")]


@pytest.fixture(autouse=True)
def stored_runs(here):
    shutil.copytree(Path(__file__).with_name("format1"), here, dirs_exist_ok=True)
    write_tickets("rows.csv", 24)
    write_tickets("examples.csv", EXAMPLES)


@pytest.mark.parametrize("name", ["gpt2", "smollm2-135m", "smollm2-360m", "smollm2-1.7b"])
def test_reference_runs_are_baselines_with_the_default_margin(name):
    reference = load_run(ROOT / "reports" / name)
    settings = inherited_settings(reference, None, {})
    assert settings.margin == 0.03
    Gate(reference, settings, {task: Sample(load_task(task), settings) for task in settings.tasks})
    trials = stored_sides(reference, "baseline")[settings.models[0], "fake-word"].trials
    rounded = trials.logprobs.map(lambda scores: {text: score + 2e-4 for text, score in scores.items()})
    assert compare(trials, trials.assign(logprobs=rounded), Terms(settings.margin)).unchanged


@pytest.mark.parametrize("name", ["fixed", "drawn"])
def test_rows_that_were_drawn_with_replacement_count_once(candidate, compare_command, name):
    rows = load_run(name).trials.query_id.nunique()
    assert candidate("router:old", compare=name, out="same").results.gate[0].unchanged
    trials = candidate("router:newer", compare=name).trials
    assert not trials.prompt.duplicated().any()
    output = compare_command(runs=(name, "candidate"), code=1)
    assert "Gate INCONCLUSIVE" in output
    assert f"on {rows} distinct rows" in output


def test_edited_examples_pair_by_row(candidate):
    write_tickets("examples.csv", [*EXAMPLES, (666, "red")])
    [comparison] = candidate("router:old,misled_by=666,forgets=red", compare="fixed").results.gate
    assert comparison.outcome == "fail"
    assert "The examples" in comparison.edits[0].what


def test_replies_are_read_again_by_the_present_scorer(candidate, compare_command):
    assert candidate("router:new", compare="generated", margin=0.2).passed
    assert "Gate PASS" in compare_command(runs=("generated", "candidate"), code=0)
    assert load_run("misread").trials.correct.all()
    with pytest.raises(IclError, match="sets no standard"):
        candidate("router:new", compare="misread", out="other")


def test_a_stored_verdict_opens_and_compare_uses_the_default_margin(compare_command):
    comparisons = load_run("gated").results.gate
    assert plain(gate_blocks(comparisons, 1)).startswith("Gate PASS: router:new is no worse than the baseline's")
    assert "The margin is 3.0" in compare_command(runs=("generated", "gated"), code=1)


def outcome_only(trial):
    trial["correct"] = False


def answer_too(trial):
    wrong = next(text for text in trial["logprobs"] if text.strip() != trial["answer"])
    trial.update(correct=False, prediction=wrong.strip())
    return wrong


def scores_too(trial):
    trial["logprobs"][answer_too(trial)] = 0.0


def not_a_number(trial):
    trial["logprobs"][next(iter(trial["logprobs"]))] = float("nan")


def moved_out_of_the_sweep(trial):
    trial["warned"] = True


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (outcome_only, "doesn't follow from its answer"),
        (answer_too, "not its likeliest"),
        (scores_too, "where the run reported 1.000"),
        (not_a_number, "not numbers"),
        (moved_out_of_the_sweep, "distinct trials of"),
    ],
)
def test_one_edited_trial_is_noticed(candidate, edit, message):
    path = Path("fixed/trials.jsonl.gz")
    trials = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    edit(trials[5])
    path.write_bytes(gzip.compress("\n".join(map(json.dumps, trials)).encode()))
    with pytest.raises(IclError, match=f"has been altered.*{message}"):
        candidate("router:old", compare="fixed")
