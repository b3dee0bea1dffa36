"""A Ray cluster that reaches nothing but loopback."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

NODE = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}


@contextmanager
def ray_home():
    """A home folder with a cluster file in it.

    Without that file a head asks cloud metadata addresses where it is, even with usage statistics off.
    """
    from huggingface_hub.constants import HF_HOME

    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 1\n")
        loopback = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        loopback["RAY_USAGE_STATS_REPORT_URL"] = "nowhere"  # a head reports even that statistics are off
        with patch.dict(os.environ, HOME=home, HF_HOME=HF_HOME, **loopback):
            yield


@contextmanager
def two_nodes():
    """The address of a cluster with two nodes of one core each."""
    with ray_home():
        import ray  # it reads the environment on import
        from ray.cluster_utils import Cluster

        cluster = Cluster(initialize_head=True, head_node_args={**NODE, "include_dashboard": False})
        try:
            cluster.add_node(**NODE)
            yield cluster.address
        finally:
            ray.shutdown()
            cluster.shutdown()
