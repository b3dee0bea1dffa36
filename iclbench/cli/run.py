"""`iclbench run`: the installed suite under a pytest configuration of its own, plus the user's iclbench options."""

import os
import shlex
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path

from ..config.ini import find_ini, is_ours, our_keys, pytest_section
from ..config.options import OPTIONS
from ..errors import IclError


def main(arguments: Namespace) -> int:
    # -P keeps the user's folder off the import path.
    command = [sys.executable, "-P", "-m", "pytest", *pytest_arguments(arguments)]
    os.environ.pop("PYTEST_ADDOPTS", None)
    if not sys.stdout.isatty():
        os.environ["PYTHONIOENCODING"] = "utf-8"
    if os.name == "posix":  # one process, so that signals reach pytest and a kill leaves nothing running
        os.execv(sys.executable, command)
    return subprocess.call(command)


def pytest_arguments(arguments: Namespace) -> list[str]:
    """Later words win, so they come in pytest's own order: the ini file, addopts, the environment, the command."""
    folder = Path(import_module("iclbench.benchmarks").__path__[0]).resolve()
    words = [str(folder), f"--rootdir={folder}", "-c", str(Path(__file__).with_name("suite.ini"))]
    from_environment = _split(os.environ.get("PYTEST_ADDOPTS", ""), "PYTEST_ADDOPTS")
    named = arguments.config_file or _parse(from_environment)[0].config_file
    if ini := Path(named) if named else find_ini(Path.cwd()):
        words += [f"-o{key}={value}" for key, value in {"icl_root": ini.resolve().parent, **our_keys(ini)}.items()]
        addopts = (pytest_section(ini) or {}).get("addopts", [])
        words += _ours_among(_split(addopts, f"addopts in {ini}") if isinstance(addopts, str) else addopts)
    words += _ours_among(from_environment)
    words += _as_words(arguments)
    if not any(word.startswith("--benchmark-") for word in arguments.rest):
        words.append(f"--benchmark-storage={folder}")  # nothing is saved, but it would leave an empty .benchmarks/
    return words + arguments.rest


def add_options(parser: ArgumentParser) -> None:
    for option in OPTIONS:
        if option.kind == "flag":
            parser.add_argument(option.flag, action="store_true", help=option.help)
        else:
            parser.add_argument(option.flag, action="append", metavar=option.metavar, help=option.help)
    parser.add_argument("-c", "--config-file", metavar="FILE", help="the ini file to read icl_ keys from")


def _parse(words: list[str]) -> tuple[Namespace, list[str]]:
    parser = ArgumentParser("iclbench run", usage="%(prog)s [options]", add_help=False, allow_abbrev=False)
    add_options(parser)
    parser.add_argument("-o", "--override-ini", action="append", default=[])
    return parser.parse_known_args(words)


def _ours_among(words: list[str]) -> list[str]:
    """The user's other pytest options are meant for other tests, but a gate must never be lost."""
    known, rest = _parse(words)
    overrides = [f"-o{pair}" for pair in known.override_ini if is_ours(pair)]
    misspelt = [word for word in rest if word.startswith("--icl")]  # for pytest to refuse
    return overrides + _as_words(known) + misspelt


def _as_words(arguments: Namespace) -> list[str]:
    words = []
    for option in OPTIONS:
        given = getattr(arguments, option.key)
        if option.kind != "flag":
            words += [f"{option.flag}={value}" for value in given or ()]
        elif given:
            words.append(option.flag)
    return words


def _split(text: str, source: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise IclError(f"{source} can't be read: {error}. Correct it.") from None
