import signal
import time
from pathlib import Path
from random import Random

import pytest
from commands import OPERATOR, run, start

from iclbench import load_run


def batches():
    lines = Path("log").read_text().splitlines() if Path("log").exists() else []
    return [int(line.split()[1]) for line in lines if "release" not in line]


def stop_soon(words, how, delay=0.0):
    """Start a run, and send it a signal once it has finished a batch."""
    begun, process = len(batches()), start("iclbench", "run", *words)
    while len(batches()) < begun + 2 and process.poll() is None:
        time.sleep(0.005)
    time.sleep(delay)
    process.send_signal(how)
    process.communicate()


@pytest.mark.parametrize("remote", [False, True])
def test_a_killed_run_resumes_in_its_folder_and_repeats_at_most_a_batch(here, remote):
    words = (f"--icl-model=scripted:last,log=log,pause=0.05,remote={remote}", *OPERATOR, "-k", "degradation")
    words += ("--icl-resume",)
    random, kills = Random(0), 3
    for _ in range(kills):
        stop_soon(words, signal.SIGKILL, random.uniform(0, 0.1))
    [folder] = here.glob("reports/*")
    assert not load_run(folder).results.complete
    run(*words)
    assert list(here.glob("reports/*")) == [folder]
    resumed, work = load_run(folder), batches()
    assert sum(work) <= len(resumed.records) + kills * max(work)
    run(*words, "--icl-out=later")
    assert load_run("later").records == resumed.records
    # A name doesn't identify a remote model's weights, so a new run asks again.
    assert sum(batches()) - sum(work) == (len(resumed.records) if remote else 0)


def test_ctrl_c_leaves_an_incomplete_run_that_is_no_baseline(here):
    stop_soon(("--icl-model=scripted:last,log=log,pause=0.1", *OPERATOR, "--icl-out=out"), signal.SIGINT)
    assert "incomplete" in Path("out/report.md").read_text()
    assert "baseline out is incomplete" in run("--icl-compare=out", "--icl-model=scripted:last", code=4)
