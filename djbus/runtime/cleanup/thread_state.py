"""CPython's private record of the `threading.local` objects that a thread has used.

Each such local watches a marker through a weak reference, whose callback drops the thread's values
when the thread ends. A thread has one marker for each local before Python 3.12.5, and one for all
since. To keep a marker here would keep those values after the thread's end.

A layout is used only once it has worked on a probe, so any other Python gets the portable search.
"""

import ctypes
import functools
import gc
import logging
import sys
import threading
import weakref
from contextlib import suppress
from typing import Any

logger = logging.getLogger("djbus")

Reference = weakref.ref[threading.local]


class _OneMarker:
    def __init__(self) -> None:
        probe = threading.local()
        [[watcher]] = [one for one in gc.get_referents(probe) if type(one) is set]
        self._marker = weakref.ref(watcher())
        # While these are held none can go, so the same count means that no local is new.
        self._watchers: list[Any] = []
        self._used: list[Reference] = []

    def used(self) -> list[Reference]:
        if weakref.getweakrefcount(self._marker()) != len(self._watchers):
            self._watchers.clear()
            self._watchers = weakref.getweakrefs(self._marker())
            self._used = [drop.__self__[0] for one in self._watchers if (drop := one.__callback__)]
        return self._used

    def forget(self, local: threading.local) -> None:
        self._watchers.clear()
        watchers: list[Any] = weakref.getweakrefs(self._marker())
        for one in watchers:
            if (drop := one.__callback__) and drop.__self__[0]() is local:
                drop(one)


class _MarkerForEach:
    def __init__(self) -> None:
        address = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_GetDict", ctypes.pythonapi))
        self._pointer = ctypes.cast(address(), ctypes.py_object)

    def used(self) -> list[Reference]:
        watchers: list[Any] = [
            one
            for marker in list(self._pointer.value.values())
            if type(marker).__name__ == "_localdummy"
            for one in weakref.getweakrefs(marker)
        ]
        return [drop.__self__ for one in watchers if (drop := one.__callback__)]

    def forget(self, local: threading.local) -> None:
        del self._pointer.value[f"thread.local.{id(local):#x}"]


class _Search:
    """It misses a local that was made since the last import, or that has its own `__init__`."""

    def used(self) -> list[Reference]:
        found = _all_locals(len(sys.modules))
        return [one for one in found if (local := one()) is not None and values_of(local)]

    def forget(self, local: threading.local) -> None:
        values_of(local).clear()


@functools.lru_cache(maxsize=1)
def _all_locals(_module_count: int) -> list[Reference]:
    # Objects that were frozen at start-up are not listed.
    gc.unfreeze()
    found = [one for one in gc.get_objects() if issubclass(type(one), threading.local)]
    return [weakref.ref(one) for one in found if type(one).__init__ is threading.local.__init__]


def values_of(local: threading.local) -> dict[str, Any]:
    """A subclass may hide its `__dict__`."""
    values: dict[str, Any] = threading.local.__getattribute__(local, "__dict__")
    return values


def of_this_thread() -> _OneMarker | _MarkerForEach | _Search:
    """After its `forget`, a local starts anew in this thread, and runs its `__init__` again."""
    for layout in (_OneMarker, _MarkerForEach):
        with suppress(Exception):
            state, probe = layout(), threading.local()
            probe.value = True
            if weakref.ref(probe) in state.used():
                state.forget(probe)
                if not vars(probe):
                    return state
    _warn_of_search()
    return _Search()


@functools.cache
def _warn_of_search() -> None:
    logger.warning(
        "djbus does not know this Python's threading.local. One that is made after its module's "
        "import, or has its own __init__, may keep a job's values for the next job."
    )
