"""Background jobs for Django on the PostgreSQL that you already have.

from djbus import task

@task(max_attempts=8)
def send_receipt(order_id: int) -> None: ...

send_receipt.enqueue(7)
"""

import ast
from importlib import import_module
from pathlib import Path

# The module of each name in the stub. A name is imported on first use, so that importing djbus is
# safe in settings and before apps have loaded.
_HOMES = {
    alias.name: statement.module
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    for alias in statement.names
}
__all__ = sorted(name for name, home in _HOMES.items() if home != "djbus")


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'djbus' has no attribute {name!r}")
    if _HOMES[name] == "djbus":
        return import_module(f"djbus.{name}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
