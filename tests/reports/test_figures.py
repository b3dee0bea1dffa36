from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import iclbench
from iclbench.findings.finding import Finding
from iclbench.reports.colours import CLEAN, OTHERS, WRONG, assign_colours
from iclbench.runs.results import Section


@pytest.fixture
def run_of(stored):
    """A run with one figure, `demo-bars`, for each task's table."""

    def make(kind, tables, **roles):
        sections = []
        for task, table in tables.items():
            finding = Finding()
            finding.figure(kind, "bars", pd.DataFrame(table), "A title", **roles)
            sections.append(
                Section(finding="demo", model="m", task=task, tables=finding.tables, figures=finding.figures)
            )
        run = iclbench.load_run(stored("last"))
        return replace(run, results=run.results.model_copy(update={"sections": sections}))

    return make


def test_a_runs_figure_holds_its_tables_numbers(stored):
    run = iclbench.load_run(stored("last"))
    assert "adoption-flips" in set(iclbench.list_figures(run).name)
    figure = iclbench.plot(run, "adoption-flips")
    assert isinstance(figure, Figure)
    assert [bar.get_height() for bar in figure.axes[0].patches] == run.tables["adoption-flips"].share.tolist()
    assert figure._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(iclbench.IclError, match=r"Its figures are: .*adoption-flips"):
        iclbench.plot(run, "flips")


def test_tasks_share_their_axes_and_clean_is_blue_in_any_order(run_of):
    tables = {
        "one": {"x": [0, 0, 0], "prompt": ["clean", "corrupted", "warned"], "y": [0.1, 0.2, 0.3]},
        "two": {"x": [0, 0, 0], "prompt": ["warned", "corrupted", "clean"], "y": [0.9, -0.4, 0.5]},
    }
    run = run_of("bars", tables, x="x", y="y", hue="prompt")
    one, two = (iclbench.plot(run, "demo-bars", task=task).axes[0] for task in tables)
    assert one.get_ylim() == pytest.approx(two.get_ylim())
    assert one.get_ylim()[0] < -0.4 < 0.9 < one.get_ylim()[1]
    colours = [to_hex(bar.get_facecolor()).upper() for bar in one.patches]
    assert colours == [to_hex(bar.get_facecolor()).upper() for bar in reversed(two.patches)]
    assert colours[:2] == [CLEAN, WRONG]
    with pytest.raises(iclbench.IclError, match="task='one', model='m'; task='two'"):
        iclbench.plot(run, "demo-bars")


def test_heat_maps_share_their_scale(run_of):
    tables = {task: {"x": [0, 1], "y": [0, 0], "effect": [0, most]} for task, most in (("one", 0.1), ("two", -2))}
    run = run_of("heatmap", tables, x="x", y="y", hue="effect")
    assert iclbench.plot(run, "demo-bars", task="one").axes[0].images[0].get_clim() == (-2, 2)


def test_a_bar_without_an_interval_is_hollow_and_an_exact_one_is_not():
    table = pd.DataFrame({"kind": ["many", "one"], "y": [1.0, 2.0], "low": [0.5, None], "high": [1.5, None]})
    figure = iclbench.plot_table(table, "bars", x="kind", y="y")
    assert [to_hex(bar.get_facecolor()) == "#ffffff" for bar in figure.axes[0].patches] == [False, True]
    assert "too few" in figure.legends[0].get_texts()[0].get_text()
    assert not iclbench.plot_table(table[["kind", "y"]], "bars", x="kind", y="y").legends


def test_a_legend_of_long_labels_fits_the_figure():
    table = pd.DataFrame({"x": 0, "y": 1.0, "mask": [f"susceptibility, per position {number}" for number in range(4)]})
    figure = iclbench.plot_table(table, "bars", x="x", y="y", hue="mask")
    figure.draw_without_rendering()
    assert figure.legends[0].get_window_extent().width < figure.bbox.width


@pytest.mark.parametrize(
    ("kind", "roles", "message"),
    [
        ("pie", {"x": "a", "y": "b"}, "no kind of figure"),
        ("bars", {"x": "a", "y": "c"}, "no column 'c'"),
        ("bars", {"x": "b", "y": "a"}, "no numbers"),
        ("heatmap", {"x": "a", "y": "b"}, "needs hue"),
    ],
)
def test_a_table_that_cannot_be_drawn_is_refused(kind, roles, message):
    with pytest.raises(iclbench.IclError, match=message):
        iclbench.plot_table(pd.DataFrame({"a": ["text"], "b": [1.0]}), kind, **roles)


@given(st.lists(st.lists(st.sampled_from(["clean", *"abcdefgh"[: len(OTHERS)]]), unique=True)))
def test_no_two_labels_of_a_legend_share_a_colour(legends):
    colours = assign_colours(legends)
    for legend in legends:
        assert len({colours[label] for label in legend}) == len(legend)
        assert all((colours[label] == CLEAN) == (label == "clean") for label in legend)
