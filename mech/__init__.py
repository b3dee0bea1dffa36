"""Mechanistic analyses and remedies: plain functions from a model and trials to tables."""

from iclbench.models.requests import Steering

from .ablation import Masks, ablate
from .activations import Activations, activations
from .answerer import Answerer
from .auditing import audit
from .auditing.pool import audit_pool
from .export import export_checkpoint
from .facts import load_facts, patch_facts
from .heads import head_scores
from .lens import logit_lens
from .patching import patch_episode, patch_sweep
from .probes import train_probes
from .remedies.pool import clean_pool
from .repair import learn_gains

__all__ = [
    "Activations",
    "Answerer",
    "Masks",
    "Steering",
    "ablate",
    "activations",
    "audit",
    "audit_pool",
    "clean_pool",
    "export_checkpoint",
    "head_scores",
    "learn_gains",
    "load_facts",
    "logit_lens",
    "patch_episode",
    "patch_facts",
    "patch_sweep",
    "train_probes",
]
