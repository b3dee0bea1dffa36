"""The TOML file that describes a task."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..errors import IclError
from ..trials.wording import Wording
from .examples import Kind
from .tables import read_text


class TaskFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str | None = Field(default=None, min_length=1)
    base: str | None = None  # a registered task to reword
    data: Path | None = None
    examples: Path | None = None
    input: str | None = None
    output: str | list[str] = []
    kind: Kind | None = None
    classes: int = Field(default=3, ge=2)
    hide_labels: bool = False
    wording: dict[str, Any] = {}

    @property
    def outputs(self) -> list[str]:
        return [self.output] if isinstance(self.output, str) else self.output

    @classmethod
    def read(cls, path: Path) -> "TaskFile":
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
            problem = error.errors()[0]
            key = str(problem["loc"][0])
            row = next((f", row {n}" for n, line in enumerate(text.split("\n"), 1) if line.strip().startswith(key)), "")
            if problem["type"] == "extra_forbidden":
                known = ", ".join([*cls.model_fields, *Wording.model_fields])
                raise IclError(f"{path}{row}: unknown key {key!r}. Use: {known}.") from None
            raise IclError(f"{path}{row}: {key}: {problem['msg'].removeprefix('Value error, ')}.") from None
        if bool(file.base) == bool(file.data):
            raise IclError(f'{path} needs either data = "FILE" or base = "BUILT-IN TASK".')
        file.data = file.data and path.parent / file.data.expanduser()
        file.examples = file.examples and path.parent / file.examples.expanduser()
        return file
