"""Saves a model with head gains folded in, as a checkpoint that needs nothing from iclbench."""

import shutil
import tempfile
from pathlib import Path

from iclbench.errors import IclError
from iclbench.models.backends.hf import Transformers
from iclbench.models.gains import Gains
from iclbench.models.model import Model
from iclbench.models.quiet import quiet_bars
from iclbench.runs.folder import writing
from iclbench.trials.trained import CONFIG_KEY

# A multimodal checkpoint doesn't load in vLLM without these, even for text.
PROCESSOR_FILES = ("processor_config.json", "preprocessor_config.json", "video_preprocessor_config.json")


def check_destination(model: Model, path: Path) -> None:
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise IclError(f"{path} exists already, and is never written over. Choose a new name.")
    if path.resolve().is_relative_to(Path(model.backend.spec.name).expanduser().resolve()):
        raise IclError(f"{path} is inside the source model's folder. Choose a place outside it.")


def export_checkpoint(model: Model, gains: Gains, folder: str | Path) -> None:
    """In the dtype that the model runs in, so that the checkpoint gives the same scores."""
    from safetensors import SafetensorError

    backend, folder = model.backend, Path(folder).expanduser()
    if not isinstance(backend, Transformers):
        raise backend.no_internals()
    check_destination(model, folder)
    backend.release()
    module = backend.load_module()
    gains.fold_into(module)
    seen_before = module.config.to_dict().get(CONFIG_KEY, [])
    module.config.update({CONFIG_KEY: sorted({*seen_before, *(gains.trained_on or ())})})
    with writing(folder), quiet_bars():
        folder.resolve().parent.mkdir(parents=True, exist_ok=True)
        # Under another name until it is whole.
        with tempfile.TemporaryDirectory(dir=folder.resolve().parent, prefix=".export-") as scratch:
            try:
                module.save_pretrained(Path(scratch) / "model")
            except SafetensorError as error:
                raise OSError(0, str(error)) from None
            backend.encoder.tokenizer.save_pretrained(Path(scratch) / "model")
            _copy_processor_files(backend, Path(scratch) / "model")
            (Path(scratch) / "model").rename(folder)


def _copy_processor_files(backend: Transformers, folder: Path) -> None:
    from transformers.utils import cached_file

    checkpoint = backend.checkpoint
    for name in PROCESSOR_FILES:
        revision = checkpoint.arguments["revision"]
        if source := cached_file(checkpoint.name, name, revision=revision, _raise_exceptions_for_missing_entries=False):
            shutil.copyfile(source, folder / name)
