"""Ways of resisting a wrong example. Each is a file here that defines a `REMEDY`."""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module

from iclbench.errors import IclError
from iclbench.models.requests import HeadMask
from iclbench.trials.episode import Trial
from iclbench.trials.settings import Settings
from iclbench.trials.study import Study


@dataclass(frozen=True)
class Arm:
    """The held-out trials under one treatment."""

    name: str
    cost: str
    trials: Sequence[Trial]  # in the order in which they were given
    control: str = "nothing"  # the name of the arm that gets the same help without resisting the error
    mask: HeadMask | None = None  # what it does to the model on other text


@dataclass(frozen=True)
class Remedy:
    name: str  # in the `remedies` setting
    arms: Callable[[Study, Sequence[Trial]], list[Arm]]  # raises NotApplicable where it can't be tried
    order: int = 1000


def chosen_remedies(settings: Settings) -> list[Remedy]:
    """Those that the settings name, or else all."""
    installed = [import_module(f"{__name__}.{file.name}").REMEDY for file in pkgutil.iter_modules(__path__)]
    by_name = {remedy.name: remedy for remedy in sorted(installed, key=lambda remedy: remedy.order)}
    names = list(by_name) if settings.remedies is None else settings.remedies
    for name in names:
        if name not in by_name:
            raise IclError(f"Unknown remedy {name!r}. Choose from: {', '.join(by_name)}.")
    return [by_name[name] for name in names]
