"""What pytest loads in every project. The rest of iclbench is imported only once a test or an option asks for it."""

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

import pytest

from .options import MARKERS, OPTIONS

if TYPE_CHECKING:
    from ..models.model import Model
    from ..trials.study import Study
    from ..trials.task import Task
    from .running import Runner

RUNNER = "iclbench-runner"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("iclbench", "what one wrong few-shot example costs")
    for option in OPTIONS:
        if option.kind == "bool":
            group.addoption(option.flag, action="store_true", default=None, help=option.help)
        else:
            action = "append" if option.kind == "linelist" else "store"
            group.addoption(option.flag, action=action, metavar=option.value, help=option.help)
        parser.addini(option.key, option.help, option.kind, default=None)
    parser.addini("icl_root", "the folder that paths in the other icl_ keys start from; by default the ini file's")


def pytest_configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)


def _runner(config: pytest.Config) -> "Runner":
    if not config.pluginmanager.has_plugin(RUNNER):
        from .running import Runner

        config.pluginmanager.register(Runner(config), RUNNER)
    return config.pluginmanager.getplugin(RUNNER)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if {"icl_model", "icl_task"} & set(metafunc.fixturenames):
        _runner(metafunc.config).parametrize(metafunc)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> Generator[None, None, None]:
    """Around every other plugin, so that no selection can drop a gate and no shuffle can reload a model."""
    yield
    config = session.config
    gates = ("icl_compare", "icl_min_corrupted_accuracy", "icl_max_degradation")
    if config.pluginmanager.has_plugin(RUNNER) or any(config.getoption(name) is not None for name in gates):
        _runner(config).arrange(session, items)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    from .handoff import Handoff

    Handoff.offer(node)


@pytest.fixture
def icl_model(request: pytest.FixtureRequest) -> "Model":
    """Each model of the run in turn."""
    return _runner(request.config).bench.models[request.param]


@pytest.fixture
def icl_task(request: pytest.FixtureRequest) -> "Task":
    """Each task of the run in turn."""
    return _runner(request.config).bench.tasks[request.param]


@pytest.fixture
def icl_study(request: pytest.FixtureRequest, icl_model: "Model", icl_task: "Task") -> "Study":
    """The model on the task, with the run's settings. Its trials go into the run folder."""
    return _runner(request.config).study(icl_model.name, icl_task.name)


@pytest.fixture
def icl_claim(request: pytest.FixtureRequest, icl_study: "Study", benchmark: Any) -> Generator[Callable[..., None]]:
    """`icl_claim(measure, *parts, paper="")` takes the finding that `measure` returns, and judges a claim on it."""
    from .claiming import Claimer

    yield Claimer(_runner(request.config), request.node, icl_study, benchmark)
    benchmark.skipped = True  # only a finding's first claim is timed, and the others need no warning about that
