"""The gate itself: a pure function of two tables of trials."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from ..data.examples import fold
from ..errors import IclError
from ..runs.gate_results import Accuracy, Asked, Check, Comparison, Edit, Flip
from ..runs.stored import Interval
from .decision import decide_mean, detectable, level_at
from .looks import GateLook, gate_looks
from .paired import ACCURACIES, Hits, Paired

FLIPS_KEPT = 20
ROUNDING = 1e-3  # in a log-probability: float32 on another CPU differs by about 1e-4
NEAR_TIES = 0.01  # the share of trials that rounding may flip


@dataclass(frozen=True)
class Terms:
    margin: float
    comparisons: int = 1  # how many the whole gate makes
    unit: Literal["rows", "queries", "episodes"] = "queries"  # what is independent
    inputs: Mapping[str, str] = field(default_factory=dict)  # queries with the same input are one row
    edits: Sequence[Edit] = ()
    # If the examples were edited: the baseline's position for each of the candidate's, or None where it is new.
    partners: Sequence[int | None] | None = None


@dataclass(frozen=True)
class _Sweep:
    """One side's trials, in the order of the episodes."""

    clean: pd.DataFrame
    by_position: list[pd.DataFrame]

    @classmethod
    def of(cls, trials: pd.DataFrame, episodes: pd.Index) -> _Sweep:
        groups = [trials[trials.condition == "clean"]]
        groups += [group for _, group in trials[trials.condition == "corrupted"].groupby("position")]
        if len(groups) == 1:
            raise IclError("Nothing to compare: a run has no corrupted trials. Include the degradation finding.")
        for group in groups:
            if len(group) != len(episodes) or set(group.episode) != set(episodes):
                raise IclError("Some trials have no partner in the other run, or have two. Rerun both alike.")
        clean, *by_position = (group.set_index("episode").loc[episodes] for group in groups)
        return cls(clean, by_position)

    @property
    def hits(self) -> Hits:
        columns = [trials.correct.to_numpy(float) for trials in self.by_position]
        return Hits(self.clean.correct.to_numpy(float), np.column_stack(columns))


def compare(baseline: pd.DataFrame, candidate: pd.DataFrame, terms: Terms, look: GateLook | None = None) -> Comparison:
    """Compare the sweeps of one model on one task. Without a look, they are whole."""
    _refuse_unpaired(baseline, candidate, terms)
    episodes = pd.Index(candidate.episode.unique())
    look = look or gate_looks(len(episodes))[-1]
    before, now = _Sweep.of(baseline, episodes), _Sweep.of(candidate, episodes)
    if not before.clean.answer.map(fold).equals(now.clean.answer.map(fold)):
        raise IclError("The two runs expect different answers to the same queries. Make a new baseline.")
    rows = now.clean.query_id.map(lambda query: terms.inputs.get(query, query))
    paired = Paired(
        baseline=before.hits,
        candidate=now.hits,
        clusters=pd.factorize(episodes if terms.unit == "episodes" else rows)[0],
        classes=now.clean.rule.fillna(now.clean.answer).to_numpy(),
        partners=_partners(before, terms),
    )
    trial_pairs = {
        "clean": _side_by_side(before.clean, now.clean),
        "corrupted": pd.concat(
            _side_by_side(before.by_position[partner], trials)
            for partner, trials in zip(paired.partners, now.by_position, strict=True)
        ),
    }
    checks = [_check(paired, trial_pairs[condition], condition, terms, look) for condition in ACCURACIES]
    clean, corrupted = checks
    comparison = Comparison(
        baseline_model=baseline.model.iloc[0],
        margin=terms.margin,
        tests=terms.comparisons * len(ACCURACIES),
        unit=terms.unit,
        checks=checks,
        degradation=(clean.baseline - corrupted.baseline, clean.candidate - corrupted.candidate),
        rows=rows.nunique(),
        collapses=paired.collapses(terms.margin, terms.comparisons, look),
        rare_classes=[] if look.is_early else _rare_classes(paired),
        edits=list(terms.edits),
        asked=Asked(
            episodes=look.episodes,
            trials=len(candidate),
            of_trials=look.of_episodes * (1 + len(now.by_position)),
        ),
        level=level_at(look),
    )
    all_pairs = pd.concat(trial_pairs.values())
    if not comparison.edits and (all_pairs.prompt != all_pairs.prompt_before).any():
        comparison.edits = [Edit(what="The prompts are worded differently")]
    shows_change = comparison.edits or comparison.collapses or comparison.outcome == "fail"
    if not look.is_early and not shows_change and _is_unchanged(all_pairs):
        comparison.unchanged = True
        for check in comparison.checks:
            check.outcome, check.needed = "pass", None
    return comparison


