"""Celery's results, chords and revokes, kept in djbus's tables."""

from functools import cache
from importlib import import_module
from types import ModuleType


@cache
def load_endings() -> ModuleType:
    """That module needs the models, and a project makes its app before Django can load those."""
    return import_module(f"{__name__}.endings")
