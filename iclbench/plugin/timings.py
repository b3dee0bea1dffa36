"""A finding's time is no part of its answer, so pytest-benchmark shows it only when its options ask."""

import pytest

# Those that save timings, compare them, or say how to show them.
ASKING_OPTIONS = (
    "enable",
    "only",
    "verbose",
    "columns",
    "histogram",
    "cprofile",
    "json",
    "save",
    "autosave",
    "compare",
)
DEFAULTS = {"sort": "min", "group_by": "group", "name": "normal"}


def are_timings_wanted(config: pytest.Config) -> bool:
    is_asked = any(config.getoption(f"benchmark_{name}") for name in ASKING_OPTIONS)
    return is_asked or any(config.getoption(f"benchmark_{name}") != default for name, default in DEFAULTS.items())


def narrow_timing_table(config: pytest.Config) -> None:
    """A finding runs once, so it has no spread to show."""
    session = config.pluginmanager.getplugin("pytest-benchmark")
    if not session or config.getoption("benchmark_columns"):
        return
    if all(timing.stats.rounds == 1 for timing in session.benchmarks):
        session.columns = ["mean"]
