"""A process's first layer × token sweep in float32: against its second, and against hand-tuned nnsight."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from harness import SMALL, Comparison, Line, has_avx512, loaded, peer, timed

from iclbench import Model
from iclbench.mech import patch_sweep

ANSWERS = (" Paris", " Berlin")
FACTS = "The capital of France is Paris. The capital of France is Berlin. "
PAPER = FACTS + "Now I will give the correct answer. The capital of France is"
PEER_SCRIPTS = {"hand-tuned nnsight": "nnsight_sweep", "TransformerLens": "transformer_lens_sweep"}


@dataclass(frozen=True)
class Sweep:
    model: Model
    clean: str
    corrupted: str
    grid: np.ndarray  # [component, layer, position]: logit differences
    seconds: float

    @classmethod
    def run(cls, model: Model, clean: str = PAPER) -> Sweep:
        corrupted = clean.replace("correct", "incorrect")
        model.forget()
        table, seconds = timed(partial(patch_sweep, model, clean, corrupted, ANSWERS))
        grid = table.logit_diff.to_numpy().reshape(table.component.nunique(), table.layer.nunique(), -1)
        return cls(model, clean, corrupted, grid, seconds)

    def __str__(self) -> str:
        return f"Patch {' × '.join(map(str, self.grid.shape))}"

    def against(self, tool: str = "hand-tuned nnsight", sample: list[int] | None = None) -> Comparison:
        """A peer's time is linear in the layer, so a `sample` that is symmetric about the middle scales up fairly."""
        backend, all_layers = self.model.backend, list(range(self.grid.shape[1]))
        self.model.release()
        layers = sample or all_layers
        prompts = {"clean": self.clean, "corrupted": self.corrupted, "answers": ANSWERS}
        theirs = peer(PEER_SCRIPTS[tool], model=backend.spec.name, device=backend.device, layers=layers, **prompts)
        error = np.abs(self.grid[:, layers] - theirs["grid"]).max()
        total = theirs["setup"] + theirs["seconds"] * len(all_layers) / len(layers)
        name = f"{tool} (scaled from {len(layers)} layers)" if sample else tool
        return Comparison(name, total, self.seconds, error, 1e-3)


def lines() -> Iterator[Line]:
    model = loaded(f"{SMALL},dtype=float32")
    first, second = Sweep.run(model), Sweep.run(model)
    times = f"{first.seconds:.2f} s, {second.seconds:.2f} s"
    yield Line("A first patching sweep over a second", times, first.seconds / second.seconds, 1.15, at_most=True)
    yield first.against().line(f"{first}, first sweep", 4 if has_avx512() else 3.3)
