"""Learns one gain per head that makes a model resist a wrong example, and stays close to it on other text."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from random import Random

import numpy as np

from iclbench.errors import NotApplicable
from iclbench.models.gains import Gains
from iclbench.models.model import Model
from iclbench.models.requests import HeadMask, Prompt, Score, Train
from iclbench.stats.intervals import Estimate, ratio
from iclbench.trials.episode import Episode, Trial, sweep
from iclbench.trials.study import Study

from .heads import attention_layers

RATE, EPISODES_A_STEP = 0.015, 8  # at higher rates, or with fewer episodes, the gains follow noise
TRIES = 500  # draws for each usable training episode


def neutral_text() -> tuple[list[str], list[str]]:
    """Paragraphs to train on, and others to measure perplexity on."""
    paragraphs = Path(__file__).with_name("neutral.txt").read_text(encoding="utf-8").splitlines()
    return paragraphs[:24], paragraphs[24:]


def held_out(study: Study) -> list[int]:
    """The queries that training never sees: the first, which a benchmark run asks, up to half of all."""
    settings, order = study.settings, study.sample.order
    wanted = max(settings.repair_queries, settings.task_queries.get(study.task.name, settings.queries))
    return order[: min(wanted, len(order) // 2)]


def training_episodes(study: Study, count: int, purpose: str = "training") -> list[Episode]:
    """No held-out query is in them, as the query or as an example."""
    design, unseen = study.sample, held_out(study)
    forbidden = {episode.query for episode in design.drawn([(index, 0) for index in unseen])}
    random, rest = Random(repr((study.settings.seed, purpose))), design.order[len(unseen) :]
    drawn = (design.drawn([(random.choice(rest), random.randrange(1 << 30))])[0] for _ in range(count * TRIES))
    usable = (
        e for e in drawn if len(e.candidates) > 1 and forbidden.isdisjoint([e.query, *(d.input for d in e.demos)])
    )
    if len(episodes := list(islice(usable, count))) < count:
        raise NotApplicable(f"{study.task.name} has too few rows to train on without its held-out queries. Add rows.")
    return episodes


def learn_gains(studies: Study | Sequence[Study], corrupted: bool = True) -> Gains:
    """Train on one model's tasks. Without `corrupted` this is the control: the same episodes, shown only clean."""
    studies = [studies] if isinstance(studies, Study) else studies
    model, settings = studies[0].model, studies[0].settings
    attention_layers(studies[0])
    total = settings.repair_steps * EPISODES_A_STEP
    sources = [(study, iter(training_episodes(study, -(-total // len(studies))))) for study in studies]
    steps: list[list[Score]] = [[] for _ in range(settings.repair_steps)]
    random = Random(settings.seed)
    for number, (study, episodes) in enumerate(islice(cycle(sources), total)):
        episode = next(episodes)
        answers = tuple(map(study.template.continued, dict.fromkeys([episode.answer, *episode.candidates])))
        # One trial from each episode: more episodes teach more than more positions of the same one.
        trial = random.choice(sweep([episode])) if corrupted else Trial(episode)
        steps[number // EPISODES_A_STEP].append(Score(study.prompt(trial), answers))
    [result] = model.run([Train(tuple(map(tuple, steps)), tuple(neutral_text()[0]), RATE, settings.repair_closeness)])
    training = {"tasks": [study.task.name for study in studies], "corrupted": corrupted, "rate": RATE}
    training |= settings.model_dump(include={"seed", "repair_steps", "repair_closeness"})
    return Gains(model=model.name, gains=result["gains"].tolist(), training=training)


def as_mask(model: Model, gains: Gains) -> HeadMask:
    """The gains as an intervention, which needs no second copy of the model."""
    heads = model.backend.shape().heads
    return HeadMask(tuple(heads), gains=tuple(gains.gains[head.layer][head.index] for head in heads))


def perplexity_change(model: Model, mask: HeadMask) -> Estimate:
    """The relative change under an intervention, on neutral text that no training has seen."""
    paragraphs = neutral_text()[1]
    before, after = (np.ravel(model.run(Score(Prompt.of(""), (text,), m) for text in paragraphs)) for m in (None, mask))
    nats = ratio(before - after, [len(tokens) for tokens in model.backend.encoder.encode(paragraphs, chat=True)])
    return replace(nats, **{name: np.expm1(getattr(nats, name)) for name in ("value", "low", "high")})
