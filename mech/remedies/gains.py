"""Scale each head by a learned gain. Training also teaches the task, so the control trains on clean trials only."""

from collections.abc import Sequence

from iclbench.trials.episode import Trial
from iclbench.trials.study import Study

from ..repair import as_mask, learn_gains
from . import Arm, Remedy, audit_filter, chosen_remedies

CONTROL = "control: gains from clean trials"


def arms(study: Study, trials: Sequence[Trial]) -> list[Arm]:
    gains = as_mask(study.model, learn_gains(study))
    control = as_mask(study.model, learn_gains(study, corrupted=False))
    cost = f"{study.settings.repair_steps} training steps, once"
    use = "iclbench repair, with the same task and model, saves them."
    result = [
        Arm(CONTROL, cost, [trial.masked(control) for trial in trials], CONTROL, control),
        Arm("learned gains", cost, [trial.masked(gains) for trial in trials], CONTROL, gains, use=use),
    ]
    if audit_filter.REMEDY in chosen_remedies(study.settings):
        both = audit_filter.filtered(study, trials, gains)
        result.append(Arm("gains and audit filter", f"{cost}; {audit_filter.cost(trials)}", both, CONTROL, gains))
    return result


REMEDY = Remedy("gains", arms, order=40)
