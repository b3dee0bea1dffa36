"""The TOML file that describes a task."""

import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from ..errors import IclError
from ..trials.wording import Wording
from .examples import Kind
from .limits import check_file
from .table import listed, read_text

DATA_KEYS = (
    *("examples", "prompt", "select", "pool", "neighbours"),
    *("sheet", "input", "output", "kind", "classes", "hide_labels"),
)


class TaskFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str | None = Field(default=None, min_length=1)
    base: str | None = None  # a registered task to reword
    data: Path | None = None
    examples: Path | None = None
    prompt: Path | None = None
    select: Literal["random", "similar"] | None = None
    pool: Path | None = None
    neighbours: Path | None = None
    sheet: str | None = None
    input: list[str] = []
    output: list[str] = []
    kind: Kind | None = None
    classes: int = Field(default=3, ge=2)
    hide_labels: bool = False
    scorer: str | None = None
    wording: dict[str, Any] = {}

    @field_validator("input", "output", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @classmethod
    def read(cls, path: Path) -> TaskFile:
        check_file(path)
        text = read_text(path)
        try:
            content = tomllib.loads(text)
            # Wording keys are as welcome at the top as under [wording].
            loose = {key: content.pop(key) for key in Wording.model_fields if key in content}
            file = cls.model_validate(content)
            file.wording |= loose
            Wording(**file.wording)
        except tomllib.TOMLDecodeError as error:
            raise IclError(f"{path} is not valid TOML: {error}. Correct that line.") from None
        except ValidationError as error:
            raise _bad_key(path, text, error) from None

        if bool(file.base) == bool(file.data):
            raise IclError(f'{path} needs either data = "FILE" or base = "BUILT-IN TASK".')
        if file.base and (unusable := [key for key in DATA_KEYS if key in file.model_fields_set]):
            raise IclError(
                f"{path}: a task with a base keeps that task's episodes, so it can't have {listed(unusable)}. "
                'Remove that, or give data = "FILE" in place of the base.'
            )
        file._resolve_paths(path.parent)
        return file

    def _resolve_paths(self, folder: Path) -> None:
        self.data = self.data and folder / self.data.expanduser()
        self.examples = self.examples and folder / self.examples.expanduser()
        self.prompt = self.prompt and folder / self.prompt.expanduser()
        self.pool = self.pool and folder / self.pool.expanduser()
        self.neighbours = self.neighbours and folder / self.neighbours.expanduser()
        script, _, function = (self.scorer or "").rpartition(":")
        if script.endswith(".py") and not script.startswith("regex:"):
            self.scorer = f"{folder / Path(script).expanduser()}:{function}"


def _bad_key(path: Path, text: str, error: ValidationError) -> IclError:
    problem = error.errors()[0]
    key, place = str(problem["loc"][0]), str(path)
    for number, line in enumerate(text.split("\n"), 1):
        if line.partition("=")[0].strip() == key:
            place = f"{path}, row {number}"
            break
    if problem["type"] == "extra_forbidden":
        known = ", ".join([*TaskFile.model_fields, *Wording.model_fields])
        return IclError(f"{place}: unknown key {key!r}. Use: {known}.")
    return IclError(f"{place}: {key}: {problem['msg'].removeprefix('Value error, ')}.")
