"""The sizes and method of a run. A preset is a set of defaults, and single options override it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError, field_validator

from ..errors import IclError
from ..models.requests import Mode
from ..stats.intervals import LEVEL
from ..stats.looks import Step, schedule
from .episode import check_majority
from .look import Cap

BUILT_IN_TASKS = ("operator", "operator-interleaved", "fake-word")
SIZES = (
    "queries",
    "side_queries",
    "position_queries",
    "internals_queries",
    "held_out_queries",
    "facts",
    "repair_queries",
)


class Settings(BaseModel):
    """The defaults are the `quick` preset. docs/options.md explains each field."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    preset: str = "quick"
    models: tuple[str, ...] = Field(default=("HuggingFaceTB/SmolLM2-360M-Instruct",), min_length=1, repr=False)
    tasks: tuple[str, ...] = Field(default=BUILT_IN_TASKS, min_length=1)
    examples: str | None = None
    prompt: str | None = None  # a file of chat messages
    input: tuple[str, ...] = ()  # columns of a data file
    output: str | None = None
    select: Literal["random", "similar"] | None = None  # by default similar, if there is a pool or neighbours
    pool: str | None = None
    neighbours: str | None = None
    retriever: str = Field(default="tfidf", min_length=1)
    wrong_label: Literal["confusable", "random"] | None = None  # of retrieved examples; by default confusable
    candidates: int | None = Field(default=10, ge=2)  # the fewest labels that are scored for a retrieved prompt
    wrong: tuple[NonNegativeInt, ...] | None = None  # doses: numbers of wrong examples
    noise: tuple[Annotated[float, Field(ge=0, le=1)], ...] | None = None  # and shares of wrong labels in the pool
    findings: tuple[str, ...] | None = None  # by default, those that list the preset
    seed: NonNegativeInt = 0
    margin: float = Field(default=0.03, gt=0, lt=1)

    mode: Mode | None = None  # by default, the best for each task and model
    scorer: str | None = None
    layout: Literal["compact", "paper", "turns"] = "compact"
    max_tokens: int = Field(default=256, ge=1, le=1_000_000)
    reasoning: bool = True
    thinking: bool = False
    judge: str | None = Field(default=None, repr=False)  # a spec may hold a credential

    sampling: Literal["queries", "episodes"] = "queries"
    caps: tuple[str, ...] = SIZES  # the sizes at which sampling stops if it must. The others are run in full.
    cap_factor: int = Field(default=1, ge=1, le=10_000)
    queries: int = Field(default=40, ge=2, le=1_000_000)
    task_queries: dict[str, PositiveInt] = {"operator": 120, "operator-interleaved": 120}
    rollouts: int = Field(default=1, ge=1, le=1000)
    shots: tuple[int, ...] = Field(default=(4, 8), min_length=1)
    more_shots_on: tuple[str, ...] | None = ("operator",)
    side_queries: NonNegativeInt | None = 40
    position_queries: int | None = Field(default=60, ge=2)
    warned_queries: NonNegativeInt | None = 0  # under `choice`, where no claim rests on them

    mechanism_tasks: PositiveInt | None = 1
    readout: Literal["answer", "rule-name"] = "answer"
    probe_prompts: int = Field(default=48, ge=32, le=100_000)
    head_queries: int = Field(default=20, ge=4, le=100_000)
    internals_queries: int = Field(default=40, ge=4, le=100_000)
    held_out_queries: int = Field(default=20, ge=2, le=100_000)
    control_queries: int = Field(default=10, ge=2, le=100_000)
    head_counts: tuple[PositiveInt, ...] = ()
    verdict_heads: PositiveInt = 5
    random_masks: int = Field(default=19, ge=19, le=1000)  # with fewer, beating them all is no 5% test
    mask_fill: Literal["zero", "mean"] = "zero"
    facts: NonNegativeInt | None = 80
    patch_grids: int = Field(default=1, ge=0, le=2)
    fact_file: str | None = None
    remedies: tuple[str, ...] | None = None  # by default all
    repair_steps: int = Field(default=24, ge=1, le=100_000)
    repair_closeness: float = Field(default=5.0, ge=0)
    repair_queries: int = Field(default=60, ge=2)

    @field_validator("caps", "shots", "head_counts", "findings", "more_shots_on", "remedies", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        return tuple(dict.fromkeys(value.replace(",", " ").split())) if isinstance(value, str) else value

    @field_validator("wrong", "noise", mode="before")
    @classmethod
    def _doses(cls, value: Any) -> Any:
        return (value,) if isinstance(value, int | float) else cls._split(value)

    @field_validator("wrong", "noise")
    @classmethod
    def _some_dose(cls, doses: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if doses is not None and not any(doses):
            raise ValueError("give a dose above 0")
        return doses

    @field_validator("input", mode="before")
    @classmethod
    def _columns(cls, value: Any) -> Any:
        return tuple(name.strip() for name in value.split(",") if name.strip()) if isinstance(value, str) else value

    @field_validator("task_queries", mode="before")
    @classmethod
    def _pairs(cls, value: Any) -> Any:
        return dict(pair.rpartition(":")[::2] for pair in value.split(",") if pair) if isinstance(value, str) else value

    @field_validator("shots")
    @classmethod
    def _majority(cls, shots: tuple[int, ...]) -> tuple[int, ...]:
        check_majority(min(shots))
        if max(shots) > 1000:
            raise IclError(f"{max(shots)} shots is over the limit of 1000.")
        return shots

    @field_validator("caps")
    @classmethod
    def _are_sizes(cls, caps: tuple[str, ...]) -> tuple[str, ...]:
        if set(caps) - set(SIZES):
            raise IclError(f"Bad value {','.join(caps)!r} for caps. Choose from: {', '.join(SIZES)}.")
        return caps

    def factor(self, setting: str) -> int:
        """What a size is multiplied by."""
        return self.cap_factor if setting in self.caps else 1

    def schedule(self, cap: Cap) -> list[Step]:
        """A size that is no cap is run in full, with one look."""
        return schedule(cap.size, cap.first) if cap.setting in self.caps else [Step(cap.size, LEVEL)]

    def how_to_raise(self, cap: Cap) -> str:
        """No size is promised to decide a claim: that depends on the true effect, which isn't known."""
        if cap.is_all:
            return "All the data that there is was used."
        if cap.setting in self.caps:
            return f"The sample is at its cap, which --icl-cap-factor={4 * self.cap_factor} raises."
        if cap.setting == "rollouts":
            return f"To ask every query again with new examples, give --icl-set=rollouts={4 * self.rollouts}."
        option = "--icl-queries" if cap.setting == "queries" else f"--icl-set={cap.setting}"
        return f"For a larger sample, give {option}={4 * cap.size}."

    def shots_on(self, task: str) -> tuple[int, ...]:
        """The first is the main one."""
        return self.shots if self.more_shots_on is None or task in self.more_shots_on else self.shots[:1]

    def updated(self, **changes: Any) -> Settings:
        # A size that the user gives holds for every task and condition, and a task that is named gets every finding.
        implied: dict[str, Any] = {}
        if "queries" in changes:
            implied |= {"task_queries": {}, "side_queries": 0 if self.side_queries == 0 else None}
        if "queries" in changes or "side_queries" in changes:
            implied["warned_queries"] = None
        if "queries" in changes or "task_queries" in changes:
            implied["position_queries"] = None
        if "head_queries" in changes:
            implied["internals_queries"] = changes["head_queries"]
        given = {*changes, *implied, *(["queries"] if "task_queries" in changes else [])}
        implied["caps"] = tuple(size for size in self.caps if size not in given)
        if "shots" in changes:
            implied["more_shots_on"] = None
        if tuple(changes.get("tasks", BUILT_IN_TASKS)) != BUILT_IN_TASKS:
            implied["mechanism_tasks"] = None
        try:
            settings = Settings.model_validate({**self.model_dump(), **implied, **changes})
        except ValidationError as error:
            problem = error.errors()[0]
            name = problem["loc"][0]
            if problem["type"] == "extra_forbidden":
                raise IclError(f"Unknown setting {name!r}. Choose from: {', '.join(Settings.model_fields)}.") from None
            raise IclError(f"Bad value {problem['input']!r} for {name}. {problem['msg']}.") from None
        if settings.judge and settings.mode == "choice":
            raise IclError("A judge reads generated replies. Add --icl-mode=generate, or drop --icl-judge.")
        return settings


PRESETS: dict[str, dict[str, Any]] = {
    "quick": {},
    "full": {
        "cap_factor": 10,
        "mechanism_tasks": None,
        "warned_queries": 12,
        "probe_prompts": 96,
        "head_queries": 40,
        "internals_queries": 20,
        "control_queries": 20,
        "patch_grids": 2,
    },
    "gate": {
        "caps": (),
        "position_queries": None,
        "sampling": "episodes",
        "queries": 1800,
        "task_queries": {},
        "shots": (4,),
        "side_queries": 0,
    },
    "paper": {
        "caps": (),
        "position_queries": None,
        "warned_queries": None,
        "internals_queries": 60,
        "mode": "generate",
        "layout": "paper",
        "max_tokens": 1024,
        "queries": 200,
        "task_queries": {"operator": 60, "operator-interleaved": 60},
        "rollouts": 3,
        "shots": (4, 6, 8),
        "side_queries": None,
        "more_shots_on": None,
        "mechanism_tasks": None,
        "readout": "rule-name",
        "probe_prompts": 600,
        "head_queries": 60,
        "held_out_queries": 60,
        "control_queries": 60,
        "head_counts": (2, 3, 5, 10),
        "facts": None,
        "patch_grids": 2,
    },
}


def preset(name: str = "quick") -> Settings:
    if name not in PRESETS:
        raise IclError(f"Unknown preset {name!r}. Choose from: {', '.join(PRESETS)}.")
    return Settings(preset=name, **PRESETS[name])
