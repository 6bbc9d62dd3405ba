"""CPython's private record of the `threading.local` objects that a thread has used.

Each such local watches a marker through a weak reference, whose callback drops the thread's values
when the thread ends. A thread has one marker for each local before Python 3.12.5, and one for all
since. To keep a marker here would keep those values after the thread's end.
"""

import ctypes
import gc
import threading
import weakref
from typing import Any

Reference = weakref.ref[threading.local]

_thread_dict_address = ctypes.PYFUNCTYPE(ctypes.c_void_p)(
    ("PyThreadState_GetDict", ctypes.pythonapi)
)


class _OneMarker:
    def __init__(self) -> None:
        probe = threading.local()
        [[watcher]] = [one for one in gc.get_referents(probe) if type(one) is set]
        self._marker = weakref.ref(watcher())

    def used(self) -> list[Reference]:
        watchers: list[Any] = weakref.getweakrefs(self._marker())
        return [drop.__self__[0] for one in watchers if (drop := one.__callback__)]

    def forget(self, local: threading.local) -> None:
        watchers: list[Any] = weakref.getweakrefs(self._marker())
        for one in watchers:
            if (drop := one.__callback__) and drop.__self__[0]() is local:
                drop(one)


class _MarkerForEach:
    def __init__(self) -> None:
        self._pointer = ctypes.cast(_thread_dict_address(), ctypes.py_object)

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


def of_this_thread() -> _OneMarker | _MarkerForEach:
    """After its `forget`, a local starts anew in this thread, and runs its `__init__` again."""
    has_one = set in map(type, gc.get_referents(threading.local()))
    return _OneMarker() if has_one else _MarkerForEach()
