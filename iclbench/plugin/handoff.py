"""pytest-xdist. Only workers collect tests, so they tell the controller through a file that the run is ours.

This loads in every xdist run, and imports the rest of iclbench only when such a file turns up.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import pytest

NAME = "iclbench-handoff"


class Handoff:
    def __init__(self, config: Any, folder: Path) -> None:
        self.config, self.folder = config, folder

    @classmethod
    def offer(cls, node: Any) -> None:
        """On the controller, as a worker starts."""
        config = node.config
        if not config.pluginmanager.has_plugin(NAME):
            folder = tempfile.TemporaryDirectory(prefix="iclbench-")
            config.add_cleanup(folder.cleanup)
            config.pluginmanager.register(cls(config, Path(folder.name)), NAME)
        node.workerinput[NAME] = str(config.pluginmanager.getplugin(NAME).folder)

    @classmethod
    def of_worker(cls, config: Any) -> "Handoff | None":
        return cls(config, Path(config.workerinput[NAME])) if hasattr(config, "workerinput") else None

    def send(self, selection: dict[str, Any]) -> None:
        (self.folder / self.config.workerinput["workerid"]).write_text(json.dumps(selection))

    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        path = self.folder / node.workerinput["workerid"]
        if not path.exists() or (self.folder / "run").exists():
            return
        from .bench import Bench
        from .parallel import schedule_by_model
        from .recording import Recorder

        selection = json.loads(path.read_text())
        if "refusal" in selection:
            raise pytest.UsageError(selection["refusal"])
        bench = Bench(self.config)
        if bench.get("plan"):
            raise pytest.UsageError("--icl-plan computes nothing, so it needs no workers. Drop -n.")
        run_id = Recorder.start(bench, selection).run_id
        busy = min(node.workerinput["workercount"], len(set(selection["tests"].values())))
        (self.folder / "run").write_text(json.dumps([run_id, busy]))
        schedule_by_model(self.config, selection["tests"])

    def join(self) -> str:
        """On a worker, before its first model: take a share of the machine. Returns the run's id."""
        from ..models.devices import take_share

        run_id, busy = json.loads((self.folder / "run").read_text())
        for place in range(sys.maxsize):  # workers that get a model number themselves
            try:
                os.mkdir(self.folder / f"place-{place}")
            except FileExistsError:
                continue
            take_share(place % busy, busy)
            break
        return run_id
