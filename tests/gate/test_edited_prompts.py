import json
from pathlib import Path

import pytest
from router import write_tickets

from iclbench import IclError

RED, GREEN, BLUE, OTHER = (9000, "red"), (9001, "green"), (9002, "blue"), (9003, "red")
EXAMPLES, MISLEADING = [RED, GREEN, BLUE, OTHER], (666, "red")
MODEL = "router:one,misled_by=666,trusts=777"


@pytest.fixture
def edited(baseline, candidate, compare_command):
    """The verdict and the output, after an edit to the examples. Only some of the rows are asked."""
    write_tickets("rows.csv", 200)
    baseline(MODEL, examples=write_tickets("examples.csv", EXAMPLES), queries=150)

    def gate(examples):
        write_tickets("examples.csv", examples)
        stored = candidate(MODEL)
        return stored.results.gate[0], compare_command(code=0 if stored.passed else 1)

    return gate


@pytest.mark.parametrize(
    ("examples", "said"),
    [
        ([RED, GREEN, BLUE, (9004, "blue")], "Example 4 is changed: 'ticket 9004 about blue → blue'"),
        ([(9004, "blue"), *EXAMPLES], "Example 1 is new"),
        ([GREEN, BLUE, OTHER], "The baseline's example 1 is removed"),
        ([BLUE, RED, GREEN, OTHER], "reordered: '3, 1, 2, 4'"),
    ],
)
def test_a_harmless_edit_passes_and_is_described(edited, examples, said):
    comparison, output = edited(examples)
    assert (comparison.outcome, comparison.unchanged, len(comparison.edits)) == ("pass", False, 1)
    assert said in output


def test_an_example_that_misleads_fails(edited):
    comparison, output = edited([RED, GREEN, MISLEADING, BLUE, OTHER])
    assert comparison.checks[0].outcome == "fail"
    assert "Example 3 is new: 'ticket 666 about red → red'" in output


def test_a_new_example_that_is_costly_when_wrong_fails(edited):
    comparison, output = edited([RED, (777, "red"), GREEN, BLUE])
    assert (comparison.outcome, comparison.checks[0].lost) == ("fail", 0)
    assert "accuracy with example 2 wrong fell from 100.0" in output


def test_a_costly_example_is_followed_to_its_new_place(baseline, candidate):
    write_tickets("rows.csv", 150)
    baseline(MODEL, examples=write_tickets("examples.csv", [(777, "red"), GREEN, BLUE]))
    write_tickets("examples.csv", [GREEN, BLUE, (777, "red")])
    assert candidate(MODEL).passed
    before, now = (json.loads(Path(run, "results.json").read_text()) for run in ("baseline", "candidate"))
    before, now = (results["provenance"]["tasks"]["rows"]["examples"] for results in (before, now))
    assert now == before[1:] + before[:1]  # with the same wrong labels


def test_a_test_row_that_becomes_an_example_is_left_out(edited, candidate):
    comparison, output = edited([*EXAMPLES, (2, "blue"), (3, "red"), (4, "green"), (5, "blue")])
    assert comparison.outcome == "pass"
    assert 0 < comparison.left_out == 150 - comparison.rows
    assert "shows them as examples" in output
    assert candidate(MODEL, compare="candidate", out="next").results.gate[0].unchanged


def test_a_class_is_not_dropped_with_its_last_example(edited):
    with pytest.raises(IclError, match="no example shows its label"):
        edited([RED, GREEN, OTHER])


def test_runs_that_were_made_apart_pair_by_row(baseline, compare_command):
    write_tickets("rows.csv", 150)
    baseline(MODEL, examples=write_tickets("examples.csv", EXAMPLES))
    baseline(MODEL, examples=write_tickets("other.csv", [MISLEADING, *EXAMPLES]), out="candidate")
    assert "Example 1 is new" in compare_command(code=1)


def write_prompt(system="Route the ticket.", examples=EXAMPLES, spelling=str.lower):
    messages = [{"role": "system", "content": system}]
    for number, queue in examples:
        messages.append({"role": "user", "content": f"ticket {number} about {queue}"})
        messages.append({"role": "assistant", "content": spelling(queue)})
    Path("prompt.json").write_text(json.dumps([*messages, {"role": "user", "content": "{{text}}"}]))
    return "prompt.json"


@pytest.mark.parametrize(
    ("edit", "mode", "outcome", "said"),
    [
        ({"system": "Be careful."}, "choice", "PASS", "Changed in the prompt: `system message`"),
        ({"system": "Be hasty."}, "generate", "FAIL", "Changed in the prompt: `system message`"),
        ({"examples": [MISLEADING, *EXAMPLES]}, "choice", "FAIL", "Example 1 is new"),
        ({"examples": [RED, GREEN, OTHER]}, "choice", "PASS", "The baseline's example 3 is removed"),
        ({"spelling": str.title}, "choice", "PASS", "Example 1 has another answer"),
    ],
)
def test_an_edited_prompt_file(baseline, candidate, compare_command, edit, mode, outcome, said):
    write_tickets("rows.csv", 130)
    baseline(MODEL, prompt=write_prompt(), mode=mode)
    write_prompt(**edit)
    assert candidate(MODEL).passed == (outcome == "PASS")
    output = compare_command("--markdown", code=0 if outcome == "PASS" else 1)
    assert output.startswith(f"**Gate {outcome}:")
    assert said in output
