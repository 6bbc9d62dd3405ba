"""A wrong time of day for one process."""

import ctypes
import datetime
import gc
import time


def skew(seconds):
    """Shifts `time.time` and `datetime.now` for the rest of this process's life."""
    true_time, true_time_ns = time.time, time.time_ns
    time.time = lambda: true_time() + seconds
    time.time_ns = lambda: true_time_ns() + seconds * 10**9

    def now(cls, tz=None):
        return cls.fromtimestamp(time.time(), tz)

    # The class is immutable, and a subclass in its place would break every `isinstance`.
    [attributes] = gc.get_referents(datetime.datetime.__dict__)
    attributes["now"] = classmethod(now)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(datetime.datetime))
