"""Any OpenAI-compatible server."""

from .backend import OpenAI

BACKEND = OpenAI
