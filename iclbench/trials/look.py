"""How much a benchmark may ask at one step of sampling until decided."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import ceil
from typing import Any

from ..stats.looks import FEWEST_CLUSTERS


@dataclass(frozen=True)
class Cap:
    """The most that a benchmark's sample may grow to."""

    size: int  # in queries, facts or whatever else it draws
    setting: str  # where the size comes from
    first: int = FEWEST_CLUSTERS  # the smallest size that holds enough clusters to decide on
    is_all: bool = False  # there is no more to draw, so a higher setting would not help


@dataclass(frozen=True)
class Look:
    """By default the whole cap, with every claim open."""

    share: float = 1.0  # of every cap
    decided: Mapping[str, float] = field(default_factory=dict)  # by claim: the share at which it was decided
    previous: Any = None  # what was collected for the look before

    def is_open(self, *claims: str) -> bool:
        """Whether any of these claims still needs data."""
        return not claims or any(claim not in self.decided for claim in claims)

    def serving(self, *claims: str) -> Look:
        """The look for a sample that only these claims rest on. It stops growing once they are decided."""
        return self if self.is_open(*claims) else Look(max(self.decided[claim] for claim in claims), self.decided)

    def size(self, cap: int, *claims: str) -> int:
        """How much of a cap to use now."""
        return max(ceil(cap * self.serving(*claims).share - 1e-9), min(cap, FEWEST_CLUSTERS))
