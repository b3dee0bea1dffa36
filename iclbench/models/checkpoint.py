"""A transformers checkpoint without its weights: where it is, its config and tokenizer, and what identifies it."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..errors import IclError, first_line
from .encoding import Encoder


class Checkpoint:
    def __init__(self, name: str, revision: str | None = None, trust_remote_code: bool = False) -> None:
        self.name, self._revision, self._trusted = os.path.expanduser(name), revision, trust_remote_code
        self.is_local = Path(self.name).is_dir()

    def commit(self, marker: str = "config.json") -> str | None:
        """The hub commit that the name and revision now stand for."""
        from huggingface_hub import hf_hub_download

        if self.is_local:
            return None
        if self.name.startswith((".", os.sep)) or self.name.count("/") > 1 or Path(self.name).exists():
            raise IclError(f"There is no model folder {self.name}. Give a folder that holds {marker}, or a hub id.")
        with self.explained():
            return Path(hf_hub_download(self.name, marker, revision=self._revision)).parent.name

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """For `from_pretrained`. Pinning the commit keeps config, tokenizer and weights from different ones apart."""
        if self.is_local and (Path(self.name) / "adapter_config.json").exists():
            raise IclError(f"{self.name} is an adapter. Name its base model too: BASE,adapter={self.name}")
        if self.is_local and not (Path(self.name) / "config.json").exists():
            raise IclError(f"{self.name} has no config.json. Give a folder written by save_pretrained, or a hub id.")
        return {"revision": self.commit(), "trust_remote_code": self._trusted}

    @cached_property
    def config(self) -> Any:
        arguments = self.arguments
        from transformers import AutoConfig

        with self.explained():
            return AutoConfig.from_pretrained(self.name, **arguments)

    @property
    def stored_dtype(self) -> str:
        """A model that also reads images may name its dtype only for its text part."""
        return str(self.config.dtype or self.config.get_text_config().dtype or "float32").removeprefix("torch.")

    @property
    def model_class(self) -> Any:
        from transformers import (
            MODEL_FOR_CAUSAL_LM_MAPPING,
            MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
            AutoModelForCausalLM,
            AutoModelForImageTextToText,
        )

        kind = type(self.config)
        only_with_images = kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and kind not in MODEL_FOR_CAUSAL_LM_MAPPING
        if only_with_images and not self.config.is_encoder_decoder:
            return AutoModelForImageTextToText
        return AutoModelForCausalLM

    @cached_property
    def encoder(self) -> Encoder:
        config = self.config.get_text_config()
        from transformers import AutoTokenizer

        with self.explained():
            # Where mistral-common is installed, transformers would prefer its tokenizer, which has no chat template.
            tokenizer = AutoTokenizer.from_pretrained(self.name, mistral_format=False, **self.arguments)
        if not tokenizer.encode("a", add_special_tokens=False):
            raise IclError(f"{self.name} has no tokenizer files. Save the tokenizer beside the weights.")
        return Encoder(tokenizer, getattr(config, "max_position_embeddings", None))

    @cached_property
    def end_tokens(self) -> frozenset[int]:
        listed = self._listed_end_tokens()
        ids = listed if isinstance(listed, list) else [listed]
        return frozenset(token for token in [*ids, self.encoder.tokenizer.eos_token_id] if token is not None)

    def _listed_end_tokens(self) -> int | list[int] | None:
        """The only thing taken from the checkpoint's generation config."""
        from transformers import GenerationConfig

        try:
            return GenerationConfig.from_pretrained(self.name, revision=self.arguments["revision"]).eos_token_id
        except OSError, ValueError:
            return getattr(self.config.get_text_config(), "eos_token_id", None)

    def files(self) -> list[Any]:
        """What identifies a folder's files. Unlike mtime, the change time can't be set back."""
        if not self.is_local:
            return []
        files = []
        for path in sorted(Path(self.name).iterdir()):
            if path.is_file():
                status = path.stat()
                files.append((str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        return files

    def identity(self, backend: str, *libraries: str) -> list[Any]:
        """The checkpoint and all the code between it and a result."""
        here = Path(__file__).parent
        names = [
            "chat.py",
            "common_prefix.py",
            "encoding.py",
            "fields.py",
            "local_fields.py",
            "gains.py",
            "backends/local.py",
            f"backends/{backend}.py",
        ]
        sources = [*sorted(here.glob("engine/*.py")), *(here / name for name in names)]
        code = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
        versions = [version(name) for name in ("torch", "transformers", "tokenizers", *libraries)]
        return [self.files() or self.name, self.arguments, code, versions]

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn a failure to fetch or read the checkpoint into its cause and remedy."""
        from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError
        from safetensors import SafetensorError

        try:
            yield
        except (OSError, ValueError, ImportError, SafetensorError, EntryNotFoundError, HfHubHTTPError) as error:
            raise IclError(self._explain(error)) from None

    def _explain(self, error: BaseException) -> str:
        from huggingface_hub import errors

        cause: BaseException | None = error
        while cause:
            if isinstance(cause, errors.GatedRepoError):
                return (
                    f"{self.name} is gated. Accept its terms at huggingface.co/{self.name}, then run `hf auth login`."
                )
            if isinstance(cause, errors.RevisionNotFoundError):
                return f"{self.name} has no revision {self._revision}. Give a branch, tag or commit that exists."
            if isinstance(cause, errors.RepositoryNotFoundError | errors.HFValidationError):
                return f"No folder or hub model is called {self.name}. Check the name; if private, run `hf auth login`."
            if isinstance(cause, errors.LocalEntryNotFoundError | errors.OfflineModeIsEnabled):
                refusal = getattr(getattr(cause.__cause__, "response", None), "status_code", None)
                if refusal:
                    return f"The hub refused {self.name} (HTTP {refusal}). Check the name, and your access to it."
                return f"{self.name} isn't downloaded and the hub can't be reached. Connect, or give a local folder."
            cause = cause.__cause__
        if "trust_remote_code" in str(error):
            return f"{self.name} needs its own Python code. If you trust it, add trust_remote_code=true to the spec."
        return f"{self.name} can't be loaded: {first_line(error)} Check that it is a complete causal language model."
