"""The requests that the lens, head scores and synergy share, so that no prompt is inspected twice."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from iclbench.errors import NotApplicable
from iclbench.models.requests import HeadMask, Inspect, Prompt, Readout
from iclbench.trials.episode import Episode, Trial, corruptions, sweep
from iclbench.trials.study import Study

WRONG_RULES = 3  # sensitivity averages over at most this many


def internals(study: Study, episodes: Sequence[Episode]) -> list[dict[str, np.ndarray]]:
    """For each episode, every part of `Inspect` that the model has, except the residual stream."""
    if not episodes or not all(episode.tells_rules_apart for episode in episodes):
        raise NotApplicable("Internals are read only on episodes whose right and corrupting answers differ.")
    if not study.model.backend.shape().attention_layers:
        return study.model.run(at_readout(study, episode, ("lens",)) for episode in episodes)
    requests = []
    for episode in episodes:
        requests += [at_readout(study, episode, ("lens", "attribution")), _attention_to_examples(study, episode)]
    results = study.model.run(requests)
    return [readout | attention for readout, attention in zip(results[::2], results[1::2], strict=True)]


def readout_kind(study: Study, episode: Episode) -> str:
    """A task without rules has no rule to name."""
    return study.settings.readout if episode.by_rule else "answer"


def at_readout(study: Study, episode: Episode, parts: tuple[str, ...], mask: HeadMask | None = None) -> Inspect:
    """The episode clean and corrupted at each position, at the token that the readout reads."""
    prompts = [study.prompt(trial) for trial in sweep([episode])]
    continuations: tuple[str, ...] = ()
    if readout_kind(study, episode) == "answer":
        readout = Readout("answer", (study.template.continued(episode.answer), study.template.continued(episode.rival)))
        # Under a mask, the same pass scores the candidates that ablation asks for.
        if mask and study.mode == "choice" and not study.template.has_turns:
            continuations = tuple(study.template.continued(candidate) for candidate in episode.candidates)
    else:
        rules = dict.fromkeys([str(episode.rule), str(episode.wrong_rule), *episode.by_rule])
        readout = Readout("rule-name", tuple(rules))
        question = study.wording.rule_question.format(rules=", ".join(episode.by_rule), input=episode.query)
        prompts = [_with_question(prompt, question) for prompt in prompts]
    return Inspect(prompts[0], tuple(prompts[1:]), parts, readout, mask=mask, continuations=continuations)


def _with_question(prompt: Prompt, question: str) -> Prompt:
    """The question takes the query's place. Its last line, such as `Answer:`, opens the reply."""
    asked, newline, prefill = question.rpartition("\n")
    *earlier, last = prompt.messages
    before = "" if earlier else last.content  # among turns, the last message is the query and nothing else
    return Prompt((*earlier, replace(last, content=before + asked + newline)), prefill)


def _attention_to_examples(study: Study, episode: Episode) -> Inspect:
    """The clean prompt, then each position corrupted under each wrong rule in turn."""
    other_rules = [rule for rule in episode.by_rule if rule not in (episode.rule, episode.wrong_rule)]
    versions = [episode]
    for rule in other_rules[: WRONG_RULES - 1]:
        demos = tuple(replace(demo, wrong=demo.by_rule[rule]) for demo in episode.demos)
        versions.append(replace(episode, demos=demos))
    variants = tuple(study.prompt(trial) for trial in corruptions(versions))
    examples = study.template.leading_to_answer(Trial(episode), chat=False).examples
    spans = tuple(examples[index] for index in episode.positions)
    return Inspect(study.prompt(Trial(episode)), variants, ("allocation", "sensitivity", "means"), spans=spans)


def by_query(values: np.ndarray, episodes: Sequence[Episode]) -> np.ndarray:
    """Average the first axis over each query's rollouts, which leaves independent rows."""
    ids = np.array([episode.query_id for episode in episodes])
    return np.stack([values[ids == query].mean(0) for query in dict.fromkeys(ids)])
