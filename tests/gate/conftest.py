import pytest

import iclbench
from iclbench.cli.main import main


@pytest.fixture
def baseline(here):
    """Makes the folder `baseline`: the sweep and nothing else."""

    def make(model, tasks="rows.csv", out="baseline", **settings):
        settings = {"preset": "gate", "findings": [], "min_corrupted_accuracy": 0, **settings}
        return iclbench.run(model, tasks, out=out, figures=False, **settings)

    return make


@pytest.fixture
def candidate(here):
    def make(model, out="candidate", compare="baseline", **settings):
        return iclbench.run(model, out=out, compare=compare, findings=[], figures=False, **settings)

    return make


@pytest.fixture
def compare_command(capsys):
    """`iclbench compare`'s output, after checking its exit code."""

    def run(*options, code, runs=("baseline", "candidate")):
        capsys.readouterr()
        actual = main(["compare", *map(str, runs), *options])
        output = capsys.readouterr()
        assert actual == code, output
        return output.out + output.err

    return run
