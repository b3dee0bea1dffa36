"""The answer for a user's own prompt, on a server whose weaknesses are planted."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run
from stub_server import answering, stub_server

import iclbench
from iclbench.benchmarks import test_examples as examples

pytestmark = pytest.mark.usefixtures("here")
LABELS = ("ant", "bee", "cow")
EXAMPLES = [(f"example {number} is a {LABELS[number % 3]}", LABELS[number % 3]) for number in range(1, 7)]
ROWS = 30


@pytest.fixture(autouse=True)
def files(here):
    messages = [{"role": "system", "content": "Name the animal."}]
    for text, label in EXAMPLES:
        messages += [{"role": "user", "content": text}, {"role": "assistant", "content": label}]
    Path("prompt.json").write_text(json.dumps([*messages, {"role": "user", "content": "{{text}}"}]))
    Path("rows.csv").write_text(
        "text,label\n" + "".join(f"row {n} is a {LABELS[n % 3]},{LABELS[n % 3]}\n" for n in range(ROWS))
    )


def planted(body, _headers):
    """Misled on every bee when example 4 is wrong. Needs example 2 for cows, and example 1 first for ants."""
    if "messages" not in body:
        return 404, {"error": "chat only"}
    *turns, query = [message["content"] for message in body["messages"]]
    shown, truth = dict(zip(turns[1::2], turns[2::2], strict=True)), query.split()[-1]
    fails = {
        "bee": shown.get(EXAMPLES[3][0], EXAMPLES[3][1]) != EXAMPLES[3][1],
        "cow": EXAMPLES[1][0] not in shown,
        "ant": EXAMPLES[0][0] in shown and next(iter(shown)) != EXAMPLES[0][0],
    }
    return answering(LABELS[LABELS.index(truth) - 1] if fails.get(truth) else truth)


def test_each_examples_cost_and_worth_and_each_class():
    with stub_server(planted) as server:
        stored = iclbench.run(
            f"openai:stub,base_url={server.url}", "rows.csv", prompt="prompt.json", findings=["examples"]
        )
    each = stored.tables["examples-each"].set_index("example")
    assert each.index[0] == 4
    assert each["cost when wrong"].to_dict() == pytest.approx({4: 1 / 3, 1: 0, 2: 0, 3: 0, 5: 0, 6: 0}, abs=1e-5)
    assert each["adds"].to_dict() == pytest.approx({2: 1 / 3, 1: 0, 3: 0, 4: 0, 5: 0, 6: 0}, abs=1e-5)
    classes = stored.tables["examples-classes"].set_index("class")
    assert classes["one wrong"].to_dict() == pytest.approx({"bee": 5 / 6, "ant": 1, "cow": 1}, abs=1e-5)
    changes = stored.measurements.query("metric == 'shuffle_change'").value
    assert len(changes) == 5
    assert changes.min() == pytest.approx(-1 / 3)
    assert stored.results.provenance["modes"] == {stored.settings.models[0]: {"rows": "generate"}}


def test_the_misleading_example_is_named_first_in_the_terminal_and_the_report():
    with stub_server(planted) as server:
        words = (f"--icl-model=openai:stub,base_url={server.url}", "--icl-prompt=prompt.json", "--icl-task=rows.csv")
        output = run(*words, "-k", "examples or lowers or position", "--icl-out=out")
    for text in (output, Path("out/report.md").read_text()):
        named = text.index("The worst case is example 4, 'example 4 is a bee'. When wrong it costs")
        assert named < text.index("Accuracy by class") < text.index("reproduced")
    assert output.index("inputs from 'text'") < output.index("The worst case")
    assert "(100%)" in output  # the share of readable replies
    assert "Your examples never move" in Path("out/report.md").read_text()


@pytest.mark.parametrize(("lost", "blamed"), [(16, False), (30, True)])
def test_the_worst_of_twelve_examples_is_blamed_only_beyond_chance(lost, blamed):
    """By hand: 16 lost against 5 gained is z = 2.4, which one example in twelve reaches by chance, and 30 is 4.2."""
    rows = 200
    sweep = pd.DataFrame({"query_id": np.repeat(range(rows), 13), "position": [None, *range(12)] * rows})
    sweep = sweep.assign(
        episode=sweep.query_id, cluster=sweep.query_id, condition=np.where(sweep.position.isna(), "clean", "corrupted")
    )
    flipped = (sweep.position == 6) & (sweep.query_id < 5 + lost)
    sweep["correct"] = (sweep.query_id >= 5) != flipped
    clean = sweep[sweep.condition == "clean"]
    data = examples.Data(sweep, False, [iclbench.Demo("text", "a", "b")] * 12, [clean] * 12, [])
    finding = examples.estimate(data)
    examples.show(data, finding)
    assert finding.estimate("cost", example=7).low > 0
    assert finding.summary[0].startswith("The worst case is example 7") == blamed
    assert ("could be chance" in finding.summary[0]) != blamed


def test_show_prints_the_two_requests_as_they_are_sent_and_runs_nothing():
    with stub_server(planted) as server:
        model = f"openai:stub,base_url={server.url}"
        output = run(
            f"--icl-model={model}",
            "--icl-prompt=prompt.json",
            "--icl-task=rows.csv",
            "--icl-mode=generate",
            "--icl-show",
        )
        assert server.requests == []
        assert not Path("reports").exists()
        iclbench.run(model, "rows.csv", prompt="prompt.json", queries=2, mode="generate", findings=["examples"])
    blocks = [block for block in output.split("\n\n") if block.startswith("  | {")]
    clean, corrupted = (
        json.loads("".join(line[4:] for line in block.splitlines() if line.startswith("  |"))) for block in blocks
    )
    assert clean != corrupted
    assert clean in server.requests
    assert corrupted in server.requests


@pytest.mark.parametrize(
    ("fields", "mode"),
    [
        ({"temperature": 0, "chat_template_kwargs": {"enable_thinking": False}}, "choice"),
        ({"chat_template_kwargs": {"enable_thinking": True}}, "generate"),
        ({"tools": [{"type": "function"}]}, "generate"),
    ],
)
def test_a_field_that_changes_the_prompt_is_never_dropped_for_scoring(llama, fields, mode):
    Path("body.json").write_text(json.dumps({"messages": json.loads(Path("prompt.json").read_text()), **fields}))
    model = iclbench.load_model(llama)
    assert iclbench.load_study(model, "rows.csv", prompt="body.json").mode == mode
    if mode == "generate":
        with pytest.raises(iclbench.IclError, match="applies only to replies"):
            iclbench.load_study(model, "rows.csv", prompt="body.json", mode="choice").sweep()


def test_a_plan_counts_what_a_server_then_gets():
    words = ("--icl-prompt=prompt.json", "--icl-task=rows.csv", "--icl-queries=4", "-m", "icl_behaviour")
    with stub_server(planted) as server:
        words += (f"--icl-model=openai:stub,base_url={server.url}", "--icl-mode=generate")
        table = run(*words, "--icl-plan").splitlines()
        assert server.requests == []
        run(*words)
    header = next(line for line in table if line.startswith("finding"))
    total = next(line for line in table if line.startswith("total"))
    assert int(total[header.index("billed requests") :].split()[0]) == len(server.requests)
