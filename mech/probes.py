"""Linear probes on the last prompt token: is a rule present among the examples?"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from random import Random
from typing import Any

import numpy as np
import pandas as pd

from iclbench.errors import NotApplicable
from iclbench.models.requests import Inspect, Prompt
from iclbench.stats.looks import FEWEST_CLUSTERS
from iclbench.trials.episode import Episode, Trial
from iclbench.trials.study import Study

from .internals import readout_prompt

MOST_RULES = 3
TEST_SHARE = 4  # one query in this many is held out
MOST_QUERIES = 2000


@dataclass(frozen=True)
class Probes:
    """Both tables hold only queries that no probe was trained on."""

    tests: pd.DataFrame  # probe (residual, shuffled labels, token counts), rule, layer, query, belief, correct
    confidence: pd.DataFrame  # query, prompt (clean, corrupted), layer, rule (right, corrupting), probability,
    # and by_tokens: the same from the probe on token counts


@dataclass(frozen=True)
class ProbeData:
    """The prompts that probes are trained and tested on, and what the model made of them."""

    training: dict[str, pd.DataFrame]  # for each rule: query, text (the prompt), present
    testing: dict[str, pd.DataFrame]
    twins: pd.DataFrame  # query, text, prompt (clean, corrupted), rule (right, corrupting), probed (that rule's name)
    residual: dict[Prompt, np.ndarray]  # [layer, width]
    tokens: dict[Prompt, Sequence[int]]
    seed: int


def train_probes(study: Study) -> Probes:
    """One L1 logistic probe per rule and layer, with its two controls."""
    return fit_probes(collect_probe_data(study))


def collect_probe_data(study: Study) -> ProbeData:
    encoder = study.model.backend.encoder
    rules, training_queries, testing_queries = _split_queries(study)
    size = study.settings.probe_prompts
    # The probes are trained once. What grows from look to look is the number of prompts that they are tested on.
    grown = len(study.sample.for_internals()) // study.sample.rollouts
    tests, contrasts = max(size // TEST_SHARE, grown // 2), max(size // 6, 2 * grown, FEWEST_CLUSTERS)
    training, testing, prompts = {}, {}, []
    for rule in rules:
        training[rule] = _labelled_prompts(study, training_queries, size - size // TEST_SHARE, rule, rules)
        testing[rule] = _labelled_prompts(study, testing_queries, tests, rule, rules)
        prompts += [*training[rule].text, *testing[rule].text]
    twins = _twins(study, testing_queries, contrasts, rules)
    prompts += list(twins.text)
    results = study.model.run(Inspect(prompt, (), ("residual",)) for prompt in prompts)
    residual = {prompt: result["residual"][0] for prompt, result in zip(prompts, results, strict=True)}
    tokens: dict[Prompt, Sequence[int]] = {prompt: encoder.prompt(prompt) for prompt in residual}
    return ProbeData(training, testing, twins, residual, tokens, study.settings.seed)


def fit_probes(data: ProbeData) -> Probes:
    def residuals(table: pd.DataFrame) -> np.ndarray:
        """[prompt, layer, width]"""
        return np.array([data.residual[prompt] for prompt in table.text]).reshape(len(table), *shape)

    shape = next(iter(data.residual.values())).shape
    tests, confidence = [], []
    for rule, training in data.training.items():
        testing, twins = data.testing[rule], data.twins[data.twins.probed == rule]
        counts = _token_counts([data.tokens[prompt] for prompt in (*training.text, *testing.text, *twins.text)])
        from_tokens = _fit(counts[: len(training)], training.present)(counts[len(training) :])
        by_tokens, twins_by_tokens = np.split(from_tokens, [len(testing)])
        shuffled = np.random.default_rng(data.seed).permutation(training.present)
        seen, unseen, of_twins = residuals(training), residuals(testing), residuals(twins)
        for layer in range(shape[0]):
            probe = _fit(seen[:, layer], training.present)
            probabilities = {
                "residual": probe(unseen[:, layer]),
                "shuffled labels": _fit(seen[:, layer], shuffled)(unseen[:, layer]),
                "token counts": by_tokens,
            }
            for name, probability in probabilities.items():
                belief = np.where(testing.present, probability, 1 - probability)  # in the true label
                correct = (np.sign(belief - 0.5) + 1) / 2  # an undecided probe is half right
                where = {"probe": name, "rule": rule, "layer": layer, "query": testing["query"]}
                tests.append(pd.DataFrame({**where, "belief": belief, "correct": correct}))
            confidence.append(
                twins[["query", "prompt", "rule"]].assign(
                    layer=layer, probability=probe(of_twins[:, layer]), by_tokens=twins_by_tokens
                )
            )
    return Probes(pd.concat(tests, ignore_index=True), pd.concat(confidence, ignore_index=True))


def _split_queries(study: Study) -> tuple[list[str], list[int], list[int]]:
    """The rules, and the queries for training and for testing. A text that is asked under several rules comes once."""
    indices = study.sample.order[:MOST_QUERIES]
    episodes = study.sample.drawn([(index, 0) for index in indices])
    rules = list(episodes[0].by_rule)[:MOST_RULES]
    if len(rules) < 2:
        raise NotApplicable(
            f"Probes look for a rule, and {study.task.name} has none. Give a table with a column per rule."
        )
    first_with_text: dict[str, int] = {}
    for index, episode in zip(indices, episodes, strict=True):
        if set(rules) <= set(episode.by_rule):
            first_with_text.setdefault(episode.query, index)
    queries = list(first_with_text.values())
    if len(queries) < 2 * TEST_SHARE:
        raise NotApplicable(f"{study.task.name} has {len(queries)} distinct queries, too few to test probes on.")
    return rules, [index for place, index in enumerate(queries) if place % TEST_SHARE], queries[::TEST_SHARE]


def _draw(study: Study, queries: list[int], number: int, purpose: str) -> tuple[Episode, Random]:
    """The queries take turns, each time with new examples. Asking for more prompts changes none of the earlier ones."""
    random = Random(repr((study.settings.seed, purpose, number)))
    [episode] = study.sample.drawn([(queries[number % len(queries)], random.randrange(1 << 30))])
    return episode, random


def _prompt_under(study: Study, episode: Episode, rules: Sequence[str]) -> Prompt:
    """Each example is answered under its own rule."""
    demos = tuple(replace(demo, answer=demo.by_rule[rule]) for demo, rule in zip(episode.demos, rules, strict=True))
    return readout_prompt(study, Trial(replace(episode, demos=demos)))


def _labelled_prompts(study: Study, queries: list[int], count: int, rule: str, rules: list[str]) -> pd.DataFrame:
    """Half without the rule; the rest with it in 1, 2, … all of the examples, equally often."""
    shots, others = study.sample.shots[0], [other for other in rules if other != rule]
    uses: list[int] = []
    order = Random(repr((study.settings.seed, rule, len(queries))))
    while len(uses) < count:  # shuffled, so that no query always comes with the rule
        for used in order.sample(range(1, shots + 1), shots):
            uses += order.sample([0, used], 2)
    rows = []
    for number, used in enumerate(uses[:count]):
        episode, random = _draw(study, queries, number * len(rules) + rules.index(rule), "probe")
        shown = random.sample([rule] * used + random.choices(others, k=shots - used), shots)
        rows.append((episode.query, _prompt_under(study, episode, shown), used > 0))
    return pd.DataFrame(rows, columns=["query", "text", "present"])


def _twins(study: Study, queries: list[int], count: int, rules: list[str]) -> pd.DataFrame:
    """Clean prompts and their twins with one wrong example, for the right and the corrupting rule's probe."""
    contrasts, rows = list(permutations(rules, 2)), []
    for number in range(count):
        episode, random = _draw(study, queries, number, "twins")
        (right, wrong), shots = contrasts[number % len(contrasts)], len(episode.demos)
        versions = {"clean": [right] * shots, "corrupted": random.sample([wrong] + [right] * (shots - 1), shots)}
        for name, shown in versions.items():
            prompt = _prompt_under(study, episode, shown)
            rows += [(episode.query, prompt, name, "right", right), (episode.query, prompt, name, "corrupting", wrong)]
    return pd.DataFrame(rows, columns=["query", "text", "prompt", "rule", "probed"])


def _token_counts(prompts: Sequence[Sequence[int]]) -> np.ndarray:
    """[prompt, token]"""
    rows = [pd.Series(tokens).value_counts() for tokens in prompts]
    return pd.DataFrame(rows).fillna(0).sort_index(axis=1).to_numpy()


def _fit(features: np.ndarray, labels: Any) -> Callable[[np.ndarray], np.ndarray]:
    """From features to the probability that the rule is present. The scaling sees the training part alone."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    probe = make_pipeline(StandardScaler(), LogisticRegression(l1_ratio=1, solver="newton-cd", random_state=0))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        probe.fit(features, labels)
    return lambda new: probe.predict_proba(new)[:, 1]
