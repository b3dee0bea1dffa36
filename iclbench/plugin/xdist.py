"""pytest-xdist. Only workers collect tests, so they tell the controller through a file that the run is ours."""

import json
import tempfile
from collections.abc import Callable, Generator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import pytest

FOLDER = "iclbench-folder"


class Scheduler:
    """xdist asks for a scheduler before anyone knows the tests. This is its own choice until they turn out ours."""

    def __init__(self, chosen: Any) -> None:
        self.chosen = chosen

    def __getattr__(self, name: str) -> Any:
        return getattr(self.chosen, name)

    def keep_together(self, config: pytest.Config, models: dict[str, str | None]) -> None:
        from xdist.scheduler import LoadScopeScheduling

        class ByModel(LoadScopeScheduling):
            def _split_scope(self, nodeid: str) -> str:
                return models.get(nodeid) or super()._split_scope(nodeid)

        nodes, self.chosen = self.chosen.nodes, ByModel(config)
        for node in nodes:
            self.chosen.add_node(node)


class Controller:
    def __init__(self, config: pytest.Config, runner: Callable[[], Any]) -> None:
        self.config, self.runner = config, runner
        folder = tempfile.TemporaryDirectory(prefix="iclbench-")
        config.add_cleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[FOLDER] = str(self.folder)

    @pytest.hookimpl(wrapper=True)
    def pytest_xdist_make_scheduler(self) -> Generator[None, Any, Scheduler]:
        self.scheduler = Scheduler((yield))
        return self.scheduler

    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        selection = self.folder / node.workerinput["workerid"]
        if selection.exists() and not (self.folder / "run").exists():
            reporter = self.runner().open_run(selection.read_text(encoding="utf-8"))
            busy = min(node.workerinput["workercount"], len(set(reporter.models.values())))
            (self.folder / "run").write_text(json.dumps([reporter.run_id, busy]))
            self.scheduler.keep_together(self.config, reporter.models)


def send(worker: Any, selection: str) -> None:
    Path(worker.workerinput[FOLDER], worker.workerinput["workerid"]).write_text(selection, encoding="utf-8")


def join(worker: Any) -> str:
    """On a worker, before its first model: take a share of the machine. Returns the run's id."""
    from ..models.devices import take_share

    folder = Path(worker.workerinput[FOLDER])
    run_id, busy = json.loads((folder / "run").read_text())
    for place in count():  # workers that get a model number themselves
        with suppress(FileExistsError):
            (folder / f"place-{place}").mkdir()
            break
    take_share(place % busy, busy)
    return run_id
