"""Model specs: `[backend:]name[,key=value…]`."""

import re
from dataclasses import dataclass, field

from ..errors import IclError
from .backends import backend_class, backend_names
from .redaction import HIDDEN, MUST_BE_SHOWN, shown_key, shown_name, shown_value

FORM = "[backend:]name[,key=value…]"


@dataclass(frozen=True, repr=False)
class Spec:
    backend: str
    name: str
    options: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> Spec:
        # A comma starts an option only before `key=`, so JSON values and folder names may hold commas.
        head, *pairs = re.split(rf",(?=\s*[\w{HIDDEN}-]+\s*=)", text.strip().rstrip(","))
        head = head.strip()
        prefix = re.match(r"([a-z][\w-]+):(.*)", head)
        backend, name = prefix.groups() if prefix else ("hf", head)
        if not backend_class(backend):
            # What reads as a backend may be the first half of user:password@host.
            shown = shown_key(backend) if shown_name(head) == head else HIDDEN
            raise IclError(f"Unknown backend {shown!r}. Choose from: {', '.join(backend_names())}.")
        if not name:
            raise IclError(f"A model spec needs a name: {FORM}.")
        options = {}
        for pair in pairs:
            key, _, value = pair.partition("=")
            options[key.strip()] = value.strip()
        return cls(backend, name, options)

    def __str__(self) -> str:
        """The spec as it may be shown and stored. `…` stands for each part that may be a credential."""
        name = shown_name(self.name)
        parts = [name if self.backend == "hf" else f"{self.backend}:{name}"]
        for key, value in self.options.items():
            parts.append(f"{shown_key(key)}={shown_value(key, value)}")
        return ",".join(parts)

    def __repr__(self) -> str:
        return f"Spec({str(self)!r})"

    @property
    def is_whole(self) -> bool:
        """False for a spec that was read back from its shown form with something hidden. Such a spec can't be run."""
        return not any(HIDDEN in part for part in (self.name, *self.options, *self.options.values()))

    @property
    def secrets(self) -> list[str]:
        """The values that aren't shown, to be taken out of other programs' messages."""
        return [value for key, value in self.options.items() if shown_value(key, value) != value]

    def check_runnable(self) -> None:
        if not self.is_whole:
            raise IclError(f"Parts of {self} were hidden when it was shown or stored. Give the whole spec again.")
        if shown_name(self.name) != self.name:
            raise IclError(
                "A spec's name is neither a model's name nor a folder that exists, and isn't shown in case it holds a "
                f"credential. Write {FORM}, with a server's address as base_url=URL."
            )
        for key, value in self.options.items():
            if key in MUST_BE_SHOWN and shown_value(key, value) != value:
                wanted = "the name of a variable that is set, not the key" if key == "api_key_env" else "a name or path"
                raise IclError(f"Bad value for {key} of {self.name}. Give {wanted}.")
