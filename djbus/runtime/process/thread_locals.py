"""The `threading.local` objects in which projects keep such things as the current user.

Python offers no way to list a thread's locals, so they are looked for among the attributes of
modules and of their classes. A thread sees an emptied one just as a new thread would.
"""

import asyncio
import inspect
import sys
import threading
from types import FunctionType
from typing import Any

# These keep connections and handles in theirs, and nothing of a job's.
_LEFT_ALONE = {*sys.stdlib_module_names, "asgiref", "django", "djbus"}

Values = list[tuple[threading.local, dict[str, Any]]]


class _Finder:
    def __init__(self) -> None:
        self.found: list[threading.local] = []
        self.module_count = 0
        self._searched: set[str] = set()
        self._lock = threading.Lock()

    def search_new_modules(self) -> None:
        with self._lock:
            modules, found = sys.modules.copy(), {id(one): one for one in self.found}
            count = len(modules)
            for name in modules.keys() - self._searched:
                namespace = _namespace(modules[name])
                if getattr(namespace.get("__spec__"), "_initializing", False):
                    # Another thread is importing this module, so it is searched again.
                    count = 0
                else:
                    self._searched.add(name)
                if name.partition(".")[0] not in _LEFT_ALONE:
                    found |= {id(one): one for one in _locals_in(name, namespace)}
            self.found, self.module_count = list(found.values()), count


_finder = _Finder()


def clear() -> Values:
    """Empty this thread's locals, and give what they held."""
    # An event loop that a job left may be closed, or have that job's coroutines still waiting.
    asyncio.set_event_loop(None)
    if len(sys.modules) != _finder.module_count:
        _finder.search_new_modules()
    taken = []
    for local in _finder.found:
        if values := _namespace(local):
            taken.append((local, values.copy()))
            values.clear()
            if _initializer(local):
                type(local).__init__(local)
    return taken


def put_back(taken: Values) -> None:
    for local, values in taken:
        _namespace(local).update(values)


def _namespace(owner: object) -> dict[str, Any]:
    """Gives `vars(owner)` without making a lazy module load."""
    getter = threading.local if issubclass(type(owner), threading.local) else object
    try:
        namespace: dict[str, Any] = getter.__getattribute__(owner, "__dict__")
    except AttributeError:
        return {}
    return namespace


def _locals_in(module: str, namespace: dict[str, Any]) -> list[threading.local]:
    # `isinstance` would evaluate Django's lazy objects.
    values = list(namespace.values())
    for value in values.copy():
        if issubclass(type(value), type) and vars(value).get("__module__") == module:
            values += list(vars(value).values())
    return [one for one in values if issubclass(type(one), threading.local) and _is_renewable(one)]


def _initializer(local: threading.local) -> FunctionType | None:
    function = type(local).__init__
    return function if isinstance(function, FunctionType) else None


def _is_renewable(local: threading.local) -> bool:
    """The arguments that a subclass was made with cannot be read back."""
    if (function := _initializer(local)) is None:
        return True
    return not function.__module__.startswith("django.") and (
        len(inspect.signature(function).parameters) == 1
    )
