"""The `threading.local` objects in which projects keep such things as the current user.

Attributes that were set on the thread's own object count as one more local.
"""

import asyncio
import functools
import sys
import threading
from types import ModuleType
from typing import Any

from asgiref.sync import SyncToAsync
from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

from djbus.runtime.cleanup import thread_state
from djbus.runtime.cleanup.thread_state import values_of

# These keep connections and handles in theirs, and nothing of a job's. Celery sets its current app
# once, and without it would send to a default broker.
_LEFT_ALONE = {*sys.stdlib_module_names, "asgiref", "celery", "django", "djbus"}
# The locals of a Celery app and of a DiskCache are known by what they hold, and under which names.
_HANDLES = {"celery.backends.base": {"backend", "oid"}, "sqlite3": {"con", "pid"}}
# Sentry replaces `run`, and the debugger of PyCharm and VS Code sets the other two.
_THREADS_OWN = {*vars(threading.Thread(name="sample")), "run", "additional_info", "__pydevd_id__"}

Values = list[tuple[threading.local | threading.Thread, dict[str, Any]]]


class _ThisThread(threading.local):
    def __init__(self) -> None:
        thread = threading.current_thread()
        self.attributes = vars(thread)
        is_subclass = type(thread).__module__ != "threading"
        self.own = {name for name in self.attributes if is_subclass or name in _THREADS_OWN}
        self.state = thread_state.of_this_thread()
        self.kept: list[thread_state.Reference] = []


_this_thread = _ThisThread()


def clear() -> Values:
    """`take`, and forget the thread's event loop."""
    # An event loop that a job left may be closed, or have that job's coroutines still waiting.
    asyncio.set_event_loop(None)
    return take()


def take() -> Values:
    """Make this thread's locals as a new thread finds them, and give what they held."""
    this = _this_thread
    taken: Values = []
    if (used := this.state.used()) != this.kept:
        known, this.kept = set(map(id, this.kept)), []
        for reference in used:
            if (local := reference()) is None or id(reference) in known or _is_left_alone(local):
                this.kept.append(reference)
            else:
                taken.append((local, values_of(local).copy()))
                this.state.forget(local)
    if len(attributes := this.attributes) != len(this.own):
        added = attributes.keys() - this.own - _THREADS_OWN
        taken.append((threading.current_thread(), {name: attributes.pop(name) for name in added}))
        this.own = set(attributes)
    return taken


def put_back(taken: Values) -> None:
    for owner, values in taken:
        (values_of(owner) if isinstance(owner, threading.local) else vars(owner)).update(values)


def _is_left_alone(local: threading.local) -> bool:
    if type(local) is not threading.local:
        return type(local).__module__.partition(".")[0] in _LEFT_ALONE
    if id(local) in _library_locals(len(sys.modules)):
        return True
    values, handles = vars(local), _HANDLES | {BaseDatabaseWrapper.__module__: set(connections)}
    # `isinstance` would evaluate Django's lazy objects.
    modules = {base.__module__ for value in values.values() for base in type(value).__mro__}
    return any(values.keys() <= handles[module] for module in modules & handles.keys())


@functools.lru_cache(maxsize=1)
def _library_locals(_module_count: int) -> set[int]:
    found = [SyncToAsync.threadlocal, vars(connections)["_connections"]._storage]
    for name, module in sys.modules.copy().items():
        if name.partition(".")[0] in _LEFT_ALONE and type(module) is ModuleType:
            found += [one for one in list(vars(module).values()) if type(one) is threading.local]
    return set(map(id, found))
