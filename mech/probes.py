"""Linear probes on the last prompt token: is a rule present among the demonstrations?"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from random import Random
from typing import Any

import numpy as np
import pandas as pd

from iclbench.errors import NotApplicable
from iclbench.models.requests import Inspect, Prompt
from iclbench.trials.episode import Episode, Trial
from iclbench.trials.study import Study

MOST_RULES = 3
TEST_SHARE = 4  # one query in this many is held out


@dataclass(frozen=True)
class Probes:
    """Both tables hold only queries that no probe was trained on."""

    tests: pd.DataFrame  # probe (residual, shuffled labels, token counts), rule, layer, query, belief, correct
    confidence: pd.DataFrame  # query, prompt (clean, corrupted), layer, rule (right, corrupting), probability


def train_probes(study: Study) -> Probes:
    """One L1 logistic probe per rule and layer, with its two controls."""
    layers = study.model.backend.shape().layers
    rules, train, test = _pools(study)
    random, size = Random(study.settings.seed), study.settings.probe_prompts
    sets = {
        rule: [
            _examples(study, pool, count, rule, rules, random)
            for pool, count in ((train, size - size // TEST_SHARE), (test, size // TEST_SHARE))
        ]
        for rule in rules
    }
    pairs = _pairs(study, test, max(8, size // 6), rules, random)
    everything = [prompt for parts in sets.values() for part in parts for prompt in part.text] + list(pairs.text)
    results = study.model.run(Inspect(prompt, (), ("residual",)) for prompt in everything)
    residual = {prompt: result["residual"][0] for prompt, result in zip(everything, results, strict=True)}
    tests, confidence = [], []
    for rule, (fit, held) in sets.items():
        shown = pairs[pairs.probed == rule]
        counts = _token_counts(study, [*fit.text, *held.text])
        by_tokens = _fit(counts[: len(fit)], fit.present)(counts[len(fit) :])
        shuffled = np.random.default_rng(study.settings.seed).permutation(fit.present)
        for layer in range(layers):
            known, new, paired = (np.array([residual[p][layer] for p in part.text]) for part in (fit, held, shown))
            probe = _fit(known, fit.present)
            for name, values in (
                ("residual", probe(new)),
                ("shuffled labels", _fit(known, shuffled)(new)),
                ("token counts", by_tokens),
            ):
                belief = np.where(held.present, values, 1 - values)  # in the true label
                columns = {"probe": name, "rule": rule, "layer": layer, "query": held["query"], "belief": belief}
                tests.append(pd.DataFrame({**columns, "correct": (np.sign(belief - 0.5) + 1) / 2}))
            confidence.append(shown[["query", "prompt", "rule"]].assign(layer=layer, probability=probe(paired)))
    return Probes(pd.concat(tests, ignore_index=True), pd.concat(confidence, ignore_index=True))


def _pools(study: Study) -> tuple[list[str], list[int], list[int]]:
    """The rules, and the queries for training and for testing. Queries with the same text stay together."""
    design = study.sample
    episodes = design.drawn([(index, 0) for index in design.order[:2000]])
    rules = list(episodes[0].by_rule)[:MOST_RULES]
    if len(rules) < 2:
        raise NotApplicable(
            f"Probes look for a rule, and {study.task.name} has none. Give a table with a column per rule."
        )
    by_text: dict[str, list[int]] = {}
    for index, episode in zip(design.order, episodes, strict=False):
        if set(rules) <= set(episode.by_rule):
            by_text.setdefault(episode.query, []).append(index)
    groups = [indices[0] for indices in by_text.values()]
    if len(groups) < 2 * TEST_SHARE:
        raise NotApplicable(f"{study.task.name} has {len(groups)} distinct queries, too few to test probes on.")
    return rules, [index for at, index in enumerate(groups) if at % TEST_SHARE], groups[::TEST_SHARE]


def _episodes(study: Study, pool: list[int], count: int, random: Random) -> list[Episode]:
    start = random.randrange(len(pool))
    return study.sample.drawn(
        [(index, random.randrange(1 << 30)) for index in islice(cycle(pool), start, start + count)]
    )


def _under(study: Study, episode: Episode, rules: Sequence[str]) -> Prompt:
    """The prompt with each demonstration answered under its own rule."""
    demos = tuple(replace(demo, answer=demo.by_rule[rule]) for demo, rule in zip(episode.demos, rules, strict=True))
    return study.prompt(Trial(replace(episode, demos=demos)))


def _examples(study: Study, pool: list[int], count: int, rule: str, rules: list[str], random: Random) -> pd.DataFrame:
    """Half without the rule; the rest with it in 1, 2, … all of the demonstrations, equally often."""
    shots, others = study.sample.shots[0], [other for other in rules if other != rule]
    uses = [(at // 2 % shots + 1) * (at % 2) for at in range(count)]
    rows = []
    for episode, used in zip(_episodes(study, pool, count, random), random.sample(uses, count), strict=True):
        shown = random.sample([rule] * used + random.choices(others, k=shots - used), shots)
        rows.append((episode.query, _under(study, episode, shown), used > 0))
    return pd.DataFrame(rows, columns=["query", "text", "present"])


def _pairs(study: Study, pool: list[int], count: int, rules: list[str], random: Random) -> pd.DataFrame:
    """Clean prompts and their twins with one wrong demonstration, for the right and the corrupting rule's probe."""
    rows = []
    contrasts = cycle([(right, wrong) for right in rules for wrong in rules if right != wrong])
    for episode, (right, wrong) in zip(_episodes(study, pool, -(-count // 6) * 6, random), contrasts, strict=False):
        shots = len(episode.demos)
        versions = {"clean": [right] * shots, "corrupted": random.sample([wrong] + [right] * (shots - 1), shots)}
        for name, shown in versions.items():
            prompt = _under(study, episode, shown)
            rows += [(episode.query, prompt, name, "right", right), (episode.query, prompt, name, "corrupting", wrong)]
    return pd.DataFrame(rows, columns=["query", "text", "prompt", "rule", "probed"])


def _token_counts(study: Study, prompts: Sequence[Prompt]) -> np.ndarray:
    rows = [pd.Series(study.model.backend.encoder.prompt(prompt)).value_counts() for prompt in prompts]
    return pd.DataFrame(rows).fillna(0).sort_index(axis=1).to_numpy()


def _fit(features: np.ndarray, labels: Any) -> Callable[[np.ndarray], np.ndarray]:
    """From features to the probability that the rule is present. The scaling sees the training part alone."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    centre, spread = features.mean(0), features.std(0) + 1e-6
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        probe = LogisticRegression(l1_ratio=1, solver="liblinear", random_state=0).fit(
            (features - centre) / spread, labels
        )
    return lambda new: probe.predict_proba((new - centre) / spread)[:, 1]
