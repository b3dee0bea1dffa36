"""Which program serves the model, as its list of models says. Asking for that list costs nothing."""

from dataclasses import dataclass
from typing import Any, Literal

from .connection import BAD_KEY, Connection, ServerError

Name = Literal["vllm", "llamacpp", "sglang", "ollama", "unknown"]

BY_OWNER: dict[str, Name] = {
    "vllm": "vllm",
    "llamacpp": "llamacpp",
    "sglang": "sglang",
    "library": "ollama",  # the namespace of its own models
    "ollama": "ollama",
}
OLLAMA_PORT = ":11434"


@dataclass(frozen=True)
class Software:
    name: Name
    listed: bool  # whether the server gave its list
    model: dict[str, Any]  # our model's entry in the list, if it has one

    @property
    def weights(self) -> list[Any]:
        """What the list says about the weights. It changes with some swaps of a model, though not with all."""
        return [self.model.get(key) for key in ("id", "root", "parent", "meta")]


def identify(connection: Connection) -> Software:
    try:
        reply = connection.get("/models")
    except ServerError as error:
        # Some servers have no list, and some keys may not read it.
        if not (error.is_refusal or error.status in BAD_KEY):
            raise
        reply = None
    entries = reply.get("data") if isinstance(reply, dict) else reply  # Together sends a bare list
    if not isinstance(entries, list):
        return Software("unknown", listed=False, model={})
    entries = [entry for entry in entries if isinstance(entry, dict)]
    named = [entry for entry in entries if entry.get("id") == connection.spec.name]
    # llama.cpp serves its one model under any name.
    model = named[0] if named else entries[0] if len(entries) == 1 else {}

    owners = {BY_OWNER.get(str(entry.get("owned_by")), "unknown") for entry in entries}
    name = BY_OWNER.get(str(model.get("owned_by")), "unknown")
    if "ollama" in owners or connection.host.endswith(OLLAMA_PORT):
        name = "ollama"
    return Software(name, listed=True, model=model)
