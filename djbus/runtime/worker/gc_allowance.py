"""Keeping reserved jobs from setting off the garbage collector, since they free themselves.

The threshold rises only by their own objects. A fixed high one would let the garbage of slow jobs,
which may hold large buffers, pile up.
"""

import gc

_OBJECTS_A_JOB = 8


class GcAllowance:
    def __init__(self) -> None:
        self._usual = self._set = gc.get_threshold()[0]

    def fit(self, reserve: int) -> None:
        # A threshold of 0 turns collections off, and one that a task has set is left alone.
        if self._usual and gc.get_threshold()[0] == self._set:
            self._set = self._usual + _OBJECTS_A_JOB * reserve
            gc.set_threshold(self._set)
