import ast
import graphlib
import tomllib

import grimp
from commands import ROOT

import iclbench


def test_the_stub_names_what_the_package_exports():
    imports = ast.parse((ROOT / "iclbench/__init__.pyi").read_text()).body
    stubbed = {alias.name: node.module for node in imports for alias in node.names}
    assert stubbed == {name: getattr(iclbench, name).__module__.removeprefix("iclbench.") for name in iclbench.__all__}


def test_a_build_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = [
        path.parent for top in ("iclbench", "benchmarks", "mech", "tasks") for path in (ROOT / top).rglob("__init__.py")
    ]
    names = {".".join(folder.relative_to(ROOT).parts) for folder in folders}
    assert set(listed) == {name if name.startswith("iclbench") else f"iclbench.{name}" for name in names}


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("iclbench", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "iclbench.mech.heads" in imports["iclbench.benchmarks.test_heads"]
    list(graphlib.TopologicalSorter(imports).static_order())  # raises on a circle
