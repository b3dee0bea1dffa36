"""How often the audit flags clean sets and finds planted errors: audit_rates.py MODEL SETS SHOTS TASK..."""

import sys
from collections.abc import Sequence
from random import Random

import numpy as np

from iclbench import Episode, Study, Trial, load_model, load_study
from iclbench.mech.auditing import Auditor, Examples, default_threshold
from iclbench.models.cache import default_folder

FEWEST_CALIBRATION_SETS = 19


def with_errors(episode: Episode, places: Sequence[int]) -> Examples:
    return [(demo.input, demo.wrong if place in places else demo.answer) for place, demo in enumerate(episode.demos)]


def print_rates(study: Study, count: int) -> None:
    auditor, random = Auditor(study.model, study.wording, study.task.labelled), Random(0)
    episodes = study.sample.of(study.sample.order[: count + max(count, FEWEST_CALIBRATION_SETS)])
    tested, trusted = episodes[:count], episodes[count:]
    places = np.array([random.sample(range(len(episode.demos)), 2) for episode in tested])
    sets = []
    for errors in range(3):
        sets += [with_errors(episode, planted[:errors]) for episode, planted in zip(tested, places, strict=True)]
    clean, one_wrong, two_wrong = np.array(auditor.suspicion(sets)).reshape(3, count, -1)

    thresholds = {
        "calibrated": auditor.calibrate([Trial(episode).shown for episode in trusted]),
        "default": default_threshold(len(sets[0])),
    }
    for kind, threshold in thresholds.items():
        flagged = (
            (clean > threshold).any(axis=1),
            np.take_along_axis(one_wrong, places[:, :1], axis=1) > threshold,
            np.take_along_axis(two_wrong, places, axis=1) > threshold,
        )
        cells = [f"{hits.sum()} of {hits.size}" for hits in flagged]
        print(f"| {study.task.name} | {len(sets[0])} | {threshold:.1f}, {kind} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    spec, set_count, shots, *tasks = sys.argv[1:]
    model = load_model(spec, default_folder())
    print("| Task | Examples | Threshold | Clean sets flagged | One error found | Two errors found |")
    print("|---|---|---|---|---|---|")
    for task in tasks:
        print_rates(load_study(model, task, shots=[int(shots)]), int(set_count))
