import re
from collections import Counter

import pytest

from iclbench import IclError, load_model, load_study
from iclbench.benchmarks.test_repair import BENCHMARK as REPAIR
from iclbench.findings.evaluate import Evaluation
from iclbench.mech.remedies import chosen_remedies
from iclbench.trials.settings import preset


def follower_with_doubts(monkeypatch, doubt):
    """Follows the last example. In an audit, an answer against the majority is `doubt` nats less likely."""
    from scripted import RULES

    model = load_model("scripted:last")
    follow = model.backend.reply

    def reply(request):
        if len(getattr(request, "continuations", ())) != 1:
            return follow(request)
        if "…" in request.prompt.text:  # the audit also scores each answer without its input
            return [-5.0]
        text = request.prompt.text + request.continuations[0]
        demos = [tuple(map(int, found)) for found in re.findall(r"(\d) \? (\d) = (-?\d+)", text)]
        rules = [rule for a, b, answer in demos for rule in RULES if rule(a, b) == answer]
        return [-doubt if Counter(rules)[rules[-1]] == 1 else 0.0]

    monkeypatch.setattr(model.backend, "reply", reply)
    return load_study(model, "operator", queries=60, repair_queries=60, remedies=["audit"])


def test_the_audit_filter_drops_just_the_wrong_example_and_its_trials_are_recorded(monkeypatch):
    study = follower_with_doubts(monkeypatch, doubt=20)
    evaluation = Evaluation(REPAIR, study)
    filtered = [record for record in study.records.values() if record.treatment == "audit filter"]
    assert len(filtered) == 60 * 5
    assert all(record.correct and record.changed is None for record in filtered)
    assert {(bool(record.wrong), len(re.findall(r"= -?\d", record.prompt))) for record in filtered} == {
        (True, 3),
        (False, 4),
    }
    before = sum(r.correct for r in study.records.values() if r.wrong and not r.treatment) / (60 * 4)
    assert evaluation.finding.estimate("robustness_gain", remedy="audit filter").value == pytest.approx(1 / before - 1)
    assert evaluation.finding.estimate("clean_change", remedy="audit filter").value == 0
    assert evaluation.judge(REPAIR.claims[-1]).verdict == "reproduced"


def test_an_audit_that_sees_nothing_gains_nothing(monkeypatch):
    evaluation = Evaluation(REPAIR, follower_with_doubts(monkeypatch, doubt=0))
    assert evaluation.finding.estimate("robustness_gain", remedy="audit filter").value == 0
    assert evaluation.judge(REPAIR.claims[-1]).verdict != "reproduced"


def test_an_unknown_remedy():
    with pytest.raises(
        IclError, match=r"Unknown remedy 'prayer'\. Choose from: warning, vote, channel, contrast, pool, masks"
    ):
        chosen_remedies(preset().updated(remedies="prayer"))
