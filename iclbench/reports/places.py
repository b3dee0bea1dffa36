"""Where things are in a report: file names, anchors, and views of the trial browser."""

import hashlib
import re
from typing import Any
from urllib.parse import urlencode

from ..runs.results import Results, Subject
from .blocks import TRIALS_VIEW


def slug(text: str) -> str:
    """A file name or an anchor for any text. Where something had to go, a hash keeps names apart."""
    safe = re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[-80:]
    return safe if safe == text else f"{safe}-{hashlib.sha256(text.encode()).hexdigest()[:6]}".lstrip("-")


def models_of(results: Results) -> list[str]:
    return list(dict.fromkeys(section.model for section in results.sections))


def figure_path(results: Results, subject: Subject, name: str) -> str:
    return f"figures/{slug(f'{subject.finding}-{name}-{subject.task}')}{_model_suffix(results, subject)}.png"


def finding_anchor(finding: str) -> str:
    return f"finding-{slug(finding)}"


def section_anchor(results: Results, subject: Subject) -> str:
    return f"evidence-{slug(f'{subject.finding}-{subject.task}')}{_model_suffix(results, subject)}"


def trials_view(filters: dict[str, Any]) -> str:
    return TRIALS_VIEW + urlencode(filters)


def _model_suffix(results: Results, subject: Subject) -> str:
    models = models_of(results)
    return f"-{models.index(subject.model) + 1}" if len(models) > 1 else ""
