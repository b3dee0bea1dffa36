"""How often the audit flags clean sets and finds planted errors: audit_rates.py MODEL SETS SHOTS TASK..."""

import sys
from random import Random

import numpy as np

from iclbench import Trial, load_model, load_study
from iclbench.mech.auditing import Auditor, default_threshold
from iclbench.models.cache import default_folder

if __name__ == "__main__":
    model, count, shots = load_model(sys.argv[1], default_folder()), int(sys.argv[2]), int(sys.argv[3])
    print(
        "| Task | Examples | Threshold | Clean sets flagged | One error found | Two errors found |\n" + "|---" * 6 + "|"
    )
    for name in sys.argv[4:]:
        study, random = load_study(model, name, shots=[shots]), Random(0)
        auditor = Auditor(model, study.wording, study.task.labelled)
        episodes = study.sample.of(study.sample.order[: count + max(count, 19)])
        tested, separate = episodes[:count], episodes[count:]
        places = [random.sample(range(len(episode.demos)), 2) for episode in tested]
        sets = [
            [(demo.input, demo.wrong if at in own[:errors] else demo.answer) for at, demo in enumerate(episode.demos)]
            for errors in range(3)
            for episode, own in zip(tested, places, strict=True)
        ]
        clean, one, two = np.array(auditor.suspicion(sets)).reshape(3, count, -1)
        thresholds = {"calibrated": auditor.calibrate([Trial(episode).shown for episode in separate])}
        thresholds["default"] = default_threshold(len(sets[0]), study.task.labelled)
        for kind, threshold in thresholds.items():
            found = [np.take_along_axis(own, np.array(places)[:, :n], 1) > threshold for n, own in ((1, one), (2, two))]
            cells = [f"{hits.sum()} of {hits.size}" for hits in ((clean > threshold).any(1), *found)]
            print(f"| {study.task.name} | {len(sets[0])} | {threshold:.1f}, {kind} | {' | '.join(cells)} |", flush=True)
