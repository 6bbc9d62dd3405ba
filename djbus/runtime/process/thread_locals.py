"""The `threading.local` objects in which projects keep such things as the current user.

Python offers no way to list a thread's locals, so they are looked for among the attributes of
modules, of their classes and of the objects that those hold. A thread sees an emptied one just as
a new thread would. Attributes that were set on the thread's own object count as one more local.
"""

import asyncio
import contextlib
import inspect
import sys
import threading
from collections.abc import Iterator
from types import FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

from asgiref.local import Local
from django.utils.connection import BaseConnectionHandler

# These keep connections and handles in theirs, and nothing of a job's. Celery sets its current app
# once, and without it would send to a default broker.
_LEFT_ALONE = {*sys.stdlib_module_names, "asgiref", "celery", "diskcache", "django", "djbus"}
_DEPTH = 3
# Sentry replaces `run`, and the debugger of PyCharm and VS Code sets the other two.
_THREADS_OWN = {*vars(threading.Thread(name="sample")), "run", "additional_info", "__pydevd_id__"}

Values = list[tuple[dict[str, Any], dict[str, Any]]]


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


class _ThreadView:
    """The dictionaries in which one thread has its values."""

    def __init__(self) -> None:
        thread = threading.current_thread()
        self.attributes = vars(thread)
        is_subclass = type(thread).__module__ != "threading"
        self.own = {name for name in self.attributes if is_subclass or name in _THREADS_OWN}
        self.found: list[threading.local] = []
        self.locals: list[tuple[threading.local, dict[str, Any]]] = []


_finder = _Finder()
_this_thread = threading.local()


def clear() -> Values:
    """`take`, and forget the thread's event loop."""
    # An event loop that a job left may be closed, or have that job's coroutines still waiting.
    asyncio.set_event_loop(None)
    return take()


def take() -> Values:
    """Empty this thread's locals, and give what they held."""
    if len(sys.modules) != _finder.module_count:
        _finder.search_new_modules()
    try:
        view: _ThreadView = _this_thread.view
    except AttributeError:
        view = _this_thread.view = _ThreadView()
    if view.found is not (found := _finder.found):
        view.found, view.locals = found, [(one, _namespace(one)) for one in found]
    taken = []
    for local, values in view.locals:
        if values:
            taken.append((values, values.copy()))
            values.clear()
            if _initializer(local):
                type(local).__init__(local)
    if len(attributes := view.attributes) != len(view.own):
        added = attributes.keys() - view.own - _THREADS_OWN
        taken.append((attributes, {name: attributes.pop(name) for name in added}))
        view.own = set(attributes)
    return taken


def put_back(taken: Values) -> None:
    for namespace, values in taken:
        namespace.update(values)


def _namespace(owner: object) -> dict[str, Any]:
    """Gives `vars(owner)` without making a lazy module load."""
    getter = threading.local if issubclass(type(owner), threading.local) else object
    try:
        namespace: dict[str, Any] = getter.__getattribute__(owner, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return namespace


def _locals_in(module: str, namespace: dict[str, Any]) -> list[threading.local]:
    # `isinstance` would evaluate Django's lazy objects.
    values = list(namespace.values())
    for value in values.copy():
        if issubclass(type(value), type) and vars(value).get("__module__") == module:
            values += list(vars(value).values())
    found, seen = [], set()
    for _ in range(_DEPTH + 1):
        held: list[object] = []
        for value in values:
            if issubclass(type(value), threading.local):
                found.append(value)
            elif id(value) not in seen and _may_hold_locals(type(value)):
                seen.add(id(value))
                held += _attributes(value)
        values = held
    return [one for one in found if _is_renewable(one)]


def _may_hold_locals(kind: type) -> bool:
    if kind is SimpleNamespace or Local in kind.__mro__:
        return True
    return str(kind.__module__).partition(".")[0] not in _LEFT_ALONE and not issubclass(
        kind, (type, ModuleType, BaseConnectionHandler)
    )


def _attributes(owner: object) -> Iterator[object]:
    yield from list(_namespace(owner).values())
    for base in type(owner).__mro__:
        if "__slots__" in vars(base):
            for slot in list(vars(base).values()):
                if type(slot) is MemberDescriptorType:
                    with contextlib.suppress(AttributeError):
                        yield slot.__get__(owner)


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
