"""Tell the model to follow the majority of the examples."""

from collections.abc import Sequence

from iclbench.errors import NotApplicable
from iclbench.trials.condition import Treatment
from iclbench.trials.episode import Trial
from iclbench.trials.study import Study

from . import Arm, Remedy


def arms(study: Study, trials: Sequence[Trial]) -> list[Arm]:
    if not study.template.can_warn:
        raise NotApplicable("Your prompt is sent as it is, so no warning is added to it.")
    return [Arm("warning", "one more sentence", [trial.under(Treatment(warned=True)) for trial in trials])]


REMEDY = Remedy("warning", arms, order=10)
