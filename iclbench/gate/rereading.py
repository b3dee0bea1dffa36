"""Format 1 read replies by other rules. Its replies are read again, so that a gate never mixes two scorers."""

from dataclasses import replace

from ..models.backend import Backend
from ..models.model import Model
from ..models.requests import Generation
from ..models.spec import Spec
from ..runs.run import Run
from ..trials.episode import Trial
from ..trials.sample import Sample
from ..trials.study import Study
from .side import Side


def needs_rereading(run: Run, side: Side) -> bool:
    """A judge's verdicts stand, as no scorer had a part in them."""
    return run.results.format == 1 and side.mode == "generate" and not run.settings.judge


def reread(side: Side, sample: Sample) -> Side:
    """The side as the sample's task and scorer read it. No model is asked."""
    episodes = {f"{episode.query_id}#{episode.rollout}": episode for episode in sample.episodes()}
    trials = side.trials[side.trials.episode.isin(episodes)]
    # Only a chat prompt asked for a tagged answer.
    chat = "true" if "<answer>" in trials.prompt.iloc[0] else "false"
    nobody = Model(Backend(Spec("stored", "replies", {"chat": chat})))
    answering = Study(nobody, sample.task, sample.settings.updated(mode="generate")).answering
    questions = {name: answering.request(Trial(episode)) for name, episode in episodes.items()}
    replies = []
    for trial in trials.itertuples():
        replies.append(Generation(trial.reply if isinstance(trial.reply, str) else None, trial.status == "cut_off"))
    answers = answering.read([questions[name] for name in trials.episode], replies)
    updated = side.trials.astype({"prediction": object})
    updated.loc[trials.index, "prediction"] = [answer.prediction for answer in answers]
    updated.loc[trials.index, "correct"] = [answer.correct for answer in answers]
    updated.loc[trials.index, "status"] = [answer.status for answer in answers]
    return replace(side, trials=updated)
