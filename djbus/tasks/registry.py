"""From the path in a row to the task in this code."""

import sys
import time
import traceback
from contextvars import ContextVar
from functools import lru_cache
from importlib import import_module

from django.apps import AppConfig, apps
from django.utils.module_loading import autodiscover_modules

from djbus import compat
from djbus.exceptions import BusError, InvalidOption, NotConfigured, UnknownTask
from djbus.tasks.adoption import adopt, as_own
from djbus.tasks.definition import AnyTask, OwnTask, library

# A failed import is not tried again for this many seconds, however many jobs name it.
_RETRY_IMPORT_AFTER = 5.0
# These words of a stored error tell a module that fails from a task that is missing.
BROKEN_IMPORT = "cannot be imported, as the module"
_aliases: dict[str, str] = {}
_declared: dict[str, OwnTask] = {}
_revision = 0
_failed: dict[str, tuple[float, BaseException]] = {}
# The modules whose import was interrupted. Only a job, which has a deadline, tries them again.
_hanging: set[str] = set()
_has_deadline = ContextVar("djbus_import_has_deadline", default=False)


def discover() -> None:
    """Import `tasks.py` and `subscribers.py` of every installed app."""
    _discover(*apps.get_app_configs())


@lru_cache(maxsize=1)
def _discover(*installed: AppConfig) -> None:
    """Cached, as Python searches anew for each module that an app lacks."""
    try:
        autodiscover_modules("tasks", "subscribers")
    except SystemExit as ending:
        # The process would otherwise end without a word, and perhaps with the status 0.
        frames = (frame for frame, _ in traceback.walk_tb(ending.__traceback__))
        modules = (one.f_globals["__name__"] for one in frames if one.f_code.co_name == "<module>")
        if (module := next(modules, None)) is None:
            raise
        raise NotConfigured(
            f"{module} cannot be imported: it calls sys.exit({ending.code!r})."
        ) from ending


def declared() -> list[OwnTask]:
    """The tasks of `djbus.task`, `djbus.subscribe` and a `Library` that are imported so far."""
    return [_with_settings(task) for task in _by_path().values()]


def _by_path() -> dict[str, OwnTask]:
    others = library.current.tasks() if library.current else ()
    return {task.module_path: task for task in others} | _declared


def imported() -> list[OwnTask]:
    """`declared()`, and the tasks of Django's own `@task`, which registers them nowhere."""
    modules = (one for one in list(sys.modules.values()) if type(one) is type(sys))
    values = (value for module in modules for value in list(vars(module).values()))
    found = {one.module_path: one for one in values if compat.is_task(one)}
    for path, task in found.items():
        # Another module may hold a copy that `using` made.
        own = getattr(sys.modules.get(task.func.__module__), "__dict__", {}).get(task.name)
        found[path] = own if compat.is_task(own) else task
    return [_with_settings(task) for task in (found | _by_path()).values()]


def _with_settings(task: AnyTask) -> OwnTask:
    """Options that do not fit one task fail its enqueue and the system check, but no listing."""
    try:
        return adopt(task)
    except BusError:
        return as_own(task)


def renamed_from(alias: str) -> OwnTask | None:
    """The declaration that lists this former path, if it has been imported."""
    return _declared.get(_aliases.get(alias, ""))


def revision() -> int:
    """Changes whenever `declared()` does."""
    return _revision


def forget(task: OwnTask) -> None:
    global _revision
    _declared.pop(task.module_path, None)
    _revision += 1


def register(task: OwnTask) -> None:
    global _revision
    path, known = task.module_path, _declared.get(task.module_path, task)
    if known.paths != task.paths:
        raise InvalidOption(f"{task.paths[1]} and {known.paths[1]} both have the name {path!r}.")
    _declared[path], _revision = task, _revision + 1
    for alias in task.aliases:
        if _aliases.setdefault(alias, path) != path:
            raise InvalidOption(f"{path} and {_aliases[alias]} both claim the alias {alias!r}.")


def resolve(path: str) -> AnyTask:
    """Find a task by its path or an alias. A row can name only tasks, never other code."""
    try:
        return at(path)
    except UnknownTask:
        if path not in _aliases:
            raise
    return at(_aliases[path])


def load(path: str) -> None:
    """Import a job's task for a caller that can be interrupted, even if that has hung before."""
    token = _has_deadline.set(True)
    try:
        resolve(path)
    finally:
        _has_deadline.reset(token)


def at(path: str) -> AnyTask:
    # A subscriber's name need not be a path, so it is found by its declaration.
    if (named := _declared.get(path)) and named.is_subscriber:
        return named
    try:
        return _in_module(path)
    except UnknownTask:
        if library.current and (named := library.current.find(path)):
            return named
        raise


def _in_module(path: str) -> AnyTask:
    module, _, name = path.rpartition(".")
    if module.rpartition(".")[2] in ("", "__main__"):
        raise UnknownTask(f"{path} is not in a module that a worker can import.")
    # Look among the module's own names, so that no module-level __getattr__ is run.
    found = vars(_import(module, path)).get(name)
    if found is None:
        raise UnknownTask(f"{path} does not exist in this code.")
    if not compat.is_task(found):
        raise UnknownTask(f"{path} is not a task.")
    return found


def is_broken_import(error: UnknownTask) -> bool:
    """Whether the task's module is in this code, and failed as it was imported."""
    return error.__cause__ is not None


def _import(module: str, path: str) -> object:
    if module in _hanging and not _has_deadline.get():
        raise UnknownTask(f"{path} cannot be imported in time.")
    until, cause = _failed.get(module, (0.0, None))
    if cause is None or module in sys.modules or time.monotonic() >= until:
        try:
            found = import_module(module)
        except (Exception, SystemExit) as error:  # noqa: BLE001
            cause = error
            if len(_failed) > 1000:
                _failed.clear()
            _failed[module] = (time.monotonic() + _RETRY_IMPORT_AFTER, cause)
        except BaseException:
            if _has_deadline.get():
                _hanging.add(module)
            raise
        else:
            _hanging.discard(module)
            return found
    what = f"{type(cause).__name__}: {cause}"
    if isinstance(cause, ModuleNotFoundError) and f"{module}.".startswith(f"{cause.name}."):
        raise UnknownTask(f"{path} cannot be imported ({what}).")
    if isinstance(cause, SystemExit):
        what = f"it calls sys.exit({cause.code!r})"
    raise UnknownTask(f"{path} {BROKEN_IMPORT} {module} fails ({what}).") from cause
