"""The requests that the lens, head scores and synergy share, so that no prompt is inspected twice."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from zlib import crc32

import numpy as np

from iclbench.errors import NotApplicable
from iclbench.models.requests import HeadMask, Inspect, Prompt, Readout
from iclbench.trials.episode import Episode, Trial, corruptions
from iclbench.trials.sample import cluster_of
from iclbench.trials.study import Study

WRONG_RULES = 3  # sensitivity averages over at most this many
UNRELATED = (" banana", " window", " violin", " cloud", " pepper", " uncle", " harbor", " ticket", " forest", " pencil")


def internals(study: Study, episodes: Sequence[Episode]) -> list[dict[str, np.ndarray]]:
    """For each episode, all that `Inspect` has on heads. `unrelated` is attribution to such a word."""
    results = study.model.run(_about_heads(study, episodes))
    merged = []
    for readout, unrelated, attention in zip(results[::3], results[1::3], results[2::3], strict=True):
        merged.append(readout | attention | {"unrelated": unrelated["attribution"]})
    return merged


def inspect_lens_with_heads(study: Study, episodes: Sequence[Episode]) -> None:
    """Ahead of their use: they read the same prompts, and so are cheapest together."""
    study.model.run([*_about_heads(study, episodes), *(at_readout(study, episode, ("lens",)) for episode in episodes)])


def _about_heads(study: Study, episodes: Sequence[Episode]) -> list[Inspect]:
    requests = []
    for episode in episodes:
        of_answer = at_readout(study, episode, ("attribution",))
        assert of_answer.readout
        word = UNRELATED[crc32(f"{episode.query_id}#{episode.rollout}".encode()) % len(UNRELATED)]
        of_word = replace(of_answer, readout=replace(of_answer.readout, instead=word))
        requests += [of_answer, of_word, _attention_to_examples(study, episode, _corrupted_under_each_rule(episode))]
    return requests


def placebo_internals(study: Study, episodes: Sequence[Episode]) -> list[dict[str, np.ndarray]]:
    """The same about heads, with each example in turn swapped for another right one, and none made wrong."""
    requests = []
    for episode in episodes:
        swapped = []
        for index, spare in zip(episode.positions, cycle(study.sample.spare_examples(episode)), strict=False):
            demos = (*episode.demos[:index], spare, *episode.demos[index + 1 :])
            swapped.append(Trial(replace(episode, demos=demos)))
        requests.append(at_readout(study, episode, ("attribution",), variants=swapped))
        requests.append(_attention_to_examples(study, episode, swapped))
    results = study.model.run(requests)
    return [readout | attention for readout, attention in zip(results[::2], results[1::2], strict=True)]


def readout_kind(study: Study, episode: Episode) -> str:
    """A task without rules has no rule to name."""
    return study.settings.readout if episode.by_rule else "answer"


def readout_prompt(study: Study, trial: Trial) -> Prompt:
    """The trial's prompt, or under `rule-name` its examples and the question about their rule."""
    prompt, episode = study.prompt(trial), trial.episode
    if readout_kind(study, episode) == "answer":
        return prompt
    question = study.wording.rule_question.format(rules=", ".join(episode.by_rule), input=episode.query)
    return _with_question(prompt, question)


def at_readout(
    study: Study,
    episode: Episode,
    parts: tuple[str, ...],
    mask: HeadMask | None = None,
    variants: Sequence[Trial] = (),
) -> Inspect:
    """The clean episode and its variants, by default corrupted at each position, at the readout's token."""
    if not episode.tells_rules_apart:
        raise NotApplicable("Internals are read only on episodes whose right and corrupting answers differ.")
    prompts = [readout_prompt(study, trial) for trial in (Trial(episode), *(variants or corruptions([episode])))]
    continuations: tuple[str, ...] = ()
    if readout_kind(study, episode) == "answer":
        readout = Readout("answer", (study.template.continued(episode.answer), study.template.continued(episode.rival)))
        # Under a mask, the same pass scores the candidates that ablation asks for.
        if mask and study.mode == "choice" and not study.template.has_turns:
            continuations = tuple(study.template.continued(candidate) for candidate in episode.candidates)
    else:
        readout = Readout(
            "rule-name", tuple(dict.fromkeys([str(episode.rule), str(episode.wrong_rule), *episode.by_rule]))
        )
    return Inspect(prompts[0], tuple(prompts[1:]), parts, readout, mask=mask, continuations=continuations)


def _with_question(prompt: Prompt, question: str) -> Prompt:
    """The question takes the query's place. Its last line, such as `Answer:`, opens the reply."""
    asked, newline, prefill = question.rpartition("\n")
    *earlier, last = prompt.messages
    before = "" if earlier else last.content  # among turns, the last message is the query and nothing else
    return Prompt((*earlier, replace(last, content=before + asked + newline)), prefill)


def _corrupted_under_each_rule(episode: Episode) -> list[Trial]:
    other_rules = [rule for rule in episode.by_rule if rule not in (episode.rule, episode.wrong_rule)]
    versions = [episode]
    for rule in other_rules[: WRONG_RULES - 1]:
        demos = tuple(replace(demo, wrong=demo.by_rule[rule]) for demo in episode.demos)
        versions.append(replace(episode, demos=demos))
    return corruptions(versions)


def _attention_to_examples(study: Study, episode: Episode, variants: Sequence[Trial]) -> Inspect:
    examples = study.template.leading_to_answer(Trial(episode), chat=False).examples
    spans = tuple(examples[index] for index in episode.positions)
    prompts = tuple(study.prompt(trial) for trial in variants)
    return Inspect(study.prompt(Trial(episode)), prompts, ("allocation", "sensitivity", "means"), spans=spans)


def by_query(values: np.ndarray, episodes: Sequence[Episode]) -> np.ndarray:
    """Average the first axis over each query's rollouts."""
    return _averaged(values, [episode.query_id for episode in episodes])


def by_cluster(values: np.ndarray, episodes: Sequence[Episode]) -> np.ndarray:
    """Average the first axis over each cluster's episodes, which leaves independent rows."""
    return _averaged(values, [cluster_of(episode) for episode in episodes])


def _averaged(values: np.ndarray, groups: list[str]) -> np.ndarray:
    names = np.array(groups)
    return np.stack([values[names == group].mean(0) for group in dict.fromkeys(groups)])
