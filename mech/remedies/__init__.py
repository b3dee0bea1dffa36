"""Ways of resisting a wrong example. Each is a file here that defines a `REMEDY`."""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module

import numpy as np
from scipy.special import log_softmax

from iclbench.errors import IclError, NotApplicable
from iclbench.models.requests import HeadMask
from iclbench.trials.condition import Treatment
from iclbench.trials.episode import Trial
from iclbench.trials.settings import Settings
from iclbench.trials.study import Study

from ..scoring import Scorer

NOTHING = "nothing"

Method = Callable[[Scorer, Sequence[Trial]], list[np.ndarray]]  # for each trial, a score for each of its candidates


@dataclass(frozen=True)
class Arm:
    """The held-out trials under one treatment."""

    name: str
    cost: str
    trials: Sequence[Trial]  # in the order in which they were given
    control: str = NOTHING  # the arm that gets the same help without resisting the error; a control names itself
    mask: HeadMask | None = None  # what it does to the model on other text
    scores: Sequence[list[float]] | None = None  # of each trial's candidates, if they don't come from its prompt alone
    use: str = ""  # a sentence on how to use it outside the benchmark

    @property
    def is_control(self) -> bool:
        return self.control == self.name


@dataclass(frozen=True)
class Remedy:
    name: str  # in the `remedies` setting
    arms: Callable[[Study, Sequence[Trial]], list[Arm]]  # raises NotApplicable where it can't be tried
    order: int = 1000
    rescoring: Rescoring | None = None  # if it is one, an `Answerer` can use it


@dataclass(frozen=True)
class Rescoring:
    """A remedy that scores the candidates in its own way, from several prompts. Any backend that scores will do."""

    name: str
    method: Method
    control_name: str
    control: Method
    cost: Callable[[int], str]  # in words, for so many examples
    most_examples: int | None = None

    def check(self, study: Study, examples: int) -> None:
        if study.mode != "choice":
            raise NotApplicable("It scores candidate answers, and here replies are generated.")
        if self.most_examples and examples > self.most_examples:
            raise NotApplicable(f"It takes at most {self.most_examples} examples, not {examples}.")

    def arms(self, study: Study, trials: Sequence[Trial]) -> list[Arm]:
        examples = len(trials[0].examples)
        self.check(study, examples)
        scorer = Scorer(study.model, study.template)

        def arm(name: str, method: Method, cost: str, use: str = "") -> Arm:
            scores = [log_softmax(row).tolist() for row in method(scorer, trials)]
            treated = [trial.under(Treatment(name)) for trial in trials]
            return Arm(name, cost, treated, self.control_name, scores=scores, use=use)

        use = f'In Python, iclbench.mech.Answerer(study, "{self.name}") answers queries with it.'
        remedy = arm(self.name, self.method, self.cost(examples), use)
        return [arm(self.control_name, self.control, ""), remedy]

    def remedy(self, order: int) -> Remedy:
        return Remedy(self.name, self.arms, order, self)


def installed_remedies() -> dict[str, Remedy]:
    """By name, in order."""
    remedies = [import_module(f"{__name__}.{file.name}").REMEDY for file in pkgutil.iter_modules(__path__)]
    return {remedy.name: remedy for remedy in sorted(remedies, key=lambda remedy: remedy.order)}


def chosen_remedies(settings: Settings) -> list[Remedy]:
    """Those that the settings name, or else all."""
    installed = installed_remedies()
    names = list(installed) if settings.remedies is None else settings.remedies
    for name in names:
        if name not in installed:
            raise IclError(f"Unknown remedy {name!r}. Choose from: {', '.join(installed)}.")
    return [installed[name] for name in names]
