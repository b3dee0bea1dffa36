"""Runs iclbench and pytest as a user does: in a process of their own."""

import os
import subprocess
import sys
from pathlib import Path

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
    """The output, after checking the exit code."""
    process = start(*words, **variables)
    output = process.communicate()[0]
    assert process.returncode == code, output
    assert "Traceback" not in output, output
    return output


def run(*words, **options):
    return command("iclbench", "run", *words, **options)


def verdicts(stored, model=None):
    claims = [claim for claim in stored.results.claims if model in (None, claim.model)]
    return {f"{claim.finding}.{claim.claim}": claim.verdict for claim in claims}
