"""Which tasks staff may start and schedule from the dashboard."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from djbus import compat
from djbus.exceptions import BusError
from djbus.store.declarations import Declared
from djbus.tasks import registry
from djbus.tasks.adoption import adopt
from djbus.tasks.definition import OwnTask, library

KIND = "manual"


def declarations() -> Iterator[Declared]:
    """Name them for the pages, which never import a task."""
    paths = sorted(task.module_path for task in registry.imported() if task.is_manual)
    return (Declared(KIND, path, {}) for path in paths)


def if_imported(path: str) -> OwnTask | None:
    """The task at this path with its options, if this process has it. It imports nothing."""
    module, _, name = path.rpartition(".")
    found: Any = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    if not compat.is_task(found):
        found = library.current and library.current.find(path)
    with suppress(BusError):
        if found and found.module_path == path:
            return adopt(found)
    return None
