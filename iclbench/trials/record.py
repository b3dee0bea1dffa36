"""The stored outcome of one trial."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Status = Literal["answered", "tie", "unanswered", "cut_off", "no_content", "unjudged"]
MISSING: tuple[Status, ...] = ("unanswered", "cut_off", "no_content", "unjudged")  # the true outcome is unknown


class Record(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="null")

    id: str
    model: str
    task: str
    query_id: str
    rollout: int
    shots: int
    position: int | None
    control: bool
    warned: bool
    intervention: str | None
    rule: str | None
    prompt: str
    changed: tuple[int, int] | None  # the wrong answer's characters in the prompt
    answer: str
    corrupt_answer: str | None
    decoy: str | None
    prediction: str | None
    correct: bool
    status: Status
    logprobs: dict[str, float | None] | None = None  # null stands for minus infinity
    reply: str | None = None
    entropy: float | None = None
    judged: bool | None = None  # the judge's verdict

    @property
    def key(self) -> tuple[str, str, str, str | None]:
        return self.model, self.task, self.id, self.intervention
