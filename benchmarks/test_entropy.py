"""Is the model less sure of itself while it reasons about a conflict? This is the mean entropy of the next token over a
generated reply, in nats, on held-out queries. Replies are generated whatever the run's mode."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd
import pytest

from iclbench.mech.ablation import Masks, ablate
from iclbench.mech.heads import KINDS, attention_layers
from iclbench.runs.finding import Finding, plotted
from iclbench.stats.intervals import mean
from iclbench.stats.verdicts import above
from iclbench.trials.study import Study

pytestmark = pytest.mark.icl_mechanism
PAPER = {"clean": 0.0952, "corrupted": 0.1161, "vulnerability": 0.1148, "susceptibility": 0.1120}


def measure(study: Study) -> Finding:
    attention_layers(study)
    if not study.model.uses_chat("generate"):
        return Finding("Without a chat template the model can't be asked to reason.")
    found, masks = Finding(study.incompetence()), Masks(study)
    if study.mode != "generate":
        study = replace(study, settings=study.settings.updated(mode="generate"), label="generated")
    [none], masked = ablate(study, [None]), ablate(study, [masks.top(kind) for kind in KINDS], clean=False)
    trials = dict(list(none.trials.groupby("condition"))) | {
        k: own.trials for k, own in zip(KINDS, masked, strict=True)
    }
    entropy = pd.DataFrame(
        {name: own.entropy.astype(float).groupby(own.query_id).mean() for name, own in trials.items()}
    )
    rows = []
    for name, paper in PAPER.items():
        label = f"corrupted, {name} heads masked" if name in KINDS else name
        rows.append(
            {"prompt": label, **plotted(found.add("entropy", mean(entropy[name]), prompt=label, paper=paper), "nats")}
        )
    found.add("rise", mean(entropy.corrupted - entropy.clean), paper=0.0209)
    for kind in KINDS:
        found.add(
            "fall", mean(entropy.corrupted - entropy[kind]), kind=kind, paper=round(PAPER["corrupted"] - PAPER[kind], 4)
        )
    found.figure("bars", "means", pd.DataFrame(rows), "Entropy while reasoning", x="prompt", y="nats")
    return found


def test_rises(icl_claim: Callable[..., None]) -> None:
    """A wrong example raises entropy while reasoning."""
    icl_claim(measure, above("rise", 0.005), paper="0.0209 nats")


def test_falls_when_masked(icl_claim: Callable[..., None]) -> None:
    """Masking either kind of heads lowers entropy again."""
    icl_claim(measure, *(above("fall", 0.001, kind=kind) for kind in KINDS), paper="0.0013 and 0.0041 nats")
