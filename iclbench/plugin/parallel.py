"""Keeps each model on one xdist worker."""

from typing import Any

from xdist.scheduler import LoadScopeScheduling


def schedule_by_model(config: Any, models: dict[str, str | None]) -> None:
    """Replace the scheduler, which xdist chose before anyone knew what the tests are."""

    class ByModel(LoadScopeScheduling):
        def _split_scope(self, nodeid: str) -> str:
            return models.get(nodeid) or nodeid

    session, scheduler = config.pluginmanager.getplugin("dsession"), ByModel(config)
    for node in session.sched.nodes:
        scheduler.add_node(node)
    session.sched = scheduler
