"""Finds the user's pytest configuration without starting pytest, and reads our keys from it."""

import configparser
import tomllib
from pathlib import Path
from typing import Any

from ..errors import IclError, first_line

NAMES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


def find_ini(folder: Path) -> Path | None:
    """The file that pytest would use if started in this folder."""
    paths = (parent / name for parent in (folder, *folder.parents) for name in NAMES)
    return next((p for p in paths if p.is_file() and ("pytest" in p.name or _section(p) is not None)), None)


def our_keys(path: Path) -> dict[str, str]:
    """Values as `-o` takes them."""
    found = {key: value for key, value in (_section(path) or {}).items() if key.lower().startswith(("icl_", "icl-"))}
    return {key: "\n".join(map(str, v)) if isinstance(v, list) else str(v) for key, v in found.items()}


def _section(path: Path) -> dict[str, Any] | None:
    try:
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix == ".toml":
            content = tomllib.loads(text)
            table = content.get("pytest") if "pytest" in path.name else content.get("tool", {}).get("pytest")
            return table and table.get("ini_options", table)
        parser = configparser.ConfigParser(interpolation=None)
        parser.read_string(text)
    except (OSError, ValueError, configparser.Error) as error:
        raise IclError(f"{path} can't be read: {first_line(error)}. Correct it.") from None
    name = "tool:pytest" if path.suffix == ".cfg" else "pytest"
    return dict(parser[name]) if name in parser else None
