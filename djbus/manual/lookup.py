"""Finding the task that an operator names."""

import sys
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from djbus import compat
from djbus.conf import values
from djbus.conf.language import gettext as _
from djbus.exceptions import BusError, UnknownTask, WrongState
from djbus.models import Declaration
from djbus.tasks import catalogue, registry
from djbus.tasks.adoption import adopt
from djbus.tasks.definition import OwnTask, library


def manual_among(paths: Collection[str]) -> set[str]:
    """Those of the tasks that staff may start. It imports nothing, and makes at most one query."""
    imported = {path: _if_imported(path) for path in set(paths)}
    found = {path for path, task in imported.items() if task and task.is_manual}
    if others := [path for path, task in imported.items() if task is None]:
        found.update(_declared().intersection(others))
    return found


def _if_imported(path: str) -> OwnTask | None:
    """The task at this path with its options, if this process has it. It imports nothing."""
    module, _, name = path.rpartition(".")
    found: Any = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    if not compat.is_task(found):
        found = library.current and library.current.find(path)
    with suppress(BusError):
        if found and found.module_path == path:
            return adopt(found)
    return None


def all_manual() -> list[str]:
    """For an action, as it imports the project's tasks."""
    registry.discover()
    return sorted(manual_among([*_declared(), *(one.module_path for one in registry.imported())]))


def _declared() -> set[str]:
    rows = Declaration.objects.filter(
        kind=catalogue.KIND, in_force=True, definition__is_manual=True
    )
    return set(rows.values_list("key", flat=True))


def manual_task(path: str) -> OwnTask:
    """The path comes from a request, so only one that `runbus` declared leads to an import."""
    registry.discover()
    if manual_among([path]):
        task = adopt(registry.resolve(path))
        if task.is_manual:
            return task
    refusal = _("%(task)s is not a task with manual=True, so it cannot be started from here.")
    raise WrongState(refusal % {"task": path})


def any_task(typed: str) -> OwnTask:
    """Find a task by its path, or by the end of it if no other ends so."""
    registry.discover()
    with suppress(UnknownTask):
        return adopt(registry.resolve(typed))
    tasks = {one.module_path: one for one in registry.imported()}
    ending = "." + typed.casefold().replace("-", "_").replace(":", ".")
    alike = sorted(path for path in tasks if f".{path.casefold()}".endswith(ending))
    if len(alike) > 1:
        raise UnknownTask(f"{typed} could be {' or '.join(alike)}. Give the whole path.")
    try:
        return adopt(registry.resolve(alike[0] if alike else typed))
    except UnknownTask as error:
        if registry.is_broken_import(error):
            raise
        known = tasks if "." in typed else {path.rpartition(".")[2] for path in tasks}
        hint = values.suggestion(typed, known)
        hint = hint if hint.startswith("Did you mean") else "`bus tasks` lists them."
        raise UnknownTask(f"There is no task {typed!r}. {hint}") from None
