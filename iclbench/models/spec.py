"""Model specs: `[backend:]name[,key=value…]`."""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..errors import IclError
from .backends import backend_class

if TYPE_CHECKING:
    from .backend import Backend


def redact(text: str) -> str:
    """Remove credentials and query strings from every URL in the text, and anything given as a key or token."""
    text = re.sub(r"(?<=://)\S*@", "", text)
    text = re.sub(r"(://[^\s?,]*)\?[^\s,'\"]*", r"\1", text)
    return re.sub(r"\b(api[_-]?key|token)=[^\s,]*", r"\1=…", text, flags=re.IGNORECASE)


@dataclass(frozen=True)
class Spec:
    backend: str
    name: str
    options: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def parse(cls, text: str) -> "Spec":
        # A comma starts an option only before `key=`, so JSON values and folder names may hold commas.
        head, *pairs = (part.strip() for part in re.split(r",(?=\s*[\w-]+\s*=)", text.strip().rstrip(",")))
        prefix = re.match(r"([a-z][\w-]+):(.*)", head)
        backend, name = prefix.groups() if prefix else ("hf", head)
        backend_class(backend)  # refuses an unknown one
        if not name:
            raise IclError("A model spec needs a name: [backend:]name[,key=value…].")
        return cls(backend, name, {key.strip(): value.strip() for key, _, value in (p.partition("=") for p in pairs)})

    def __str__(self) -> str:
        """The spec as it may be shown and stored."""
        prefix = "" if self.backend == "hf" else f"{self.backend}:"
        return ",".join([redact(prefix + self.name), *(redact(f"{k}={v}") for k, v in self.options.items())])

    def open(self) -> "Backend":
        """The backend for this spec, with its keys checked and nothing loaded."""
        return backend_class(self.backend)(self)
