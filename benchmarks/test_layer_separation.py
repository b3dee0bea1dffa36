"""Probes show at which depth the model represents a rule, and the logit lens shows at which depth it commits to an
answer. Depth runs from 0 to 1. Paper A finds both rules represented early, and the decision made late."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pytest

from iclbench.errors import NotApplicable
from iclbench.mech.internals import readout_kind
from iclbench.mech.lens import logit_lens, rise_depth
from iclbench.mech.probes import train_probes
from iclbench.runs.finding import Finding, summarised
from iclbench.stats.intervals import bootstrap, difference, mean, proportion
from iclbench.stats.verdicts import above
from iclbench.trials.study import Study

pytestmark = pytest.mark.icl_mechanism
PAPER_LENS = {("clean", "right"): 0.901, ("corrupted", "right"): 0.498, ("corrupted", "corrupting"): 0.26}


def _grid(table: pd.DataFrame, prompt: str, rule: str) -> np.ndarray:
    """[query, layer]"""
    own = table[(table.prompt == prompt) & (table.rule == rule)]
    return own.pivot_table(index="query", columns="layer", values="probability").to_numpy()


def _draw(found: Finding, name: str, table: pd.DataFrame, title: str) -> None:
    curves = summarised(table, ["prompt", "rule", "layer"], "probability", "query", bounds=(0, 1))
    found.figure("lines", name, curves, title, x="layer", y="probability", hue="rule", column="prompt")


def measure(study: Study) -> Finding:
    study.model.backend.shape()
    study.require_competence()
    found, lens = Finding(), logit_lens(study)
    kind = readout_kind(study, study.sample.split()[0][0])
    found.notes.append(f"The lens reads the {kind} token.")
    _draw(found, "lens", lens, f"Logit lens on the {kind} token")
    right = _grid(lens, "clean", "right")
    for (prompt, rule), paper in PAPER_LENS.items():
        found.add("last_layer", mean(_grid(lens, prompt, rule)[:, -1]), prompt=prompt, rule=rule, paper=paper)
    found.add("lens_half_depth", bootstrap(lambda rows: rise_depth(right[rows].mean(0), 0.5), len(right)))
    found.add(
        "lens_corrupting_rise",
        mean((_grid(lens, "corrupted", "corrupting") - _grid(lens, "clean", "corrupting"))[:, -1]),
    )
    prefers = found.add("lens_prefers_right", proportion(right[:, -1] > _grid(lens, "clean", "corrupting")[:, -1]))
    try:
        _probes(study, found, right)
    except NotApplicable as reason:
        found.unmeasured |= dict.fromkeys(["probe_rise", "separation"], str(reason))
    if (prefers.low or 0) <= 0.5:
        found.unmeasured.setdefault("separation", f"The last layer's lens doesn't beat chance: {prefers}.")
    return found


def _probes(study: Study, found: Finding, lens: np.ndarray) -> None:
    probes = train_probes(study)
    _draw(found, "probes", probes.confidence, "Probes' confidence that a rule is present")
    clean, corrupted = (_grid(probes.confidence, prompt, "corrupting") for prompt in ("clean", "corrupted"))
    found.add("probe_rise", mean((corrupted - clean).mean(1)))
    tests = probes.tests.rename(columns={"correct": "accuracy"})
    curves = summarised(tests, ["probe", "layer"], "accuracy", "query", bounds=(0, 1))
    found.figure("lines", "controls", curves, "Probes on held-out queries", x="layer", y="accuracy", hue="probe")
    # The later half of the layers, fixed beforehand: picking the best layer would flatter the probes.
    late = tests[tests.layer >= tests.layer.max() / 2].pivot_table(index="query", columns="probe", values="accuracy")
    for control in ("shuffled labels", "token counts"):
        lead = found.add("probe_lead", difference(late.residual - late[control]), over=control)
        if (lead.low or 0) <= 0:
            found.unmeasured.setdefault("separation", f"The probes don't beat their control on {control}: {lead}.")
    belief = tests[tests.probe == "residual"].pivot_table(index="query", columns="layer", values="belief").to_numpy()

    def probe_depth(rows: np.ndarray) -> float:
        return rise_depth(belief[rows].mean(0), 0.9, base=0.5)

    def lens_depth(rows: np.ndarray) -> float:
        return rise_depth(lens[rows].mean(0), 0.9)

    found.add("probe_depth", bootstrap(probe_depth, len(belief)), paper=0.56)
    found.add("lens_depth", bootstrap(lens_depth, len(lens)))
    found.add("separation", bootstrap(lambda a, b: lens_depth(a) - probe_depth(b), len(lens), len(belief)))


def test_wrong_rule_encoded(icl_claim: Callable[..., None]) -> None:
    """The corrupting rule's probe rises with one wrong example."""
    icl_claim(measure, above("probe_rise"), paper="rises in layers 5–20 of 36")


def test_decided_late(icl_claim: Callable[..., None]) -> None:
    """Confidence comes late, split between both rules."""
    both = above("lens_corrupting_rise"), above("last_layer", prompt="corrupted", rule="right")
    icl_claim(measure, above("lens_half_depth", 0.5), *both, paper="last 10 of 36 layers")


def test_encoded_before_decided(icl_claim: Callable[..., None]) -> None:
    """Probes rise at a smaller depth than the lens."""
    icl_claim(measure, above("separation", 0.05), paper="depth gap about 0.3")
