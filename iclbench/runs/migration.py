"""Brings what older releases stored up to the present format, in memory. Their files are never rewritten."""

from typing import Any

from ..trials.condition import treatment_name


def upgraded_trial(trial: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had the condition only as separate flags."""
    wrong = () if trial["position"] is None else (trial["position"],)
    treatment = treatment_name(trial["intervention"], trial["warned"], trial["control"])
    return {**trial, "wrong": wrong, "treatment": treatment}
