"""Learns one gain per head that makes a model resist a wrong example, and stays close to it on other text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import ceil
from pathlib import Path
from random import Random

import numpy as np

from iclbench.errors import NotApplicable
from iclbench.models.gains import Gains
from iclbench.models.model import Model
from iclbench.models.requests import HeadMask, Prompt, Score, Train
from iclbench.stats.intervals import Estimate, ratio
from iclbench.trials.episode import Demo, Episode, Trial, sweep
from iclbench.trials.settings import Settings
from iclbench.trials.study import Study
from iclbench.trials.trained import digest

from .heads import attention_layers

RATE, EPISODES_A_STEP = 0.015, 8  # at higher rates, or with fewer episodes, the gains follow noise
TRIES = 500  # draws for each usable training episode
SPARE_DRAWS = 1000  # episodes whose examples can stand in for held-out ones
REPORTED_PER_PICKING = 4  # queries that remedies are reported on, for each that one is picked on
FEWEST_HELD_OUT = 3


def neutral_text() -> tuple[list[str], list[str]]:
    """Paragraphs to train on, and others to measure perplexity on."""
    paragraphs = Path(__file__).with_name("neutral.txt").read_text(encoding="utf-8").splitlines()
    return paragraphs[:24], paragraphs[24:]


def held_out(study: Study) -> list[int]:
    """The queries that training never sees: the first, which a benchmark run asks, up to half of all."""
    settings, order = study.settings, study.sample.order
    wanted = max(sum(_sizes(settings)), settings.task_queries.get(study.task.name, settings.queries))
    return order[: min(wanted, len(order) // 2)]


def reporting_and_picking(study: Study) -> tuple[list[int], list[int]]:
    """Held-out queries to report remedies on, and others to pick one on. If there are too few, both shrink."""
    queries = held_out(study)
    if len(queries) < FEWEST_HELD_OUT:
        raise NotApplicable(f"{study.task.name} has too few queries to hold some out. Add rows.")
    reporting, picking = _sizes(study.settings)
    picking = min(picking, ceil(len(queries) / (REPORTED_PER_PICKING + 1)))
    return queries[:-picking][:reporting], queries[-picking:]


def _sizes(settings: Settings) -> tuple[int, int]:
    reporting = settings.repair_queries * settings.factor("repair_queries")
    return reporting, ceil(reporting / REPORTED_PER_PICKING)


def training_episodes(study: Study, count: int, purpose: str = "training") -> list[Episode]:
    """No held-out query is in them, as the query or as an example."""
    unseen = held_out(study)
    forbidden = {episode.query for episode in study.sample.drawn([(index, 0) for index in unseen])}
    random = Random(repr((study.settings.seed, purpose)))
    drawn = _random_episodes(study, study.sample.order[len(unseen) :], random)
    # A prompt of a dozen rows hardly ever misses all the held-out ones by luck, so those are replaced.
    spares = None
    if study.task.is_sample and not study.task.fixed_shots:
        spares = _SpareExamples(islice(drawn, SPARE_DRAWS), forbidden, study.task.labelled)
    episodes = []
    for episode in islice(drawn, count * TRIES):
        if spares:
            episode = spares.put_into(episode, random)
        if len(episode.candidates) > 1 and forbidden.isdisjoint(_inputs(episode)):
            episodes.append(episode)
        if len(episodes) == count:
            return episodes
    raise NotApplicable(f"{study.task.name} has too few rows to train on without its held-out queries. Add rows.")


def _random_episodes(study: Study, queries: Sequence[int], random: Random) -> Iterator[Episode]:
    while True:
        yield from study.sample.drawn([(random.choice(queries), random.randrange(1 << 30))])


def _inputs(episode: Episode) -> list[str]:
    return [episode.query, *(demo.input for demo in episode.demos)]


class _SpareExamples:
    """Examples that training may show, by what they can stand in for: one of the same class, or of the same rules."""

    def __init__(self, episodes: Iterable[Episode], forbidden: set[str], labelled: bool) -> None:
        self._forbidden, self._labelled = forbidden, labelled
        self._by_role: dict[object, dict[str, Demo]] = defaultdict(dict)
        for episode in episodes:
            for demo in episode.demos:
                if demo.input not in forbidden:
                    self._by_role[self._role(episode, demo)][demo.input] = demo

    def put_into(self, episode: Episode, random: Random) -> Episode:
        """A held-out example stays where there is no spare for it."""
        demos, used = list(episode.demos), set(_inputs(episode))
        for place, demo in enumerate(episode.demos):
            if demo.input not in self._forbidden:
                continue
            spares = [spare for text, spare in self._by_role[self._role(episode, demo)].items() if text not in used]
            if spares:
                spare = random.choice(spares)
                demos[place] = replace(spare, wrong=demo.wrong) if self._labelled else spare
                used.add(spare.input)
        return replace(episode, demos=tuple(demos))

    def _role(self, episode: Episode, demo: Demo) -> object:
        return demo.answer if self._labelled else (episode.rule, episode.wrong_rule)


def learn_gains(studies: Study | Sequence[Study], corrupted: bool = True) -> Gains:
    """Train on one model's tasks. Without `corrupted` this is the control: the same episodes, shown only clean."""
    studies = [studies] if isinstance(studies, Study) else studies
    model, settings = studies[0].model, studies[0].settings
    attention_layers(studies[0])  # refuses a model without heads
    total = settings.repair_steps * EPISODES_A_STEP
    episodes = [training_episodes(study, ceil(total / len(studies))) for study in studies]
    steps: list[list[Score]] = [[] for _ in range(settings.repair_steps)]
    random = Random(settings.seed)
    for number in range(total):
        turn, which = divmod(number, len(studies))  # the tasks take turns
        study, episode = studies[which], episodes[which][turn]
        answers = dict.fromkeys([episode.answer, *episode.candidates])  # the right one first
        # One trial from each episode: more episodes teach more than more positions of the same one.
        trial = random.choice(sweep([episode])) if corrupted else Trial(episode)
        continuations = tuple(study.template.continued(answer) for answer in answers)
        request = Score(study.prompt(trial), continuations, ends_turn=study.template.has_turns)
        steps[number // EPISODES_A_STEP].append(request)
    batches = tuple(tuple(step) for step in steps)
    [result] = model.run([Train(batches, tuple(neutral_text()[0]), RATE, settings.repair_closeness)])
    training = {"tasks": [study.task.name for study in studies], "corrupted": corrupted, "rate": RATE}
    training |= settings.model_dump(include={"seed", "repair_steps", "repair_closeness"})
    seen: set[str] = set()
    for study, trained in zip(studies, episodes, strict=True):
        seen |= _seen_queries(study, trained)
    return Gains(model=model.name, gains=result["gains"].tolist(), training=training, trained_on=sorted(seen))


def _seen_queries(study: Study, episodes: Sequence[Episode]) -> set[str]:
    """Digests of every input that training showed with its answer, and of the id of each query that asks for one."""
    inputs = {text for episode in episodes for text in _inputs(episode)}
    seen = {digest(text) for text in inputs}
    for index, query in enumerate(study.task.queries):
        if study.sample.drawn([(index, 0)])[0].query in inputs:
            seen.add(digest(query))
    return seen


def as_mask(model: Model, gains: Gains) -> HeadMask:
    """The gains as an intervention, which needs no second copy of the model."""
    heads = model.backend.shape().heads
    return HeadMask(tuple(heads), gains=tuple(gains.gains[head.layer][head.index] for head in heads))


def perplexity_change(model: Model, mask: HeadMask) -> Estimate:
    """The relative change under an intervention, on neutral text that no training has seen."""
    paragraphs = neutral_text()[1]
    before = np.ravel(model.run(Score(Prompt.of(""), (text,)) for text in paragraphs))
    after = np.ravel(model.run(Score(Prompt.of(""), (text,), mask) for text in paragraphs))
    lengths = [len(tokens) for tokens in model.backend.encoder.encode(paragraphs, chat=True)]
    nats = ratio(before - after, lengths)
    value, low, high = np.expm1(np.array([nats.value, nats.low, nats.high], dtype=float))
    return Estimate(value, low, high, nats.n)