def _refuse_unpaired(baseline: pd.DataFrame, candidate: pd.DataFrame, terms: Terms) -> None:
    if baseline.empty or candidate.empty:
        raise IclError(f"Nothing to compare: the {'baseline' if baseline.empty else 'candidate'} has no trials.")
    lone = set(baseline.id) ^ set(candidate.id)
    if lone and terms.partners is None:
        raise IclError(f"{len(lone)} trials have no partner in the other run. Rerun both alike.")
    if baseline.correct.isna().any() or candidate.correct.isna().any():
        raise IclError("Some trials have no outcome, so they can't be compared. Run them again.")


def _partners(baseline: _Sweep, terms: Terms) -> list[int]:
    """A new example is held against the baseline's costliest: it may not make the worst case worse."""
    if terms.partners is None:
        return list(range(len(baseline.by_position)))
    costliest = int(baseline.hits.by_position.mean(axis=0).argmin())
    return [costliest if partner is None else partner for partner in terms.partners]


def _side_by_side(baseline: pd.DataFrame, candidate: pd.DataFrame) -> pd.DataFrame:
    return candidate.join(baseline[["correct", "prediction", "logprobs", "prompt"]].add_suffix("_before"))


def _check(paired: Paired, trials: pd.DataFrame, condition: Accuracy, terms: Terms, look: GateLook) -> Check:
    drops, tests = paired.drops(condition), terms.comparisons * len(ACCURACIES)
    decision = decide_mean(drops, paired.clusters, terms.margin, tests, look)
    right_before, right_now = trials.correct_before.astype(bool), trials.correct.astype(bool)
    lost = trials[right_before & ~right_now]
    return Check(
        model=trials.model.iloc[0],
        task=trials.task.iloc[0],
        condition=condition,
        baseline=paired.baseline.accuracy(condition).mean(),
        candidate=paired.candidate.accuracy(condition).mean(),
        drop=Interval(**asdict(decision.drop)),
        outcome=decision.outcome,
        detectable=detectable(drops, paired.clusters, tests, look),
        needed=decision.needed,
        lost=len(lost),
        gained=(right_now & ~right_before).sum(),
        flips=_flips(lost),
    )


def _flips(lost: pd.DataFrame) -> list[Flip]:
    """Distinct queries, from the example and the class that lost most."""
    at_position = lost.groupby("position", dropna=False).id.transform("size").to_numpy()
    in_class = lost.groupby("answer").id.transform("size").to_numpy()
    shown = lost.iloc[np.lexsort((-in_class, -at_position))].drop_duplicates("query_id").head(FLIPS_KEPT)
    flips = []
    for trial in shown.astype(object).where(shown.notna(), None).itertuples():
        flips.append(
            Flip(
                query_id=trial.query_id,
                position=trial.position,
                prompt=trial.prompt,
                answer=trial.answer,
                baseline=trial.prediction_before,
                candidate=trial.prediction,
            )
        )
    return flips


def _rare_classes(paired: Paired) -> list[str]:
    if len(paired.members) > len(paired.classes) / 2:  # mostly distinct answers are no classes
        return []
    return sorted(label for label in paired.members if paired.is_rare(label))


def _is_unchanged(trials: pd.DataFrame) -> bool:
    """Equal replies don't show that, and nor do scores of minus infinity: many models give the same."""
    if (trials.correct != trials.correct_before).mean() > NEAR_TIES:
        return False
    scores_before: list[float | None] = []
    scores_now: list[float | None] = []
    for before, now in zip(trials.logprobs_before, trials.logprobs, strict=True):
        if not isinstance(before, dict) or not isinstance(now, dict) or before.keys() != now.keys():
            return False
        scores_before += before.values()
        scores_now += [now[continuation] for continuation in before]
    both = np.array([scores_before, scores_now], dtype=float)
    return bool(np.isfinite(both).all() and np.abs(both[0] - both[1]).max() <= ROUNDING)
