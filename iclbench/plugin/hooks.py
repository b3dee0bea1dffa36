"""What pytest loads in every project. The rest of iclbench is imported only once a test or an option asks for it."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from ..config.options import OPTIONS
from ..config.values import Given
from .xdist import Controller

if TYPE_CHECKING:
    from .. import Model, Study, Task
    from .runner import Runner

RUNNER = "iclbench-runner"
MARKERS = (
    "icl_behaviour: a finding that needs only a model's answers",
    "icl_mechanism: a finding about a model's internals; a preset may run it on fewer tasks",
    "icl_gate: a comparison with a baseline, or an absolute limit",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("iclbench", "what one wrong few-shot example costs")
    for option in OPTIONS:
        if option.kind == "flag":
            group.addoption(option.flag, action="store_true", default=None, help=option.help)
        else:
            action = "append" if option.kind == "list" else "store"
            group.addoption(option.flag, action=action, metavar=option.metavar, help=option.help)
        parser.addini(option.key, option.help)
    parser.addini("icl_root", "the folder that paths in the other icl_ keys start from; by default the ini file's")


def pytest_configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    if config.getoption("dist", "no") != "no" and not hasattr(config, "workerinput"):
        config.pluginmanager.register(Controller(config, partial(_runner, config)))


def _given(config: pytest.Config) -> Given:
    return Given(vars(config.option), config.inipath, config.option.override_ini or ())


def _runner(config: pytest.Config) -> Runner:
    if not config.pluginmanager.has_plugin(RUNNER):
        from .runner import Runner

        config.pluginmanager.register(Runner(config, _given(config)), RUNNER)
    return config.pluginmanager.getplugin(RUNNER)


def pytest_pycollect_makeitem(collector: pytest.Collector, name: str, obj: object) -> list[pytest.Item] | None:
    is_benchmark = name.startswith("BENCHMARK") and type(obj).__module__ == "iclbench.findings.benchmark"
    return _runner(collector.config).tests_of(obj, collector) if is_benchmark else None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if {"icl_model", "icl_task"} & set(metafunc.fixturenames):
        _runner(metafunc.config).parametrize(metafunc)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_finish(session: pytest.Session) -> None:
    """After every other plugin has had its say, so that no selection drops a gate and no shuffle reloads a model."""
    config = session.config
    hides_tests = any(config.getoption(name, None) for name in ("lf", "ignore", "ignore_glob"))
    if config.pluginmanager.has_plugin(RUNNER) or _given(config).has_gate(hides_tests):
        _runner(config).arrange(session, session.items)


@pytest.fixture
def icl_model(request: pytest.FixtureRequest) -> Model:
    """Each model of the run in turn."""
    return _runner(request.config).setup.models[request.param]


@pytest.fixture
def icl_task(request: pytest.FixtureRequest) -> Task:
    """Each task of the run in turn."""
    return _runner(request.config).setup.tasks[request.param]


@pytest.fixture
def icl_study(request: pytest.FixtureRequest, icl_model: Model, icl_task: Task) -> Study:
    """The model on the task, with the run's settings. Its trials go into the run folder."""
    return _runner(request.config).session.study(icl_model.name, icl_task.name)


@pytest.fixture
def icl_claim(request: pytest.FixtureRequest, icl_study: Study, benchmark: Any) -> Callable[..., None]:
    """`icl_claim(measure, *criteria, paper="")` judges a claim on the finding that `measure` returns."""
    from .items import judge_measure

    return partial(judge_measure, _runner(request.config).session, icl_study, request.node, benchmark)
