"""What all stored results have in common."""

from pydantic import BaseModel, ConfigDict

from ..stats.intervals import Estimate


class Stored(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="null")


class Interval(Stored):
    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.value, self.low, self.high, self.n)
