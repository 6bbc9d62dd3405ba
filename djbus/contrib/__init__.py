"""Optional parts, which connect djbus to the rest of a project."""

from importlib import import_module
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    """`djbus.contrib.admin.JobsMixin` can be named after a plain `import djbus`."""
    if name != "admin":
        raise AttributeError(f"module 'djbus.contrib' has no attribute {name!r}")
    return import_module("djbus.contrib.admin")
