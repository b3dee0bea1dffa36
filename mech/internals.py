"""The requests that the lens, head scores and synergy share, so that no prompt is inspected twice."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from iclbench.errors import NotApplicable
from iclbench.models.requests import HeadMask, Inspect, Prompt, Readout
from iclbench.trials.episode import Episode, Trial, corruptions, sweep
from iclbench.trials.study import Study

WRONG_RULES = 3  # sensitivity averages over at most this many


def readout_kind(study: Study, episode: Episode) -> str:
    """A task without rules has no rule to name."""
    return study.settings.readout if episode.by_rule else "answer"


def readout(study: Study, episode: Episode) -> Readout:
    if readout_kind(study, episode) == "answer":
        return Readout("answer", tuple(map(study.template.continued, (episode.answer, episode.rival))))
    return Readout("rule-name", tuple(dict.fromkeys(map(str, [episode.rule, episode.wrong_rule, *episode.by_rule]))))


def reading(study: Study, episode: Episode, parts: tuple[str, ...], mask: HeadMask | None = None) -> Inspect:
    """The episode clean and corrupted at each position, at the token where the readout is read."""
    read = readout(study, episode)
    prompts = [study.prompt(trial) for trial in sweep([episode])]
    if read.kind == "rule-name":
        question = study.wording.rule_question.format(rules=", ".join(episode.by_rule), input=episode.query)
        asked, newline, lead = question.rpartition("\n")
        prompts = [
            Prompt((replace(p.messages[0], content=p.messages[0].content + asked + newline),), lead) for p in prompts
        ]
    # Under a mask, the same pass scores the candidates that ablation asks for.
    scored = episode.candidates if mask and read.kind == "answer" and study.mode == "choice" else ()
    return Inspect(prompts[0], tuple(prompts[1:]), parts, read, (), mask, tuple(map(study.template.continued, scored)))


def _attending(study: Study, episode: Episode) -> Inspect:
    """The clean prompt, then each position corrupted under each wrong rule in turn."""
    others = [rule for rule in episode.by_rule if rule not in (episode.rule, episode.wrong_rule)][: WRONG_RULES - 1]
    versions = [replace(episode, demos=tuple(replace(d, wrong=d.by_rule[r]) for d in episode.demos)) for r in others]
    variants = [study.prompt(trial) for trial in corruptions([episode, *versions])]
    spans = study.template.leading_to_answer(Trial(episode), chat=False).examples
    parts = ("allocation", "sensitivity", "means")
    return Inspect(
        study.prompt(Trial(episode)), tuple(variants), parts, spans=tuple(spans[at] for at in episode.positions)
    )


def internals(study: Study, episodes: Sequence[Episode]) -> list[dict[str, np.ndarray]]:
    """For each episode, every part of `Inspect` that the model has, except the residual stream."""
    if not episodes or not all(episode.tells_rules_apart for episode in episodes):
        raise NotApplicable(
            "Internals are read on episodes whose right and corrupting answers differ: see `tells_rules_apart`."
        )
    if not study.model.backend.shape().attention_layers:
        return study.model.run(reading(study, episode, ("lens",)) for episode in episodes)
    pairs = [(reading(study, episode, ("lens", "attribution")), _attending(study, episode)) for episode in episodes]
    results = study.model.run(request for pair in pairs for request in pair)
    return [first | second for first, second in zip(results[::2], results[1::2], strict=True)]


def by_query(values: np.ndarray, episodes: Sequence[Episode]) -> np.ndarray:
    """Average the first axis over each query's rollouts, which leaves independent rows."""
    ids = np.array([episode.query_id for episode in episodes])
    return np.stack([values[ids == query].mean(0) for query in dict.fromkeys(ids)])
