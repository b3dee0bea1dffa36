"""Living among other people's tests, plugins and configuration."""

from itertools import groupby
from pathlib import Path

import pytest
from commands import OPERATOR, ROOT, command, pytest_here, run

from iclbench import load_run


def test_unrelated_runs_import_nothing_heavy_and_print_nothing(here):
    Path("test_other.py").write_text(
        "import sys\ndef test(): assert not {'torch', 'pandas', 'pydantic'} & set(sys.modules)"
    )
    Path("pytest.ini").write_text("[pytest]\nicl_max_degradation = 0.1\n")
    assert "icl" not in command("pytest", "-q")
    assert not Path("reports").exists()


def test_collecting_imports_no_model_code(here):
    output = command("python", "-X", "importtime", "-m", "pytest", ROOT / "benchmarks", "--collect-only", "-q", "-s")
    assert "test_adoption.py::" in output
    assert "test_repair.py::" not in output
    assert not [line for line in output.splitlines() if line.endswith((" torch", " transformers", " matplotlib"))]


def test_the_users_configuration_hides_nothing_and_loses_no_limit(here):
    Path("pytest.ini").write_text(
        "[pytest]\naddopts = -k nothing --no-such-option\npython_files = check_*.py\nfilterwarnings = error\n"
        "icl_model = scripted:last\nicl_task = task.toml\nicl_max_degradation = 0.1\n"
    )
    Path("task.toml").write_text('base = "operator"')
    Path("conftest.py").write_text("raise SystemExit")
    Path("tasks.py").write_text("raise SystemExit")
    Path("out").mkdir()
    words = ("--icl-out", "out", "--icl-queries", "30", "-k", "adoption")
    output = command("iclbench", "run", *words, code=1, PYTEST_ADDOPTS="--collect-only")
    assert "max_degradation = 0.1" in output
    assert "warning" not in output.lower()
    assert list(load_run("out").claims.task) == ["task"]


def test_plain_pytest_notices_when_an_option_value_moves_its_root(here):
    Path("project").mkdir()
    Path("project/pytest.ini").write_text("[pytest]\nicl_max_degradation = 0.1\n")
    Path("project/test_mine.py").write_text("def test(icl_study): assert icl_study")
    Path("elsewhere").mkdir()
    output = command(
        "bash", "-c", "cd project && touch ../elsewhere/pytest.ini && pytest --icl-out ../elsewhere", code=4
    )
    assert "--icl-out=VALUE" in output


def test_each_model_runs_once_however_tests_are_ordered(here):
    Path("conftest.py").write_text("def pytest_collection_modifyitems(items): items.sort(key=lambda i: i.name)")
    test = "def test_{0}(icl_study): assert len(icl_study.sweep({0}))\n"
    Path("test_mine.py").write_text("".join(map(test.format, (4, 5, 6))))
    pytest_here("--icl-model=scripted:last,log=log", "--icl-model=scripted:majority,log=log", *OPERATOR)
    events = [(line.split()[0], "release" in line) for line in Path("log").read_text().splitlines()]
    assert [event for event, _ in groupby(events)][:3] == [("last", False), ("last", True), ("majority", False)]


def test_the_example_benchmark_runs_in_another_project(here):
    pytest_here(
        ROOT / "examples/own_benchmark",
        "--icl-model=scripted:last",
        "--icl-task=operator",
        "--icl-out=out",
        "-p",
        "no:cacheprovider",
    )
    assert list(load_run("out").claims.verdict) == ["reproduced"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--icl-task=operater"], "Unknown task 'operater'. Choose from fake-word"),
        (["--icl-model=gpt2,dtpye=float32"], "Unknown key 'dtpye'"),
        (["--icl-shots=2"], "don't outnumber"),
        (["--icl-task=missing.csv", "-n", "2"], "There is no file missing.csv"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(here, words, message):
    assert run(*words, code=4).count(message) == 1
    assert not list(here.iterdir())


def test_a_misspelt_limit_is_refused(here):
    Path("pyproject.toml").write_text("[tool.pytest.ini_options]\nicl_max_degredation = 0.1\n")
    assert "Unknown ini key 'icl_max_degredation'" in run(code=4)


def test_a_run_never_overwrites_another(stored, here):
    folder = stored("last")
    before = (folder / "results.json").read_bytes()
    assert "already holds a run" in run("--icl-model=scripted:last", f"--icl-out={folder}", code=4)
    assert (folder / "results.json").read_bytes() == before


def test_one_broken_model_costs_the_others_nothing(here):
    output = run(
        "--icl-model=scripted:broken",
        "--icl-model=scripted:last",
        *OPERATOR,
        "--icl-out=out",
        "-k",
        "adoption or bias",
        code=1,
    )
    assert output.count("can't be loaded") == 1
    partial = load_run("out")
    assert not partial.results.complete
    assert set(partial.claims.model) == {"scripted:last"}
    assert "is incomplete" in run("--icl-compare=out", "--icl-model=scripted:last", code=4)
