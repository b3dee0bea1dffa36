"""Head gains: one factor per attention head, stored as a small JSON file and folded into the output projections."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, FiniteFloat, ValidationError

from ..errors import IclError, first_line
from .backend import Shape


class Gains(BaseModel):
    format: Literal[1] = 1
    model: str
    gains: list[list[FiniteFloat]]  # [layer][head]
    training: dict[str, Any] = {}
    trained_on: list[str] | None = None  # digests of the queries that training showed; iclbench 0.1 wrote none

    @classmethod
    def read(cls, path: Path) -> Gains:
        try:
            return cls.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeError, ValidationError) as error:
            raise IclError(f"{path} is not a gains file from `iclbench repair`: {first_line(error)}") from None

    def check(self, shape: Shape) -> None:
        if [len(row) for row in self.gains] != [shape.heads_per_layer] * shape.layers:
            raise IclError(
                f"These gains were learned for {self.model}, and don't fit a model with {shape.layers} layers of "
                f"{shape.heads_per_layer} heads. Run `iclbench repair` on this model."
            )

    def fold_into(self, module: Any) -> None:
        """Scale each head's columns of its output projection, in place."""
        from .engine.anatomy import Anatomy, is_plain_linear, matrix

        anatomy = Anatomy(module.requires_grad_(False))
        self.check(anatomy.shape)
        for layer in anatomy.shape.attention_layers:
            if not is_plain_linear(anatomy.layers[layer].projection):
                raise IclError("Head gains can't be folded into quantised weights. Repair the original, then quantise.")
            weight = matrix(anatomy.layers[layer].projection)
            factors = weight.float().new_tensor(self.gains[layer])
            weight.copy_(weight.float() * factors.repeat_interleave(weight.shape[1] // len(factors)))
