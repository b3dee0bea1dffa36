"""A gate or a limit that is configured anywhere runs, or the run is an error."""

from pathlib import Path

import pytest
from commands import OPERATOR, ROOT, pytest_here, run

pytestmark = pytest.mark.usefixtures("here")
WORSE = ("--icl-model=scripted:guess", "-k", "nothing")
LIMITED = "icl_model = scripted:last\nicl_task = operator\nicl_queries = 30\nicl_max_degradation = 0.1\n"
MISSED = "max_degradation = 0.1"


@pytest.mark.parametrize("option", ["compare", "max-degradation", "min-corrupted-accuracy", "margin", "model"])
def test_an_unset_variable_is_an_error(option):
    assert f"--icl-{option} is empty" in run(f"--icl-{option}=", code=4)


def test_an_empty_key_is_an_error():
    Path("pytest.ini").write_text("[pytest]\nicl_compare =\n")
    assert "--icl-compare is empty" in run(code=4)


@pytest.mark.parametrize("words", [["--lf"], ["--ignore=test_ours.py"], ["--ignore-glob=*ours*"], ["test_other.py"]])
def test_a_gate_in_the_ini_file_runs_when_none_of_our_tests_is_collected(stored, words):
    Path("pytest.ini").write_text(f"[pytest]\nicl_compare = {stored('majority')}\nicl_model = scripted:guess\n")
    Path("test_ours.py").write_text("def test(icl_study): assert icl_study")
    Path("test_other.py").write_text("def test(): pass")
    Path(".pytest_cache/v/cache").mkdir(parents=True)
    Path(".pytest_cache/v/cache/lastfailed").write_text('{"test_other.py::test": true}')
    assert "Gate FAIL" in pytest_here(*words, code=1)


def test_a_limit_in_the_ini_file_does_too():
    Path("pytest.ini").write_text(f"[pytest]\n{LIMITED}")
    Path("test_other.py").write_text("def test(): pass")
    assert MISSED in pytest_here(code=1)


@pytest.mark.parametrize("form", ["--icl-compare={}", "--icl-compare {}", "-o icl_compare={}"])
def test_a_gate_in_addopts_or_the_environment_reaches_iclbench_run(stored, form):
    words = "-x --cov=nothing " + form.format(stored("majority"))
    assert "Gate FAIL" in run(*WORSE, code=1, PYTEST_ADDOPTS=words)
    Path("pytest.ini").write_text(f"[pytest]\naddopts = {words}\n")
    assert "Gate FAIL" in run(*WORSE, code=1)


def test_a_misspelt_gate_in_addopts_is_an_error():
    assert "--icl-compair" in run(*WORSE, code=4, PYTEST_ADDOPTS="--icl-compair=baseline")


def test_a_gate_that_another_plugin_skips_fails_the_run():
    Path("pytest.ini").write_text(f"[pytest]\n{LIMITED}")
    Path("conftest.py").write_text("import pytest\ndef pytest_runtest_setup(): pytest.skip('not today')")
    assert "did not run, so nothing has passed it" in pytest_here(code=1)


def test_none_turns_a_configured_gate_off_to_make_the_next_baseline():
    Path("pytest.ini").write_text("[pytest]\nicl_compare = missing\n")
    assert "Gate" not in run("--icl-model=scripted:last", *OPERATOR, "-k", "adoption", "--icl-compare=none")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pytest.ini", "[pytest]\n" + LIMITED.replace("0.1", "0.1  # agreed in March").replace("30", "30 ; few")),
        (
            "pytest.toml",
            '[pytest]\nicl_model = ["scripted:last"]\nicl_task = ["operator"]\nicl_max_degradation = 0.1\n',
        ),
    ],
)
def test_ini_numbers_as_people_type_them(name, text):
    Path(name).write_text(text)
    assert MISSED in pytest_here(code=1)


@pytest.mark.parametrize("line", ["icl_min_corrupted_accuracy = 70%", "icl_queries = lots", "icl_strict = maybe"])
def test_an_ini_value_that_cannot_be_read_gets_one_line(line):
    Path("pytest.ini").write_text(f"[pytest]\n{line}\n")
    output = pytest_here(ROOT / "benchmarks", "-c", "pytest.ini", "-q", code=4)
    assert f"Bad value {line.split()[-1]!r}" in output
    assert len(output.strip().splitlines()) <= 4


def test_every_task_that_is_named_gets_the_finding():
    words = ("--icl-model=scripted:last", "--icl-task=operator", "--icl-task=fake-word", "--collect-only", "-q")
    output = pytest_here(ROOT / "benchmarks", *words, "-k", "repair and audit")
    assert "[scripted:last-operator]" in output
    assert "[scripted:last-fake-word]" in output


def test_a_users_file_with_the_name_of_ours_runs():
    Path("benchmarks").mkdir()
    Path("benchmarks/test_repair.py").write_text("def test_mine(icl_study): assert len(icl_study.clean())")
    assert "1 passed" in pytest_here("--icl-model=scripted:last", *OPERATOR)
