"""Trials to requests, and their results to records."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..models.model import Model
from ..models.requests import Generate, Generation, HeadMask, Prompt, Request, Score
from .episode import Trial
from .extraction import extract, normal, without_thinking
from .judge import judge_replies
from .record import Record
from .settings import Settings
from .task import Task
from .wording import Rendered, Wording


@dataclass(frozen=True)
class Asker:
    model: Model
    task: Task
    settings: Settings
    judge: Model | None = None

    @property
    def wording(self) -> Wording:
        return (self.settings.layout == "paper" and self.task.paper_wording) or self.task.wording

    def render(self, trial: Trial, ask: str = "") -> Rendered:
        return self.wording.render(trial.shown, trial.episode.query, trial.warned, ask)

    def prompt(self, trial: Trial) -> Prompt:
        """The prompt that the answer follows directly."""
        text = self.render(trial)
        return Prompt(text.context, text.query, self.model.uses_chat("choice"))

    def request(self, trial: Trial) -> tuple[Score | Generate, Rendered]:
        settings, wording, candidates = self.settings, self.wording, trial.episode.candidates
        if settings.mode == "choice":
            return Score(self.prompt(trial), tuple(map(wording.continued, candidates))), self.render(trial)
        if not self.model.uses_chat("generate"):  # raw text takes no orders: it goes on with the line
            text = self.render(trial)
            return Generate(Prompt(text.context, text.query), settings.max_tokens, ("\n",)), text
        ask = wording.answer_format.format(choices=", ".join(sorted(candidates)))
        text = self.render(trial, f"{wording.reasoning} {ask}" if settings.reasoning else ask)
        prompt = Prompt(text.context + text.query, chat=True)
        return Generate(prompt, settings.max_tokens, thinking=settings.thinking), text

    def ask(self, work: Sequence[tuple[Trial, HeadMask | None]]) -> list[Record]:
        # A trial is put into words once, however many masks it comes under.
        plain = {key: self.request(trial) for key, trial in {id(trial): trial for trial, _ in work}.items()}
        asked = [(replace(request, mask=mask), text) for trial, mask in work for request, text in [plain[id(trial)]]]
        results = self.model.run(request for request, _ in asked)
        records = [
            self._record(trial, request, text, result)
            for (trial, _), (request, text), result in zip(work, asked, results, strict=True)
        ]
        if self.judge and self.settings.mode == "generate":
            self._judge(self.judge, records, results)
        return records

    def _record(self, trial: Trial, request: Request, text: Rendered, result: Any) -> Record:
        episode = trial.episode
        if isinstance(request, Score):
            winners = [c for c, score in zip(episode.candidates, result, strict=True) if score == max(result)]
            prediction = winners[0] if len(winners) == 1 else None
            status = "tie" if prediction is None else "answered"
            details: dict[str, Any] = {"logprobs": dict(zip(request.continuations, result, strict=True))}
        else:
            reply = without_thinking(result.text or "", result.thinking)
            prediction = extract(reply, episode.candidates, episode.query, result.cut_off)
            missing = "cut_off" if result.cut_off else "no_content" if result.text is None else "unanswered"
            status = missing if prediction is None else "answered"
            details = {"reply": result.text, "entropy": result.entropy}
        return Record(
            id=trial.id,
            model=self.model.name,
            task=self.task.name,
            query_id=episode.query_id,
            rollout=episode.rollout,
            shots=len(episode.positions),
            position=trial.position,
            control=trial.control,
            warned=trial.warned,
            intervention=str(request.mask) if request.mask else None,
            rule=episode.rule,
            prompt=request.prompt.text,
            changed=None if trial.corrupted is None else text.answers[trial.corrupted],
            answer=episode.answer,
            corrupt_answer=episode.corrupt_answer,
            decoy=episode.decoy,
            prediction=prediction,
            correct=prediction is not None and _same(prediction, episode.answer, episode.candidates),
            status=status,  # type: ignore[arg-type]
            **details,
        )

    @staticmethod
    def _judge(judge: Model, records: Sequence[Record], results: Sequence[Generation]) -> None:
        whole = [(r, g) for r, g in zip(records, results, strict=True) if r.status in ("answered", "unanswered")]
        verdicts = judge_replies(judge, [(without_thinking(g.text or "", g.thinking), r.answer) for r, g in whole])
        for (record, _), verdict in zip(whole, verdicts, strict=True):
            record.judged, record.correct = verdict, bool(verdict)
            record.status = "unjudged" if verdict is None else "answered"


def _same(prediction: str, answer: str, candidates: Sequence[str]) -> bool:
    return prediction == answer if prediction in candidates else normal(prediction) == normal(answer)
