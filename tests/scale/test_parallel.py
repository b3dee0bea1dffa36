import os
import signal
import socket
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest
from commands import OPERATOR, environment, run, start
from ray_cluster import two_nodes

from iclbench import IclError, load_model, load_run
from iclbench.mech import patch_sweep
from iclbench.models.cluster import OnRay
from iclbench.models.model import Model

WORDS = (*OPERATOR, "-k", "adoption or position_bias", "--icl-no-cache")


def same(first, second):
    first, second = load_run(first), load_run(second)
    assert first.results.complete and second.results.complete
    assert (first.records, first.results.claims) == (second.records, second.results.claims)


def workers():
    return {
        (line.split()[0], int(line.split()[2]))
        for line in Path("log").read_text().splitlines()
        if "release" not in line
    }


def test_xdist_keeps_a_model_on_one_worker_and_writes_one_report(here):
    models = ("--icl-model=scripted:last,log=log", "--icl-model=scripted:majority,log=log")
    run(*models, *WORDS, "--icl-out=parallel", "-n", "2", "--icl-max-degradation=0.1", code=1)
    assert len(workers()) == len({pid for _, pid in workers()}) == 2
    run(*models, *WORDS, "--icl-out=serial", "--benchmark-disable", "--icl-max-degradation=0.1", code=1)
    same("parallel", "serial")
    assert [limit.outcome for limit in load_run("parallel").results.limits] == ["fail", "pass"]


@pytest.fixture(scope="module")
def cluster():
    if not find_spec("ray"):
        pytest.skip("Ray isn't installed")
    with patch.dict(os.environ, environment()), two_nodes() as address:
        yield address


def test_a_head_in_the_tests_home_asks_no_metadata_address_and_reports_to_nobody(cluster, monkeypatch):
    from ray._common.usage import usage_lib

    asked = []
    monkeypatch.setattr(usage_lib, "get_cloud_from_metadata_requests", lambda: asked.append("metadata") or "unknown")
    usage_lib.get_cluster_config_to_report(os.path.expanduser("~/ray_bootstrap_config.yaml"))
    assert not asked
    assert "://" not in usage_lib._usage_stats_report_url()
    usage_lib.get_cluster_config_to_report("no such file")
    assert asked


@pytest.mark.skipif(sys.platform != "linux", reason="a local Ray cluster of two nodes needs Linux")
class TestRay:
    def test_a_killed_worker_changes_nothing(self, cluster, here):
        model = "--icl-model=scripted:last,log=log,pause=0.2"
        process = start("iclbench", "run", model, *WORDS, "--icl-out=ray", f"--icl-ray={cluster}", "--icl-replicas=2")
        while process.poll() is None and not (Path("log").exists() and len(workers()) == 2):
            time.sleep(0.01)
        assert process.poll() is None, process.communicate()[0]
        assert len({psutil.Process(pid).ppid() for _, pid in workers()}) == 2  # one on each node
        os.kill(min(workers())[1], signal.SIGKILL)
        output = process.communicate()[0]
        assert process.returncode == 0, output
        assert len(workers()) == 3
        run(model, *WORDS, "--icl-out=serial")
        same("ray", "serial")

    def test_scores_replies_and_sweeps_equal_local_ones(self, cluster, llama):
        local = load_model(f"{llama},device_map=cpu")
        remote = Model(OnRay(load_model(f"{llama},device_map=cpu").backend, cluster, 2))
        pairs = [(f"{number} ? 2 =", " 3") for number in range(20)]
        assert remote.score(pairs, mask=["L1H1"]) == pytest.approx(local.score(pairs, mask=["L1H1"]), abs=1e-4)
        assert remote.generate(["a"], 5)[0].text == local.generate(["a"], 5)[0].text
        grids = [patch_sweep(model, "ab", "cb", (" x", " y")).logit_diff.tolist() for model in (remote, local)]
        assert grids[0] == pytest.approx(grids[1], abs=1e-4)
        assert "engine" not in vars(remote.backend._backend)
        remote.release()

    def test_too_many_replicas(self, cluster, here):
        output = run("--icl-model=scripted:last", *WORDS, f"--icl-ray={cluster}", "--icl-replicas=3", code=1)
        assert "has 2 CPUs, too few for 3 replicas" in output


def test_an_address_where_nothing_listens_fails_at_once(llama):
    pytest.importorskip("ray")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        backend = OnRay(load_model(llama).backend, f"127.0.0.1:{closed.getsockname()[1]}", 1)
        with pytest.raises(IclError, match="Check `ray status`"):
            backend.describe()
