"""Audit each prompt's examples, and leave out the most suspect one if it is over a threshold."""

from collections.abc import Sequence

import numpy as np

from iclbench.models.requests import HeadMask
from iclbench.trials.condition import Treatment
from iclbench.trials.episode import Trial
from iclbench.trials.study import Study

from ..auditing import Auditor
from ..repair import training_episodes
from . import Arm, Remedy

CALIBRATION_SETS = 19


def arms(study: Study, trials: Sequence[Trial]) -> list[Arm]:
    return [Arm("audit filter", cost(trials), filtered(study, trials))]


def cost(trials: Sequence[Trial]) -> str:
    return f"{len(trials[0].examples)} scorings for each set of examples"


def filtered(study: Study, trials: Sequence[Trial], mask: HeadMask | None = None) -> list[Trial]:
    """The threshold is set on training episodes. The mask holds for the audit and for the trials."""
    auditor = Auditor(study.model, study.wording, study.task.labelled, mask)
    clean_sets = [Trial(episode).shown for episode in training_episodes(study, CALIBRATION_SETS, "audit")]
    threshold = auditor.calibrate(clean_sets)
    treated = []
    for trial, suspicion in zip(trials, auditor.suspicion([trial.shown for trial in trials]), strict=True):
        suspicion = np.nan_to_num(suspicion, nan=-np.inf)  # an example that can't be checked stays
        kept = list(range(len(suspicion)))
        if suspicion.max() > threshold:
            kept.remove(int(suspicion.argmax()))
        treated.append(trial.under(Treatment("audit filter", mask=mask, kept=tuple(kept))))
    return treated


REMEDY = Remedy("audit", arms, order=30)
