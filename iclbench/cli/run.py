"""`iclbench run`: the installed suite under a pytest configuration of its own, plus the user's icl_ keys."""

import os
import subprocess
import sys
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

from ..plugin.ini import find_ini, our_keys
from ..plugin.options import OPTIONS


def pytest_arguments(arguments: Namespace) -> list[str]:
    folder = Path(find_spec("iclbench.benchmarks").origin).parent  # type: ignore[arg-type, union-attr]
    words = [str(folder), f"--rootdir={folder}", "-c", str(Path(__file__).with_name("suite.ini"))]
    ini = Path(arguments.config_file) if arguments.config_file else find_ini(Path.cwd())
    if ini:
        words += [f"-o{key}={value}" for key, value in {"icl_root": ini.resolve().parent, **our_keys(ini)}.items()]
    for option in OPTIONS:
        given = getattr(arguments, option.key)
        words += [f"{option.flag}={value}" for value in given or ()] if option.value else [option.flag] * given
    if not any(word.startswith("--benchmark-") for word in arguments.rest):
        words.append(f"--benchmark-storage={folder}")  # nothing is saved, but it would leave an empty .benchmarks/
    return words + arguments.rest


def main(arguments: Namespace) -> int:
    # -P keeps the user's folder off the import path.
    command = [sys.executable, "-P", "-m", "pytest", *pytest_arguments(arguments)]
    os.environ.pop("PYTEST_ADDOPTS", None)
    if os.name == "posix":  # one process, so that signals reach pytest and a kill leaves nothing running
        os.execv(sys.executable, command)
    return subprocess.call(command)
