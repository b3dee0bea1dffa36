"""The model of a command that runs without pytest."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from ..models.cache import default_folder
from ..models.model import Model, load_model
from ..reports.progress import Progress
from ..trials.settings import preset


@contextmanager
def working_with(spec: str | None, doing: str, use_cache: bool = True) -> Iterator[Model]:
    model = load_model(spec or preset().models[0], default_folder() if use_cache else None)
    with closing(Progress(sys.stderr)) as progress:
        progress.begin(doing)
        model.on_progress = progress.update
        try:
            yield model
        finally:
            model.release()
