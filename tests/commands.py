"""Runs iclbench and pytest with a user's words."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from iclbench.cli.main import parser
from iclbench.cli.run import pytest_arguments

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
OPERATOR = ("--icl-task=operator", "--icl-queries=60")


def environment(**changes):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    return {**kept, "PYTHONPATH": str(ROOT / "tests"), "PATH": f"{BIN}{os.pathsep}{kept['PATH']}", **changes}


def start(*words, **variables):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(list(map(str, words)), env=environment(**variables), **pipes)


def command(*words, code=0, **variables):
    """The output of a process of its own, after checking the exit code."""
    process = start(*words, **variables)
    output = process.communicate()[0]
    assert process.returncode == code, output
    assert "Traceback" not in output, output
    return output


def pytest_here(*words, code=0, **variables):
    """The same for pytest, in this process, which saves importing everything again."""
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    modules = set(sys.modules)
    with patch.dict(os.environ, environment(**variables), clear=True), redirect_stdout(output), redirect_stderr(output):
        exit_code = pytest.main([*map(str, words), "-W", "ignore::pytest.PytestAssertRewriteWarning"])
    for name in set(sys.modules) - modules:  # the next test may have files of the same names
        if (vars(sys.modules[name]).get("__file__") or "").startswith(os.getcwd()):
            del sys.modules[name]
    text = output.buffer.getvalue().decode()
    assert exit_code == code, text
    assert "Traceback" not in text, text
    return text


def run(*words, code=0, **variables):
    """`iclbench run`, in this process."""
    with patch.dict(os.environ, environment(**variables), clear=True):
        arguments, arguments.rest = parser().parse_known_args(["run", *map(str, words)])
        passed_on = pytest_arguments(arguments)
    return pytest_here(*passed_on, code=code, **{**variables, "PYTEST_ADDOPTS": ""})


def verdicts(stored, model=None):
    claims = [claim for claim in stored.results.claims if model in (None, claim.model)]
    return {f"{claim.finding}.{claim.claim}": claim.verdict for claim in claims}
