"""Mechanistic analyses and remedies: plain functions from a model and trials to tables."""

from .patching import patch_sweep

__all__ = ["patch_sweep"]
