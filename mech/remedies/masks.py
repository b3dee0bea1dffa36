"""Paper A's remedy: mask the top heads of each kind."""

from collections.abc import Sequence

from iclbench.trials.episode import Trial
from iclbench.trials.study import Study

from ..ablation import Masks
from ..heads import KINDS, head_scores
from ..repair import training_episodes
from . import Arm, Remedy


def arms(study: Study, trials: Sequence[Trial]) -> list[Arm]:
    drawn = training_episodes(study, study.settings.head_queries, "heads")
    episodes = [episode for episode in drawn if episode.tells_rules_apart]
    masks = Masks(study, head_scores(study, episodes))
    result = []
    for kind in KINDS:
        mask = masks.top(kind)
        masked = [trial.masked(mask) for trial in trials]
        result.append(Arm(f"{kind} mask", f"{len(episodes)} episodes, once", masked, mask=mask))
    return result


REMEDY = Remedy("masks", arms, order=20)
