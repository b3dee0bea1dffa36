"""Finds the user's pytest configuration without starting pytest, and reads it as text."""

import tomllib
from pathlib import Path
from typing import Any

import iniconfig

from ..errors import IclError, first_line

NAMES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


def find_ini(folder: Path) -> Path | None:
    """The file that pytest would use if started in this folder."""
    for parent in (folder, *folder.parents):
        for name in NAMES:
            path = parent / name
            if path.is_file() and ("pytest" in name or pytest_section(path) is not None):
                return path
    return None


def is_ours(key: str) -> bool:
    return key.lower().startswith(("icl_", "icl-"))


def our_keys(path: Path) -> dict[str, str]:
    """Values as `-o` takes them."""
    keys = {}
    for key, value in (pytest_section(path) or {}).items():
        if is_ours(key):
            keys[key] = "\n".join(map(str, value)) if isinstance(value, list) else str(value)
    return keys


def pytest_section(path: Path) -> dict[str, Any] | None:
    """This runs in every pytest project, so it must take whatever pytest takes."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix == ".toml":
            content = tomllib.loads(text)
            table = content.get("pytest") or content.get("tool", {}).get("pytest")
            return table and table.get("ini_options", table)
        sections = iniconfig.IniConfig(str(path), data=text).sections
    except (OSError, ValueError, iniconfig.ParseError) as error:
        raise IclError(f"{path} can't be read: {first_line(error)}. Correct it.") from None
    name = "tool:pytest" if path.suffix == ".cfg" else "pytest"
    return dict(sections[name]) if name in sections else None
