"""The four recipes in docs/architecture.md, each added as one file to a copy of the package."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from commands import ROOT, environment

from iclbench import load_run


def test_a_finding_a_remedy_a_task_and_a_backend_are_one_file_each(here):
    shutil.copytree(ROOT / "iclbench", "copy/iclbench", ignore=shutil.ignore_patterns("__pycache__"))
    recipes = re.findall(r"```python\n# (\S+\.py)\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)
    assert len(recipes) == 4
    for path, code in recipes:
        Path("copy/iclbench", path.removeprefix("iclbench/")).write_text(code)

    words = ["--icl-model=copycat:any", "--icl-task=colours", "--icl-set=remedies=drop_last", "--icl-out=out"]
    done = subprocess.run(
        [sys.executable, "-c", "from iclbench.cli.main import main; main()", "run", "-k", "primacy or repair", *words],
        env=environment(PYTHONPATH=str(here / "copy")),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr

    # The copycat repeats the last example's answer, so only that example matters, and dropping it moves the harm.
    run = load_run("out")
    values = {measured.label: measured.value for measured in run.results.measurements}
    assert values["first_minus_last"] == -1
    assert run.claims.set_index("claim").verdict["first_costs_more"] == "not reproduced"
    assert values["robustness_gain[remedy=drop the last example]"] == 0
    dropped = run.trials[run.trials.treatment == "drop the last example"]
    assert set(dropped.position[~dropped.correct]) == {2}
